"""The ssh connection to a member on another machine, from this side."""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of keeping a link."""

    CONNECTING = Step("start ssh, and wait for the other cafleet's greeting", deadline=30)
    RELAYING = Step("pass mail there, and bring mail and the member's state back")
    DISCONNECTING = Step("end ssh, and record why the link is down", defers=True)
    PAUSING = Step("wait a little longer than last time")
    CLOSED = Step("the pane closes; the agent there may still be running", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    CONNECTED = auto()
    ENDED = auto()  # the agent has
    DISCONNECTED = auto()
    PAUSED = auto()


class Guard(StrEnum):
    """What an edge can depend on."""

    CAN_RECONNECT = "the fault may pass"


LINK = Table(
    name="link",
    about="Keeps a connection to a member on another machine, and makes it again when it breaks.",
    states=State,
    edges=[
        *on(State.CONNECTING, Trigger.CONNECTED, State.RELAYING),
        *on(State.CONNECTING, (FAILED, TIMEOUT, TERMINATED), State.DISCONNECTING),
        *on(State.RELAYING, (Trigger.ENDED, FAILED, TERMINATED), State.DISCONNECTING),
        *on(
            State.DISCONNECTING, (Trigger.DISCONNECTED, FAILED), State.PAUSING, Guard.CAN_RECONNECT
        ),
        *on(State.DISCONNECTING, (Trigger.DISCONNECTED, FAILED), State.CLOSED),
        *on(State.PAUSING, Trigger.PAUSED, State.CONNECTING),
        *on(State.PAUSING, (FAILED, TERMINATED), State.CLOSED),
    ],
)
