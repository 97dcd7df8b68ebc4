"""The tables' own checks, and the runner that obeys them."""

import ast
import inspect
import signal
import subprocess
import sys
import textwrap
from enum import StrEnum, auto
from importlib import import_module
from typing import Literal

import pytest
import trio

from cafleet.actors.runner import Actor
from cafleet.errors import InternalError
from cafleet.machines.table import FAILED, TERMINATED, TIMEOUT, States, Step, Table, TableError, on
from cafleet.operations.diagrams import TABLES


class State(States):
    OPEN = Step("sleeps", deadline=5)
    GUARDED = Step("defers", deadline=5, defers=True)
    AFTER = Step("ends")
    DONE = Step("is final", final=True)


class Trigger(StrEnum):
    NEXT = auto()
    END = auto()


class Guard(StrEnum):
    IS_HURRIED = "hurried"


EDGES = [
    *on(State.OPEN, (Trigger.NEXT, FAILED, TIMEOUT), State.GUARDED),
    *on(State.GUARDED, Trigger.NEXT, State.DONE, Guard.IS_HURRIED),
    *on(State.GUARDED, (Trigger.NEXT, FAILED, TIMEOUT), State.AFTER),
    *on((State.OPEN, State.AFTER), TERMINATED, State.DONE),
    *on(State.AFTER, (Trigger.END, FAILED), State.DONE),
]
TOY = Table("toy", "", State, EDGES)


class Toy(Actor, table=TOY):
    def __init__(self):
        super().__init__("a toy")
        self.path = []

    async def open(self) -> Literal[Trigger.NEXT]:
        async with trio.open_nursery() as nursery:  # as every tmux and git call has
            nursery.start_soon(trio.sleep, 60)
        return Trigger.NEXT

    async def guarded(self) -> Literal[Trigger.NEXT]:
        await trio.sleep(4)
        return Trigger.NEXT

    def after(self) -> Literal[Trigger.END]:
        return Trigger.END

    def is_hurried(self):
        return False

    def moved(self, transition):
        self.path.append((transition.trigger, trio.current_time()))


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".local/state/cafleet/cafleet.log"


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


@pytest.mark.parametrize("outcome", [KeyError("odd"), "a misspelt trigger", None])
async def test_what_nobody_expects_takes_the_failed_edge(autojump_clock, log, outcome):
    class Broken(Toy):
        async def open(self) -> Literal[Trigger.NEXT]:
            if isinstance(outcome, Exception):
                raise outcome
            return outcome

    toy = Broken()
    assert await toy.run() is State.DONE
    assert [trigger for trigger, _ in toy.path] == [FAILED, "next", "end"]
    assert isinstance(toy.faults[State.OPEN], InternalError)
    assert str(log) in str(toy.faults[State.OPEN])
    assert "Traceback" in log.read_text()


async def test_a_guard_or_a_hook_that_raises_stops_no_machine(autojump_clock):
    class Broken(Toy):
        def is_hurried(self):
            raise KeyError

        def moved(self, transition):
            raise KeyError

    toy = Broken()
    await toy.run()
    assert [step.target for step in toy.trail] == [State.GUARDED, State.AFTER, State.DONE]


@pytest.mark.parametrize("edge", [edge for edge in EDGES if edge.trigger != Trigger.END], ids=str)
def test_a_table_or_its_actor_is_refused_without_an_unguarded_edge(edge):
    def define():
        table = Table("toy", "", State, [other for other in EDGES if other != edge])
        type("Cut", (Toy,), {}, table=table)

    if edge.guard:
        define()
    else:
        with pytest.raises(TableError):
            define()


def misspelt(self) -> Literal[Trigger.NEXT]: ...


def never_waits(self) -> Literal[Trigger.NEXT]: ...


@pytest.mark.parametrize(
    ("methods", "text"),
    [
        ({"after": misspelt}, "must be annotated to return end"),
        ({"after": None}, "needs a method after"),
        ({"is_hurried": None}, "needs a method is_hurried"),
        ({"open": never_waits}, "its deadline could not fire"),
    ],
)
def test_an_actor_is_checked_when_its_class_is_defined(methods, text):
    with pytest.raises(TableError, match=text):
        type("Wrong", (Toy,), methods)


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_each_machine_has_its_actor_and_each_deadline_a_wait(table):
    module = import_module(f"cafleet.actors.{table.name.replace('-', '_')}")
    (actor,) = (a for a in vars(module).values() if getattr(a, "table", None) is table)
    for state in (state for state in table.states if state.value.deadline):
        tree = ast.parse(textwrap.dedent(inspect.getsource(getattr(actor, str(state)))))
        assert any(isinstance(node, ast.Await | ast.AsyncWith) for node in ast.walk(tree)), state


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_waits_for_the_deferring_state_and_then_kills(number):
    script = f"""
import os, trio
from cafleet.system import event_loop
from {__name__} import Literal, Toy, Trigger
class Signalled(Toy):
    async def open(self) -> Literal[Trigger.NEXT]: return Trigger.NEXT
    async def guarded(self) -> Literal[Trigger.NEXT]:
        os.kill(os.getpid(), {int(number)})
        await trio.sleep(0.05)
        print("finished", flush=True)
        return Trigger.NEXT
    def after(self) -> Literal[Trigger.END]: print("too late", flush=True)
event_loop.run(Signalled().run)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (-number, "finished\n")
