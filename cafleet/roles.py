"""The parts that members play, and the verbs that go with each."""

from enum import StrEnum, auto


class Role(StrEnum):
    """What a member is in its fleet. The commands print it as `kind`."""

    DIRECTOR = auto()
    MONITOR = auto()
    MEMBER = auto()


_MESSAGING = ("send", "poll", "wait", "listen", "receive", "ack", "show")
_MEMBER = (*(f"message {verb}" for verb in _MESSAGING), "whoami", "diff", "file read", "file write")

# What each role runs with no dialog. A member or a monitor may run nothing else. The agents' rules
# match prefixes, so nothing that widens what a member may do can ever be a flag of one of these.
UNASKED_VERBS = {
    Role.MEMBER: _MEMBER,
    Role.MONITOR: (*_MEMBER, "monitor", "fleet capture", "member ping"),
    Role.DIRECTOR: (
        *_MEMBER,
        *("message broadcast", "message history", "monitor scan", "doctor"),
        *(f"fleet {verb}" for verb in ("create", "delete", "list", "show", "status", "capture")),
        *(f"member {verb}" for verb in ("create", "delete", "list", "show", "events", "capture")),
        *("member ping", "member restart", "member revoke"),
    ),
}
# A Director that cafleet starts is asked before these, whatever else its user allows.
ASKED_VERBS = (
    *(f"member {verb}" for verb in ("prompt", "exec", "grant")),
    *("host", "up", "approve", "down"),
)
