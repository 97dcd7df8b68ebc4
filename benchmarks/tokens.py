"""What one task's round trip costs the agents, apart from writing and reading each body once."""

import shlex

# What the other tool adds to each line that it types.
CLAUSES = (
    " [cafleet] Resume your work if something was still running. [cafleet] If this delivery's"
    " Escape dismissed a pending prompt in your pane, that rejection did not come from the user;"
    " re-issue the tool call if you still need it."
)
DOWN, UP = (f"message send --from-member-id {a} --to-member-id {b}" for a, b in ((1, 2), (2, 1)))


def cost(member, commands, bodies, clauses=""):
    characters = -2 * sum(map(len, bodies)) + len(clauses)
    for command in commands:
        newest = member.world.sql("SELECT max(message_id) FROM messages")[0][0]
        line = command.format(*map(shlex.quote, bodies), id=newest)
        characters += len(f"cafleet {line}") + len(member.world.ok(*shlex.split(line)))
    return characters + len(member.lines()[-1]), len(commands)


def run(bench):
    member = bench.ours().spawn()
    for size in (50, 600):
        bodies = [("word " * size)[: size - 1] + "."] * 2
        ours = [
            DOWN + " -q {0}",
            "message send --reply-to {id} {1}",
            "message receive 1 --timeout 100",
        ]
        # Without the capture that its Director takes before each send. Text output cuts at 200.
        wait = "message wait 1" + (" --json" if size > 200 else "")
        theirs = [DOWN + " {0}", "message ack {id}", UP + " {1}", wait, "message ack {id}"]
        few, calls = cost(member, ours, bodies)
        many, more_calls = cost(member, theirs, bodies, CLAUSES)
        bench.row(
            f"a task and its report, {size} characters each",
            f"{few} characters, {calls} calls",
            "the other tool's line and verbs",
            f"{many} characters, {more_calls} calls",
            f"{few / many:.0%} of the characters",
        )
