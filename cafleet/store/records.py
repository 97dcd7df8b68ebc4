"""The rows, with their fields in the order that the JSON output gives them."""

from enum import StrEnum, auto
from typing import Any, NamedTuple, TypeVar

from cafleet.errors import CafleetError
from cafleet.roles import Role

E = TypeVar("E", bound=StrEnum)


def stored_enum(kind: type[E], field: str, value: str) -> E:
    """A column's value as its enum. The format has no CHECK constraints, so this is the check."""
    try:
        return kind(value)
    except ValueError:
        raise CafleetError(f"invalid stored value for {field}: {value}") from None


class MemberStatus(StrEnum):
    """Whether a member is on its fleet's roster."""

    ACTIVE = auto()
    DEREGISTERED = auto()


class MessageState(StrEnum):
    """Whether a message has been acknowledged, in the format's words."""

    UNREAD = "input_required"
    READ = "completed"


class Fleet(NamedTuple):
    """A Director and its members."""

    fleet_id: int
    name: str | None
    created_at: str
    deleted_at: str | None
    director_member_id: int | None


class Placement(NamedTuple):
    """Where the database says that a member's pane is. It is a label: the binding decides."""

    backend: str
    mux_session: str
    mux_window_id: str
    mux_pane_id: str | None  # None while the pane is pending
    coding_agent: str
    created_at: str


class Member(NamedTuple):
    """One agent of a fleet."""

    member_id: int
    name: str
    description: str
    status: MemberStatus
    registered_at: str
    kind: Role
    placement: Placement | None
    fleet_id: int
    built_in: bool = False  # a monitor that is plain code

    @property
    def pane_id(self) -> str | None:
        """The id of its pane, if it has one yet."""
        return self.placement.mux_pane_id if self.placement else None

    @property
    def is_active(self) -> bool:
        """Whether it is on the roster."""
        return self.status is MemberStatus.ACTIVE

    @property
    def gets_mail_typed(self) -> bool:
        """Whether mail is typed into its pane. A Director's is not: it reads its inbox itself."""
        return self.kind is not Role.DIRECTOR and not self.built_in and self.placement is not None

    def fields(self, *keys: str) -> dict[str, Any]:
        """The named fields in that order, then the placement."""
        placement = self.placement._asdict() if self.placement else None
        return {key: getattr(self, key) for key in keys} | {"placement": placement}


class Message(NamedTuple):
    """One message to one member."""

    message_id: int
    from_member_id: int
    to_member_id: int
    created_at: str
    status_state: MessageState
    status_timestamp: str
    text: str

    @property
    def is_unread(self) -> bool:
        """Whether it has yet to be acknowledged."""
        return self.status_state == MessageState.UNREAD
