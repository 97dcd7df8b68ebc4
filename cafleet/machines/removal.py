"""Removing a member or a fleet. Once its panes are locked, termination waits for the end."""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of a removal."""

    LOCKING = Step("take the lock of every pane concerned", deadline=5)
    CLOSING = Step("close its pane, and end what it left running", deadline=20, defers=True)
    RECALLING = Step("end its agent on the other machine", deadline=15, defers=True)
    DEREGISTERING = Step("take the members off the roster", deadline=10, defers=True)
    FORGETTING = Step("remove their records and their panes' locks", defers=True)
    TIDYING = Step("even out the panes that remain", deadline=2, defers=True)
    PRUNING = Step("remove its worktree, if that loses nothing", deadline=60, defers=True)
    RELEASING = Step("give the locks back", defers=True)
    REMOVED = Step("they are off the roster", final=True)
    KEPT = Step("they are still on the roster", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    LOCKED = auto()
    CLOSED = auto()
    RECALLED = auto()
    DEREGISTERED = auto()
    CHANGED = auto()  # somebody was created, moved or deleted meanwhile
    FORGOTTEN = auto()
    TIDIED = auto()
    PRUNED = auto()
    RELEASED = auto()


class Guard(StrEnum):
    """What an edge can depend on."""

    IS_FLEET = "a whole fleet, whose panes stay open"
    IS_REMOTE = "it runs on another machine"


ERRORS = (FAILED, TIMEOUT)

REMOVAL = Table(
    name="removal",
    about="Ends a member and takes it off the roster, or takes a whole fleet off.",
    states=State,
    edges=[
        *on(State.LOCKING, Trigger.LOCKED, State.DEREGISTERING, Guard.IS_FLEET),
        *on(State.LOCKING, Trigger.LOCKED, State.CLOSING),
        *on(State.CLOSING, Trigger.CLOSED, State.RECALLING, Guard.IS_REMOTE),
        *on(State.CLOSING, Trigger.CLOSED, State.DEREGISTERING),
        *on(State.RECALLING, (Trigger.RECALLED, *ERRORS), State.DEREGISTERING),
        *on(State.DEREGISTERING, Trigger.DEREGISTERED, State.FORGETTING),
        *on(State.DEREGISTERING, Trigger.CHANGED, State.LOCKING),
        *on(State.FORGETTING, (Trigger.FORGOTTEN, FAILED), State.REMOVED, Guard.IS_FLEET),
        *on(State.FORGETTING, (Trigger.FORGOTTEN, FAILED), State.TIDYING),
        *on(State.TIDYING, (Trigger.TIDIED, *ERRORS), State.PRUNING),
        *on(State.PRUNING, (Trigger.PRUNED, *ERRORS), State.REMOVED),
        *on(State.LOCKING, TERMINATED, State.RELEASING),
        *on((State.LOCKING, State.CLOSING, State.DEREGISTERING), ERRORS, State.RELEASING),
        *on(State.RELEASING, (Trigger.RELEASED, FAILED), State.KEPT),
    ],
)
