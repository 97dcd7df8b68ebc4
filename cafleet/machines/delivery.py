"""Getting one member's mail into its pane, for as long as its actor runs."""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of delivery."""

    CHECKING = Step("look for mail that the member has not been told of")
    WAITING = Step("sleep on the doorbell; the deadline covers a lost ring", deadline=30)
    DELIVERING = Step("run the pane-input machine, and record any hold", deadline=30)
    HOLDING = Step("let the pane come free", deadline=0.1)
    PARKED = Step("let the pane come free or a fault pass, looking less often", deadline=1)
    STOPPED = Step("a sender now delivers for itself, and starts another actor", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    QUIET = auto()
    MAIL = auto()
    WOKEN = auto()
    DELIVERED = auto()
    HELD = auto()
    REFUSED = auto()  # the pane is lost or cannot be reached


class Guard(StrEnum):
    """What an edge can depend on."""

    HAS_HELD_LONG = "held 50 times running"


ASLEEP = (State.WAITING, State.HOLDING, State.PARKED)

DELIVERY = Table(
    name="delivery",
    about="Types one member's mail in whenever its pane is free.",
    states=State,
    edges=[
        *on(State.CHECKING, Trigger.QUIET, State.WAITING),
        *on(State.CHECKING, Trigger.MAIL, State.DELIVERING),
        *on(State.CHECKING, FAILED, State.PARKED),
        *on(ASLEEP, (Trigger.WOKEN, TIMEOUT), State.CHECKING),
        *on(ASLEEP, FAILED, State.STOPPED),
        *on(State.DELIVERING, Trigger.DELIVERED, State.CHECKING),
        *on(State.DELIVERING, Trigger.HELD, State.PARKED, Guard.HAS_HELD_LONG),
        *on(State.DELIVERING, Trigger.HELD, State.HOLDING),
        *on(State.DELIVERING, (Trigger.REFUSED, FAILED, TIMEOUT), State.PARKED),
        *on((State.CHECKING, State.DELIVERING, *ASLEEP), TERMINATED, State.STOPPED),
    ],
)
