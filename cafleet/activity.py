"""What a member can be seen to be doing."""

from enum import StrEnum, auto


class Activity(StrEnum):
    """The state that `fleet status` prints. The `member` machine has a state for each."""

    STARTING = auto()
    IDLE = auto()
    WORKING = auto()
    BLOCKED = auto()
    FAILED = auto()
    EXITED = auto()
    GONE = auto()
    UNKNOWN = auto()

    @property
    def is_lost(self) -> bool:
        """Whether the agent is no longer there to be typed to."""
        return self in (Activity.EXITED, Activity.GONE)
