"""A fleet's monitor loop. Every way out of a claimed slot leads through `clearing`."""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of the loop."""

    CLAIMING = Step("take the slot, unless a live loop has it", deadline=10)
    ANNOUNCING = Step("print the start line", deadline=10)
    BEATING = Step("write the heartbeat, and read the interval and any request", deadline=10)
    WAKING = Step("type the wake into the monitor member's pane", deadline=30)
    SUPERVISING = Step("look at every pane, and act on what the policy decides", deadline=30)
    SLEEPING = Step("wait for the next tick, or the doorbell")
    CLEARING = Step("give the slot back, if it is still ours", deadline=10, defers=True)
    STOPPED = Step("another loop may start", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    CLAIMED = auto()
    ANNOUNCED = auto()
    BEATEN = auto()
    DISPLACED = auto()
    DELETED = auto()
    WOKEN = auto()
    SKIPPED = auto()
    SUPERVISED = auto()
    TICK = auto()
    CLEARED = auto()


class Guard(StrEnum):
    """What an edge can depend on."""

    SUPERVISES = "--supervise"
    IS_WAKE_DUE = "a wake is due"
    KEEPS_MISSING = "3 missed running"


ERRORS = (FAILED, TIMEOUT)
AT_WORK = (State.BEATING, State.WAKING, State.SUPERVISING)

MONITOR = Table(
    name="monitor",
    about="Holds a fleet's one monitor slot, and at each tick wakes its monitor or supervises.",
    states=State,
    edges=[
        *on(State.CLAIMING, Trigger.CLAIMED, State.ANNOUNCING),
        *on(State.CLAIMING, (*ERRORS, TERMINATED), State.STOPPED),
        *on(State.ANNOUNCING, Trigger.ANNOUNCED, State.BEATING),
        *on(State.ANNOUNCING, ERRORS, State.CLEARING),
        *on(State.BEATING, Trigger.BEATEN, State.SUPERVISING, Guard.SUPERVISES),
        *on(State.BEATING, Trigger.BEATEN, State.WAKING, Guard.IS_WAKE_DUE),
        *on(State.BEATING, Trigger.BEATEN, State.SLEEPING),
        *on(State.BEATING, (Trigger.DISPLACED, Trigger.DELETED), State.CLEARING),
        *on(State.BEATING, ERRORS, State.CLEARING, Guard.KEEPS_MISSING),
        *on(State.WAKING, (Trigger.WOKEN, Trigger.SKIPPED), State.SLEEPING),
        *on(State.SUPERVISING, Trigger.SUPERVISED, State.SLEEPING),
        *on(AT_WORK, ERRORS, State.SLEEPING),
        *on(State.SLEEPING, Trigger.TICK, State.BEATING),
        *on(State.SLEEPING, FAILED, State.CLEARING),
        *on((State.ANNOUNCING, *AT_WORK, State.SLEEPING), TERMINATED, State.CLEARING),
        *on(State.CLEARING, (Trigger.CLEARED, *ERRORS), State.STOPPED),
    ],
)
