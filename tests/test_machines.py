"""The tables, and the runner that obeys them."""

import json
import signal
import subprocess
import sys

import pytest
import trio

from cafleet.actors.runner import Actor
from cafleet.machines import TABLES
from cafleet.machines.table import FAULTS, TERMINATED, TIMEOUT, State, Table, on


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_outcome_has_an_edge_and_every_state_a_way_in(table):
    reached = {table.states[0].name} | {edge.target for edge in table.edges}
    assert reached == {state.name for state in table.states}
    for state in table.states:
        unguarded = {e.trigger for e in table.edges if e.source == state.name and not e.guard}
        assert unguarded == {e.trigger for e in table.edges if e.source == state.name}
        assert (TERMINATED in unguarded) is not (state.defers or state.final), state
        assert (TIMEOUT in unguarded) is bool(state.deadline), state


TOY = Table(
    "toy",
    "",
    (
        State("open", "", 5),
        State("guarded", "", 5, defers=True),
        State("after", "", 5),
        State("done", "", final=True),
    ),
    (
        *on("open", ("next", *FAULTS), "guarded"),
        *on("guarded", ("next", *FAULTS), "after"),
        *on("open after", (TERMINATED, "end"), "done"),
    ),
)


class Toy(Actor):
    table = TOY

    def __init__(self):
        super().__init__()
        self.path = []

    async def open(self):
        await trio.sleep(60)

    async def guarded(self):
        await trio.sleep(4)
        return "next"

    async def after(self):
        return "end"

    def moved(self, source, trigger, target):
        self.path.append((trigger, trio.current_time()))


@pytest.mark.parametrize(
    ("cancel_at", "path"),
    [
        (99, [(TIMEOUT, 5), ("next", 9), ("end", 9)]),
        (1, [(TERMINATED, 1)]),
        (6, [(TIMEOUT, 5), ("next", 9), (TERMINATED, 9)]),
    ],
)
async def test_deadlines_and_deferral_come_from_the_table(autojump_clock, cancel_at, path):
    toy = Toy()
    with trio.move_on_at(cancel_at) as scope:
        await toy.run()
    assert (toy.path, scope.cancelled_caught) == (path, cancel_at < 9)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_waits_for_the_deferring_state_and_then_kills(number):
    script = f"""
import os, trio
from cafleet import actors
from tests.test_machines import Toy
class Signalled(Toy):
    async def open(self): return "next"
    async def guarded(self):
        os.kill(os.getpid(), {int(number)})
        await trio.sleep(0.05)
        print("finished", flush=True)
        return "next"
    async def after(self): print("too late", flush=True)
actors.run(Signalled().run)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-number, "finished\n")


def test_diagrams_need_no_database(bare):
    assert [row.split()[0] for row in bare.ok("machines", "list").splitlines()] == list(TABLES)
    mermaid = bare.ok("machines", "show", "creation")
    assert "killing --> deregistering" in mermaid
    assert "killing (deadline 5s, defers termination)" in mermaid
    assert '"placing" -> "killing"' in bare.ok("machines", "show", "creation", "--format", "dot")
    data = json.loads(bare.ok("machines", "show", "member", "--format", "json"))
    assert len(data["transitions"]) == len(TABLES["member"].edges)


def test_trace_prints_a_commands_transitions(world, alice):
    trace = world.run("member", "delete", alice.id, env={"CAFLEET_TRACE": "1"}).stderr
    assert "[pane-input] claiming --locked--> closing" in trace
