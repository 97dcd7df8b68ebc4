"""One task on a capown worker. Every way out of `running` but an exit leads through `killing`."""

from cafleet.machines.table import FAILED, FAULTS, TERMINATED, State, Table, on

TASK = Table(
    "task",
    "Runs one command or file operation on a worker, and records how it ended.",
    states=(
        State("pending", "choose the job", defers=True),
        State("spawning", "start the command in a session of its own", 10, defers=True),
        State("running", "spool its output until it exits, is canceled or reaches its own limit"),
        State("killing", "end its whole process tree", 10, defers=True),
        State("operating", "read, write, edit or list"),
        State("recording", "store the outcome, and wake those who wait for it", 10, defers=True),
        State("finished", "its record and its output can be fetched", final=True),
    ),
    edges=(
        *on("pending", "shell", "spawning"),
        *on("pending", "file", "operating"),
        *on("pending", "orphaned", "killing"),
        *on("spawning", "spawned", "running"),
        *on("spawning", FAULTS, "killing"),
        *on("running", "exited", "recording"),
        *on("running", ("canceled", "expired", FAILED, TERMINATED), "killing"),
        *on("killing", ("killed", *FAULTS), "recording"),
        *on("operating", ("operated", "canceled", FAILED, TERMINATED), "recording"),
        *on("recording", ("recorded", *FAULTS), "finished"),
    ),
)
