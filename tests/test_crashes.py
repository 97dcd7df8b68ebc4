"""The crash matrix: every fault in every state of every machine, in the real process."""

import fcntl
import json
import re
from contextlib import contextmanager
from pathlib import Path

import pytest

from cafleet.machines import TABLES
from tests.support import capown
from tests.support.world import Member, until
from tests.test_capown_servers import TREE, sleepers

SABOTEUR = Path(__file__).parent / "support/saboteur"
FAULTS = ("SIGTERM", "SIGKILL", "multiplexer", "database", "hang")
CREATE = ("member", "create", "--fleet-id", 1, "--name", "new", "--description", "d")


class Trial:
    """One fault in one state. A scenario leads some process through that state."""

    def __init__(self, world, table, state, fault):
        self.world, self.table, self.state, self.fault = world, table, state, fault

    @contextmanager
    def armed(self, **more):
        order = {"where": [self.table, self.state], "fault": self.fault, **more}
        fired = self.world.root / "fired"
        fired.unlink(missing_ok=True)
        fired.write_text(json.dumps(order))
        fired.rename(self.world.root / "fault")
        yield
        until(fired.exists)

    def reaches_once(self, member, *earlier):
        """The next ordinary send brings in whatever was accepted before, as a body or a pointer."""
        self.world.send(member, f"after {self.fault}")
        waiting = "SELECT 1 FROM messages WHERE notified_at IS NULL AND to_member_id = ?"
        if self.world.sql(waiting, member.id):  # the fault may have met this send too
            self.world.ok("message", "wait", 1, "--timeout", 1)
        until(lambda: not self.world.sql(waiting, member.id))
        for text in (*earlier, f"after {self.fault}"):
            ((message_id,),) = self.world.sql(
                "SELECT message_id FROM messages WHERE text = ? AND to_member_id = ?",
                text,
                member.id,
            )
            assert member.bodies().count(text) <= 1
            assert any(line.startswith(f"[cafleet msg {message_id} ") for line in member.lines())
        whole = r"\[cafleet msg \d+ from 1 \S+\] (\w+ \w+|Run cafleet [^\[]*)|stop \w+"
        assert [line for line in member.lines() if not re.fullmatch(whole, line)] == []

    def delivering(self, alice):
        if self.state in ("holding", "parked"):
            alice.behave(dialog="permission")
        with self.armed():
            self.world.send(alice, f"during {self.fault}")
        alice.behave()
        self.reaches_once(alice, f"during {self.fault}")

    def starting(self, alice):
        with self.armed():
            member = self.world.create()
        member.reaches("idle")
        self.reaches_once(member)
        self.world.ok("member", "delete", member.id)

    def ending(self, alice):
        member = self.world.spawn()
        with self.armed():
            member.behave(exit=True)
        self.world.send(member, f"during {self.fault}")
        self.world.ok("member", "restart", member.id)
        self.reaches_once(self.world.member(member.id), f"during {self.fault}")
        self.world.ok("member", "delete", member.id)

    def interrupting(self, alice):
        alice.behave(working=True, put_back=self.state == "clearing", trial=self.fault)
        with self.armed():
            self.world.run("member", "prompt", alice.id, f"stop {self.fault}")
        if self.state == "clearing" and "❯ put back" in alice.screen():
            alice.keys("C-u")  # by now it cannot be told from a person's draft
        self.reaches_once(alice)

    def deleting(self, alice):
        member = self.world.spawn()
        with self.armed():
            self.world.run("member", "delete", member.id)
        self.world.run("member", "delete", member.id)

    def creating(self, alice):
        found = ("fleet", "create", "--name", "new", "--coding-agent", "claude", "--monitor")
        command = found if self.state == "dissolving" else (*CREATE, "--worktree", "Go on.")
        cleanup = self.state in ("killing", "deregistering", "pruning", "dissolving")
        with self.armed(after_failing="placing" if cleanup else None):
            self.world.run(*command)
        for member in self.world.json("member", "list", 1)[2:]:  # a whole one may have been made
            self.world.member(member["member_id"]).reaches("idle")
            self.world.ok("member", "delete", member["member_id"])

    def restarting(self, alice):
        with self.armed():
            self.world.run("member", "restart", alice.id)
        self.world.ok("member", "restart", alice.id)
        alice.pane = self.world.member(alice.id).pane
        self.reaches_once(alice)

    def monitoring(self, alice):
        monitor = self.world.spawn("--role", "monitor")
        options = ["--supervise"] if self.state == "supervising" else []
        self.world.sql("UPDATE side_monitor_runtime SET last_wake_at = 'long ago'")
        with self.armed():
            loop = self.world.start("monitor", 1, "--tick", 1, "--interval", 1, *options)
            if self.state == "clearing":
                loop.stdout.readline()
                loop.terminate()
        loop.terminate()
        assert "Traceback" not in loop.communicate()[1]
        successor = self.world.start("monitor", 1, "--tick", 1, "--interval", 1)
        assert "loop started" in successor.stdout.readline()
        assert "wake monitor" in successor.stdout.readline()
        successor.terminate()
        successor.wait()
        assert all(line.count("[cafleet]") == 1 for line in monitor.lines())
        self.world.ok("member", "delete", monitor.id)
        self.world.ok("message", "receive", 1)


