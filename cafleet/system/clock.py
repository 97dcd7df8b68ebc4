"""Times as they are stored."""

from datetime import UTC, datetime


def now() -> str:
    """The present, in UTC. Such strings sort by time."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def age(timestamp: str) -> float:
    """Seconds since a stored time. One that cannot be read is infinitely old."""
    try:
        return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()
    except (ValueError, TypeError):
        return float("inf")
