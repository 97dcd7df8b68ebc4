"""A member's life as its users see it. Every change of state is stored, for `member events`.

An agent can be found in any state after any other, because it is only looked at now and then.
"""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, States, Step, Table, on


class State(States):
    """What the member was last seen to be doing. In each, the actor waits and looks again."""

    STARTING = Step("its agent has not drawn its screen yet")
    IDLE = Step("it is at its prompt")
    WORKING = Step("it is in a turn")
    BLOCKED = Step("a dialog or an editor is open, or it is suspended")
    FAILED = Step("its last turn ended in an API error or a usage limit")
    EXITED = Step("its agent's process has ended")
    GONE = Step("its multiplexer has stopped, or its pane runs something else")
    UNKNOWN = Step("no rule recognises its screen, or it cannot be looked at")
    UNWATCHED = Step("this actor has ended; the next goes on from the stored state", final=True)


class Trigger(StrEnum):
    """What a look found."""

    LAUNCHED = auto()
    RESTED = auto()
    WORKED = auto()
    PROMPTED = auto()
    ERRED = auto()
    ENDED = auto()
    LOST = auto()
    OBSCURED = auto()
    RELEASED = auto()  # nothing is left to watch


ANY = tuple(state for state in State if state is not State.UNWATCHED)

MEMBER = Table(
    name="member",
    about="Follows what one member is doing, from its agent's start to its end.",
    states=State,
    edges=[
        *on(ANY, Trigger.LAUNCHED, State.STARTING),
        *on(ANY, Trigger.RESTED, State.IDLE),
        *on(ANY, Trigger.WORKED, State.WORKING),
        *on(ANY, Trigger.PROMPTED, State.BLOCKED),
        *on(ANY, Trigger.ERRED, State.FAILED),
        *on(ANY, Trigger.ENDED, State.EXITED),
        *on(ANY, Trigger.LOST, State.GONE),
        *on(ANY, (Trigger.OBSCURED, FAILED), State.UNKNOWN),
        *on(ANY, (Trigger.RELEASED, TERMINATED), State.UNWATCHED),
    ],
)
