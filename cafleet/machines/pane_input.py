"""The pane-input lock, and everything that is done to a pane while it is held.

Enter is reachable only through `proving`: no echo, no Enter.
"""

from cafleet.machines.table import FAILED, FAULTS, TERMINATED, TIMEOUT, Guard, State, Table, on

CAN_RETRY = Guard("under 4 Enters", lambda typist: typist.enters < 4)

PANE_INPUT = Table(
    "pane-input",
    "Gives one process at a time the right to type into a pane, or to close it.",
    states=(
        State("free", "choose the job"),
        # Typing a line
        State("locking", "take the lock", 1.5),
        State("looking", "check that the pane is ours and free", 3, defers=True),
        State("interrupting", "press the agent's own interrupt keys", 2, defers=True),
        State("settling", "see the turn or the dialog end", 2, defers=True),
        State("clearing", "clear a prompt that the interrupt put back", 2, defers=True),
        State("pasting", "paste one bracketed line", 2, defers=True),
        State("proving", "see the line alone in the composer, and no dialog", 2, defers=True),
        State("submitting", "note the attempt and press Enter", 2, defers=True),
        State("confirming", "see the line leave the composer", 0.7, defers=True),
        State("stamping", "record the delivery", 10, defers=True),
        # Deleting members
        State("claiming", "take the lock of every pane concerned", 5),
        State("closing", "close the pane, if it is still ours", 20, defers=True),
        State("deregistering", "take the members off the roster", 10, defers=True),
        State("tidying", "even out the panes that remain", 2, defers=True),
        State("releasing", "give the lock back", defers=True),
        State("released", "the next process may go", final=True),
    ),
    edges=(
        *on("free", "type", "locking"),
        *on("locking", "locked", "looking"),
        *on("looking", "free", "pasting"),
        *on("looking", "unfinished", "proving"),
        *on("looking", ("nothing", "held", "lost"), "releasing"),
        *on("looking", "busy", "interrupting"),
        *on("interrupting", "interrupted", "settling"),
        *on("settling", ("settled", TIMEOUT), "looking"),
        *on("settling", "restored", "clearing"),
        *on("clearing", "cleared", "looking"),
        *on("interrupting clearing", FAULTS, "releasing"),
        *on("settling", FAILED, "releasing"),
        *on("pasting", "pasted", "proving"),
        *on("proving", "proved", "submitting"),
        *on("proving", "left", "stamping"),
        *on("proving confirming", "held", "releasing"),
        *on("submitting", "pressed", "confirming"),
        *on("submitting", "moved", "proving", CAN_RETRY),
        *on("submitting", "moved", "releasing"),
        *on("confirming", "left", "stamping"),
        *on("confirming", TIMEOUT, "proving", CAN_RETRY),
        *on("stamping", "stamped", "releasing"),
        *on("stamping", "earlier", "looking"),
        *on("locking looking pasting proving submitting confirming stamping", FAULTS, "releasing"),
        *on("free", "close", "claiming"),
        *on("claiming", "locked", "closing"),
        *on("closing", "closed", "deregistering"),
        *on("deregistering", "deregistered", "tidying"),
        *on("deregistering", "changed", "claiming"),
        *on("tidying", "tidied", "releasing"),
        *on("claiming closing deregistering tidying", FAULTS, "releasing"),
        *on("free locking claiming", TERMINATED, "releasing"),
        *on("releasing", "done", "released"),
    ),
)
