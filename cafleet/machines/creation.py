"""Creating or restarting a member. The edges out of each step are its rollback, in order."""

from cafleet.machines.table import FAULTS, TERMINATED, Guard, State, Table, on

FOUNDING = Guard("its fleet is new", lambda creation: creation.founds)
RESTARTING = Guard("restart", lambda creation: creation.restarts)
ISOLATED = Guard("worktree", lambda creation: creation.plan.worktree and not creation.plan.host)
STOPPED = (*FAULTS, TERMINATED)

CREATION = Table(
    "creation",
    "Registers a member and opens its pane, or undoes whatever was done.",
    states=(
        State("registering", "commit the member with a pending placement", 10),
        State("branching", "check out a branch of its own", 600, defers=True),
        State("unseating", "close its old pane, and end what it left running", 10, defers=True),
        State("rendering", "fill in the prompt and write the launch settings", 10),
        State("splitting", "open a pane", 20, defers=True),
        State("launching", "have the launcher running in it", 20, defers=True),
        State("placing", "record the pane and let the agent start", 10, defers=True),
        State("killing", "close the new pane", 5, defers=True),
        State("deregistering", "take the member off the roster", 10, defers=True),
        State("pruning", "remove its worktree", 60, defers=True),
        State("dissolving", "delete the fleet that was made with it", 10, defers=True),
        State("created", "the agent is starting", final=True),
        State("abandoned", "nothing of this attempt is left", final=True),
    ),
    edges=(
        *on("registering", "registered", "branching", ISOLATED),
        *on("registering", "registered", "unseating", RESTARTING),
        *on("branching", "branched", "unseating", RESTARTING),
        *on("registering", "registered", "rendering"),
        *on("unseating", "unseated", "rendering"),
        *on("branching", "branched", "rendering"),
        *on("rendering", "rendered", "splitting"),
        *on("splitting", "split", "launching"),
        *on("launching", "launched", "placing"),
        *on("placing", "placed", "created"),
        # Rollback goes on even when one of its own steps fails. A restart keeps its member.
        *on("registering", STOPPED, "abandoned"),
        *on("unseating", FAULTS, "abandoned"),
        *on("launching placing", FAULTS, "killing"),
        *on("rendering", STOPPED, "abandoned", RESTARTING),
        *on("branching splitting", FAULTS, "abandoned", RESTARTING),
        *on("killing", ("killed", *FAULTS), "abandoned", RESTARTING),
        *on("rendering", STOPPED, "deregistering"),
        *on("branching splitting", FAULTS, "deregistering"),
        *on("killing", ("killed", *FAULTS), "deregistering"),
        *on("deregistering", ("deregistered", *FAULTS), "pruning", ISOLATED),
        *on("deregistering", ("deregistered", *FAULTS), "dissolving", FOUNDING),
        *on("deregistering", ("deregistered", *FAULTS), "abandoned"),
        *on("pruning", ("pruned", *FAULTS), "abandoned"),
        *on("dissolving", ("dissolved", *FAULTS), "abandoned"),
    ),
)
