"""A fleet's monitor loop. Every way out of a claimed slot leads through `clearing`."""

from cafleet.machines.table import FAILED, FAULTS, TERMINATED, Guard, State, Table, on

SUPERVISES = Guard("--supervise", lambda monitor: monitor.supervisor is not None)
DUE = Guard("a wake is due", lambda monitor: monitor.runtime.is_due())
PERSISTENT = Guard("3 missed running", lambda monitor: monitor.missed >= 3)

MONITOR = Table(
    "monitor",
    "Holds a fleet's one monitor slot, and at each tick wakes its monitor or supervises.",
    states=(
        State("claiming", "take the slot, unless a live loop has it", 10, defers=True),
        State("announcing", "print the start line", 10),
        State("beating", "write the heartbeat, and read the interval and any request", 10),
        State("waking", "type the wake into the monitor member's pane", 30),
        State("supervising", "look at every pane, and act on what the policy decides", 30),
        State("sleeping", "wait for the next tick, or the doorbell"),
        State("clearing", "give the slot back, if it is still ours", 10, defers=True),
        State("stopped", "another loop may start", final=True),
    ),
    edges=(
        *on("claiming", "claimed", "announcing"),
        *on("claiming", FAULTS, "stopped"),
        *on("announcing", "announced", "beating"),
        *on("beating", "beaten", "supervising", SUPERVISES),
        *on("beating", "beaten", "waking", DUE),
        *on("beating", "beaten", "sleeping"),
        *on("beating", ("displaced", "deleted"), "clearing"),
        *on("beating", FAULTS, "clearing", PERSISTENT),
        *on("waking", ("woken", "skipped"), "sleeping"),
        *on("supervising", "supervised", "sleeping"),
        *on("beating waking supervising", FAULTS, "sleeping"),
        *on("sleeping", "tick", "beating"),
        *on("announcing", FAULTS, "clearing"),
        *on("sleeping", FAILED, "clearing"),
        *on("announcing beating waking supervising sleeping", TERMINATED, "clearing"),
        *on("clearing", ("cleared", *FAULTS), "stopped"),
    ),
)
