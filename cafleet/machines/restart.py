"""Replacing a member's agent.

The old agent is stopped only once the new pane is ready, and from then on termination waits until
the new agent has been let go. So a restart that fails or is interrupted leaves one agent running.
"""

from enum import StrEnum, auto

from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, on


class State(States):
    """The steps of a restart."""

    LOCKING = Step("take the locks of the member and of its pane", deadline=15)
    RESTORING = Step("convert its checkout or make it again, if need be", deadline=3600)
    RENDERING = Step("find its conversation, and work out the agent's command")
    SPLITTING = Step("open a pane, in the old one's place if it can", deadline=20, defers=True)
    LAUNCHING = Step("have the launcher running in it", deadline=20, defers=True)
    STOPPING = Step("close the old pane, and end what it left running", deadline=10, defers=True)
    PLACING = Step("bind the new pane, and let the agent start", deadline=10, defers=True)
    TIDYING = Step("even out the panes", deadline=2, defers=True)
    CONFIRMING = Step("see that the new agent stays up", deadline=10)
    KILLING = Step("close the new pane", deadline=5, defers=True)
    RELEASING = Step("give the locks back", defers=True)
    REVOKING = Step("take back what was granted", defers=True)
    RESTARTED = Step("the new agent is starting", final=True)
    ABANDONED = Step("no new agent runs, and nothing was granted", final=True)


class Trigger(StrEnum):
    """How a step ended."""

    LOCKED = auto()
    RESTORED = auto()
    RENDERED = auto()
    SPLIT = auto()
    LAUNCHED = auto()
    STOPPED = auto()
    PLACED = auto()
    TIDIED = auto()
    CONFIRMED = auto()
    KILLED = auto()
    RELEASED = auto()
    REVOKED = auto()


class Guard(StrEnum):
    """What an edge can depend on."""

    HAS_WORKTREE = "it has a worktree"
    IS_AWAITED = "its caller does not watch the start itself"


ERRORS = (FAILED, TIMEOUT)

RESTART = Table(
    name="restart",
    about="Starts a member's agent again in a new pane, or leaves the old one running.",
    states=State,
    edges=[
        *on(State.LOCKING, Trigger.LOCKED, State.RESTORING, Guard.HAS_WORKTREE),
        *on(State.LOCKING, Trigger.LOCKED, State.RENDERING),
        *on(State.RESTORING, Trigger.RESTORED, State.RENDERING),
        *on(State.RENDERING, Trigger.RENDERED, State.SPLITTING),
        *on(State.SPLITTING, Trigger.SPLIT, State.LAUNCHING),
        *on(State.LAUNCHING, Trigger.LAUNCHED, State.STOPPING),
        *on(State.STOPPING, Trigger.STOPPED, State.PLACING),
        *on(State.PLACING, Trigger.PLACED, State.TIDYING),
        *on(State.TIDYING, (Trigger.TIDIED, *ERRORS), State.CONFIRMING, Guard.IS_AWAITED),
        *on(State.TIDYING, (Trigger.TIDIED, *ERRORS), State.RESTARTED),
        *on(State.CONFIRMING, (Trigger.CONFIRMED, TIMEOUT, TERMINATED), State.RESTARTED),
        *on(State.CONFIRMING, FAILED, State.REVOKING),
        *on(State.REVOKING, (Trigger.REVOKED, FAILED), State.ABANDONED),
        # Rollback
        *on((State.LOCKING, State.RESTORING), (*ERRORS, TERMINATED), State.RELEASING),
        *on(State.SPLITTING, ERRORS, State.RELEASING),
        *on(State.RENDERING, (FAILED, TERMINATED), State.RELEASING),
        *on((State.LAUNCHING, State.STOPPING, State.PLACING), ERRORS, State.KILLING),
        *on(State.KILLING, (Trigger.KILLED, *ERRORS), State.RELEASING),
        *on(State.RELEASING, (Trigger.RELEASED, FAILED), State.ABANDONED),
    ],
)
