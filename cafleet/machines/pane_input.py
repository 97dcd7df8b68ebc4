"""Typing one line into a pane, under the pane's lock.

Enter is reachable only through `proving`: no echo, no Enter.
"""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of typing a line."""

    LOCKING = Step("take the pane's lock", deadline=1.5)
    LOOKING = Step("check that the pane is the member's and is free", deadline=3, defers=True)
    INTERRUPTING = Step("press the agent's own interrupt keys", deadline=2, defers=True)
    SETTLING = Step("see the turn or the dialog end", deadline=2, defers=True)
    CLEARING = Step("clear a prompt that the interrupt put back", deadline=2, defers=True)
    PASTING = Step("note the attempt, and paste one bracketed line", deadline=2, defers=True)
    PROVING = Step("see the line alone in the composer, and no dialog", deadline=2, defers=True)
    SUBMITTING = Step("press Enter, unless the pane has changed", deadline=2, defers=True)
    CONFIRMING = Step("see the line leave the composer", deadline=0.7, defers=True)
    STAMPING = Step("record the delivery", deadline=10, defers=True)
    RELEASING = Step("give the lock back", defers=True)
    RELEASED = Step("the next process may type", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    LOCKED = auto()
    FREE = auto()
    UNFINISHED = auto()  # the line of an earlier attempt is still in the composer
    BUSY = auto()
    NOTHING = auto()
    HELD = auto()
    LOST = auto()
    INTERRUPTED = auto()
    SETTLED = auto()
    RESTORED = auto()
    CLEARED = auto()
    PASTED = auto()
    PROVED = auto()
    PRESSED = auto()
    MOVED = auto()
    LEFT = auto()
    STAMPED = auto()
    EARLIER = auto()  # that was an earlier attempt's line, and ours is still to type
    DONE = auto()


class Guard(StrEnum):
    """What an edge can depend on."""

    CAN_PRESS_AGAIN = "under 4 Enters"


FALLIBLE = (
    State.LOCKING,
    State.LOOKING,
    State.INTERRUPTING,
    State.CLEARING,
    State.PASTING,
    State.PROVING,
    State.SUBMITTING,
    State.CONFIRMING,
    State.STAMPING,
)

PANE_INPUT = Table(
    name="pane-input",
    about="Types one line into a pane, and presses Enter only once it has seen the line there.",
    states=State,
    edges=[
        *on(State.LOCKING, Trigger.LOCKED, State.LOOKING),
        *on(State.LOCKING, TERMINATED, State.RELEASING),
        *on(State.LOOKING, Trigger.FREE, State.PASTING),
        *on(State.LOOKING, Trigger.UNFINISHED, State.PROVING),
        *on(State.LOOKING, Trigger.BUSY, State.INTERRUPTING),
        *on(State.LOOKING, (Trigger.NOTHING, Trigger.HELD, Trigger.LOST), State.RELEASING),
        *on(State.INTERRUPTING, Trigger.INTERRUPTED, State.SETTLING),
        *on(State.SETTLING, (Trigger.SETTLED, TIMEOUT), State.LOOKING),
        *on(State.SETTLING, Trigger.RESTORED, State.CLEARING),
        *on(State.SETTLING, FAILED, State.RELEASING),
        *on(State.CLEARING, Trigger.CLEARED, State.LOOKING),
        *on(State.PASTING, Trigger.PASTED, State.PROVING),
        *on(State.PROVING, Trigger.PROVED, State.SUBMITTING),
        *on(State.SUBMITTING, Trigger.PRESSED, State.CONFIRMING),
        *on(State.SUBMITTING, Trigger.MOVED, State.PROVING, Guard.CAN_PRESS_AGAIN),
        *on(State.SUBMITTING, Trigger.MOVED, State.RELEASING),
        *on(State.CONFIRMING, TIMEOUT, State.PROVING, Guard.CAN_PRESS_AGAIN),
        *on((State.PROVING, State.CONFIRMING), Trigger.LEFT, State.STAMPING),
        *on((State.PROVING, State.CONFIRMING), Trigger.HELD, State.RELEASING),
        *on(State.STAMPING, Trigger.STAMPED, State.RELEASING),
        *on(State.STAMPING, Trigger.EARLIER, State.LOOKING),
        *on(FALLIBLE, (FAILED, TIMEOUT), State.RELEASING),
        *on(State.RELEASING, (Trigger.DONE, FAILED), State.RELEASED),
    ],
)
