"""A member's resident actor, from its agent's start to its end."""

from cafleet.machines.table import FAILED, FAULTS, TERMINATED, TIMEOUT, Guard, State, Table, on

HELD_LONG = Guard("held 50 times running", lambda member: member.holds >= 50)

MEMBER = Table(
    "member",
    "Lives beside one agent and types its mail in whenever the pane is free.",
    states=(
        State("starting", "watch for the agent's first screen, or mail", 60),
        State("checking", "look for mail, a deletion or the agent's exit", 10),
        State("waiting", "sleep on the doorbell; the deadline covers a lost ring", 30),
        State("delivering", "run the pane-input machine", 30),
        State("holding", "let the pane come free", 0.1),
        State("parked", "let the pane come free, looking less often", 1),
        State("ending", "record why, and tell waiting senders", 10, defers=True),
        State("ended", "the agent has exited or its pane is gone", final=True),
        State("retired", "the member was deleted, or the actor was stopped", final=True),
    ),
    edges=(
        *on("starting", ("woken", *FAULTS), "checking"),
        *on("checking", "quiet", "waiting"),
        *on("checking", "mail", "delivering"),
        *on("checking", "deleted", "retired"),
        *on("checking delivering", "lost", "ending"),
        *on("waiting holding parked", ("woken", TIMEOUT), "checking"),
        *on("delivering", "delivered", "checking"),
        *on("delivering", "held", "parked", HELD_LONG),
        *on("delivering", "held", "holding"),
        *on("checking delivering", FAULTS, "parked"),
        *on("waiting holding parked", FAILED, "retired"),
        *on("ending", ("recorded", *FAULTS), "ended"),
        *on("starting checking waiting delivering holding parked", TERMINATED, "retired"),
    ),
)
