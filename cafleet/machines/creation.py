"""Creating a member. The edges out of each step are its rollback, in order.

After a creator was killed, the next command enters this machine at `killing`.
"""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of a creation, and then those of its rollback."""

    REGISTERING = Step("commit the member with a pending placement", deadline=10)
    BRANCHING = Step("check out a branch of its own", deadline=600, defers=True)
    EQUIPPING = Step("run the team's setup command in it", deadline=3600)
    RENDERING = Step("fill in the prompt, and work out the agent's command")
    SPLITTING = Step("open a pane", deadline=20, defers=True)
    LAUNCHING = Step("have the launcher running in it", deadline=20, defers=True)
    PLACING = Step("bind the pane, and let the agent start", deadline=10, defers=True)
    KILLING = Step("close the new pane", deadline=5, defers=True)
    DEREGISTERING = Step("take the member off the roster", deadline=10, defers=True)
    PRUNING = Step("remove its worktree", deadline=60, defers=True)
    DISSOLVING = Step("delete the fleet that was made with it", deadline=10, defers=True)
    FORGETTING = Step("remove its records, unless the rollback must be run again", defers=True)
    CREATED = Step("the agent is starting", final=True)
    ABANDONED = Step("nothing of this attempt is left", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    REGISTERED = auto()
    BRANCHED = auto()
    EQUIPPED = auto()
    RENDERED = auto()
    SPLIT = auto()
    LAUNCHED = auto()
    PLACED = auto()
    KILLED = auto()
    DEREGISTERED = auto()
    PRUNED = auto()
    DISSOLVED = auto()
    FORGOTTEN = auto()


class Guard(StrEnum):
    """What an edge can depend on."""

    WANTS_WORKTREE = "it is to have a worktree"
    HAS_WORKTREE = "it has a worktree"
    CREATES_FLEET = "its fleet is new"


ERRORS = (FAILED, TIMEOUT)

CREATION = Table(
    name="creation",
    about="Registers a member and opens its pane, or undoes whatever was done.",
    states=State,
    edges=[
        *on(State.REGISTERING, Trigger.REGISTERED, State.BRANCHING, Guard.WANTS_WORKTREE),
        *on(State.REGISTERING, Trigger.REGISTERED, State.RENDERING),
        *on(State.BRANCHING, Trigger.BRANCHED, State.EQUIPPING),
        *on(State.EQUIPPING, Trigger.EQUIPPED, State.RENDERING),
        *on(State.RENDERING, Trigger.RENDERED, State.SPLITTING),
        *on(State.SPLITTING, Trigger.SPLIT, State.LAUNCHING),
        *on(State.LAUNCHING, Trigger.LAUNCHED, State.PLACING),
        *on(State.PLACING, Trigger.PLACED, State.CREATED),
        # Rollback, which goes on even when one of its own steps fails.
        *on(State.REGISTERING, (*ERRORS, TERMINATED), State.FORGETTING),
        *on((State.BRANCHING, State.SPLITTING), ERRORS, State.DEREGISTERING),
        *on(State.EQUIPPING, (*ERRORS, TERMINATED), State.DEREGISTERING),
        *on(State.RENDERING, (FAILED, TERMINATED), State.DEREGISTERING),
        *on((State.LAUNCHING, State.PLACING), ERRORS, State.KILLING),
        *on(State.KILLING, (Trigger.KILLED, *ERRORS), State.DEREGISTERING),
        *on(
            State.DEREGISTERING, (Trigger.DEREGISTERED, *ERRORS), State.PRUNING, Guard.HAS_WORKTREE
        ),
        *on(
            State.DEREGISTERING,
            (Trigger.DEREGISTERED, *ERRORS),
            State.DISSOLVING,
            Guard.CREATES_FLEET,
        ),
        *on(State.DEREGISTERING, (Trigger.DEREGISTERED, *ERRORS), State.FORGETTING),
        *on(State.PRUNING, (Trigger.PRUNED, *ERRORS), State.FORGETTING),
        *on(State.DISSOLVING, (Trigger.DISSOLVED, *ERRORS), State.FORGETTING),
        *on(State.FORGETTING, (Trigger.FORGOTTEN, FAILED), State.ABANDONED),
    ],
)
