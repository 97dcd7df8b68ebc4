"""`up` and `down`.

Neither is ever undone. Each step runs machines that have their own deadlines and rollback, and
running the command again goes on from wherever it stopped.
"""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of `up`, and then those of `down`."""

    LOCKING = Step("wait for any other up or down of this team", deadline=600)
    FINDING = Step("find the team's fleet, and clear away what deleted members left")
    FOUNDING = Step("create the fleet, and start its Director")
    SURVEYING = Step("compare the team file with who is running", deadline=30)
    STARTING = Step("start whoever is missing: the Director, the members, then the monitor")
    CONFIRMING = Step("see each new agent draw its screen", deadline=30)
    STOPPING = Step("remove the monitor, and then the members")
    DISSOLVING = Step("delete the fleet")
    CLEARING = Step("remove the Director, and whatever earlier members left")
    RELEASING = Step("give the lock back", defers=True)
    FINISHED = Step("the command reports what was done, and what was not", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    LOCKED = auto()
    FOUND = auto()
    ABSENT = auto()
    FOUNDED = auto()
    SURVEYED = auto()
    STARTED = auto()
    CONFIRMED = auto()
    STOPPED = auto()
    DISSOLVED = auto()
    CLEARED = auto()
    RELEASED = auto()


class Guard(StrEnum):
    """What an edge can depend on."""

    IS_GOING_UP = "up"


TIMED = (State.LOCKING, State.SURVEYING, State.CONFIRMING)
WORKING = tuple(state for state in State if state not in (State.RELEASING, State.FINISHED))

TEAM = Table(
    name="team",
    about="Makes the running fleet match its team file, or ends it.",
    states=State,
    edges=[
        *on(State.LOCKING, Trigger.LOCKED, State.FINDING, Guard.IS_GOING_UP),
        *on(State.FINDING, Trigger.ABSENT, State.FOUNDING),
        *on(State.FINDING, Trigger.FOUND, State.SURVEYING),
        *on(State.FOUNDING, Trigger.FOUNDED, State.SURVEYING),
        *on(State.SURVEYING, Trigger.SURVEYED, State.STARTING),
        *on(State.STARTING, Trigger.STARTED, State.CONFIRMING),
        *on(State.CONFIRMING, Trigger.CONFIRMED, State.RELEASING),
        *on(State.LOCKING, Trigger.LOCKED, State.STOPPING),
        *on(State.STOPPING, Trigger.STOPPED, State.DISSOLVING),
        *on(State.DISSOLVING, Trigger.DISSOLVED, State.CLEARING),
        *on(State.CLEARING, Trigger.CLEARED, State.RELEASING),
        *on(WORKING, (FAILED, TERMINATED), State.RELEASING),
        *on(TIMED, TIMEOUT, State.RELEASING),
        *on(State.RELEASING, (Trigger.RELEASED, FAILED), State.FINISHED),
    ],
)