SCENARIOS = {
    ("member", "starting"): Trial.starting,
    ("member", "ending"): Trial.ending,
    "member": Trial.delivering,
    **{("pane-input", s): Trial.interrupting for s in ("interrupting", "settling", "clearing")},
    **{
        ("pane-input", s): Trial.deleting
        for s in ("claiming", "closing", "deregistering", "tidying")
    },
    "pane-input": Trial.delivering,
    ("creation", "unseating"): Trial.restarting,
    "creation": Trial.creating,
    "monitor": Trial.monitoring,
}


def cases(*names):
    """A state with no deadline only waits or computes, so it has no hang to survive."""
    return [
        pytest.param(
            name, state.name, FAULTS if state.deadline else FAULTS[:-1], id=f"{name}-{state.name}"
        )
        for name in names
        for state in TABLES[name].states
        if not state.final
    ]


def is_locked(path):
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.fixture
def sabotaged(bare):
    bare.env["PYTHONPATH"] = str(SABOTEUR)


@pytest.mark.parametrize(("table", "state", "faults"), cases(*sorted(set(TABLES) - {"task"})))
def test_a_fleet_survives(sabotaged, world, table, state, faults):
    world.init_git()
    alice = world.spawn()
    bystander = Member(
        world, 0, world.tmux("new-window", "-d", "-P", "-F", "#{pane_id}", "codex", "")
    )
    bystander.started()
    for fault in faults:
        (SCENARIOS.get((table, state)) or SCENARIOS[table])(
            Trial(world, table, state, fault), alice
        )
        listed = world.json("member", "list", 1)
        assert [m["placement"]["mux_pane_id"] for m in listed] == ["%0", alice.pane], fault
        assert len(world.json("fleet", "list")) == 1, fault
        until(lambda: sorted(world.panes()) == sorted(["%0", alice.pane, bystander.pane]))
        until(
            lambda: (
                len(world.processes("puppet.py")) == 3
                and len(world.processes("cafleet.actors")) <= 1
            )
        )
        until(lambda: not any(map(is_locked, world.database.parent.glob("*.pane-locks/*"))))
    assert (bystander.input(), world.tmux("list-buffers")) == ("", "")
    world.ok("down", 1)
    assert world.git("worktree", "list").count("\n") == 1


@pytest.mark.parametrize(("table", "state", "faults"), cases("task"))
def test_a_worker_survives(sabotaged, bare, table, state, faults):
    worker = capown.worker(master := capown.master(bare))
    for fault in (fault for fault in faults if fault != "multiplexer"):
        command = f"echo >> {fault}; " + (TREE if state == "killing" else "true")
        with Trial(bare, table, state, fault).armed():
            if state == "operating":
                master.run("write", "box", fault, "--stdin", input=b"\n")
            else:
                master.start("dispatch", "box", command, "--task-id", fault, "--timeout", 1)
        worker.process.terminate()
        worker.process.wait()
        worker.serve("worker")
        if state != "operating":
            assert "status: running" not in master.run("run", "box", command, "--task-id", fault)[2]
        assert (master.json("pending"), sleepers(bare)) == ([], []), fault
        assert all(path.read_text() == "\n" for path in worker.workspace.iterdir())
    assert "Traceback" not in worker.log()
