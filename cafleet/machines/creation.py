"""Creating a member. The edges out of each step are its rollback, in order."""

from cafleet.machines.table import FAULTS, TERMINATED, Guard, State, Table, on

FOUNDING = Guard("its fleet is new", lambda creation: creation.founds)

CREATION = Table(
    "creation",
    "Registers a member and opens its pane, or undoes whatever was done.",
    states=(
        State("registering", "commit the member with a pending placement", 10),
        State("rendering", "fill in the prompt and write the launch settings", 10),
        State("splitting", "open a pane", 20, defers=True),
        State("launching", "have the launcher running in it", 20, defers=True),
        State("placing", "record the pane and let the agent start", 10, defers=True),
        State("killing", "close the new pane", 5, defers=True),
        State("deregistering", "take the member off the roster", 10, defers=True),
        State("dissolving", "delete the fleet that was made with it", 10, defers=True),
        State("created", "the agent is starting", final=True),
        State("abandoned", "nothing of the member is left", final=True),
    ),
    edges=(
        *on("registering", "registered", "rendering"),
        *on("rendering", "rendered", "splitting"),
        *on("splitting", "split", "launching"),
        *on("launching", "launched", "placing"),
        *on("placing", "placed", "created"),
        # Rollback goes on even when one of its own steps fails.
        *on("registering", (*FAULTS, TERMINATED), "abandoned"),
        *on("rendering", (*FAULTS, TERMINATED), "deregistering"),
        *on("splitting", FAULTS, "deregistering"),
        *on("launching placing", FAULTS, "killing"),
        *on("killing", ("killed", *FAULTS), "deregistering"),
        *on("deregistering", ("deregistered", *FAULTS), "dissolving", FOUNDING),
        *on("deregistering", ("deregistered", *FAULTS), "abandoned"),
        *on("dissolving", ("dissolved", *FAULTS), "abandoned"),
    ),
)
