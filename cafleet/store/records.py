"""The rows, with their fields in the order that the JSON output gives them."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from cafleet.errors import CafleetError


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def age(timestamp: str) -> float:
    """Seconds since a stored time. One that cannot be read is infinitely old."""
    try:
        return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()
    except (ValueError, TypeError):
        return float("inf")


def check_enum(field: str, value: str, *allowed: str) -> None:
    """The format has no CHECK constraints, so its enums are checked on the way out."""
    if value not in allowed:
        raise CafleetError(f"invalid stored value for {field}: {value}")


class Fleet(NamedTuple):
    fleet_id: int
    name: str | None
    created_at: str
    deleted_at: str | None
    director_member_id: int | None


class Placement(NamedTuple):
    backend: str
    mux_session: str
    mux_window_id: str
    mux_pane_id: str | None
    coding_agent: str
    created_at: str


class Member(NamedTuple):
    member_id: int
    name: str
    description: str
    status: str
    registered_at: str
    kind: str
    placement: Placement | None
    fleet_id: int
    built_in: bool = False  # a monitor that is plain code

    @property
    def pane_id(self) -> str | None:
        return self.placement.mux_pane_id if self.placement else None

    def fields(self, *keys: str) -> dict[str, Any]:
        """The named fields in that order, then the placement."""
        placement = self.placement._asdict() if self.placement else None
        return {key: getattr(self, key) for key in keys} | {"placement": placement}


class Message(NamedTuple):
    message_id: int
    from_member_id: int
    to_member_id: int
    created_at: str
    status_state: str
    status_timestamp: str
    text: str
