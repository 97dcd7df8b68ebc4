"""The crash matrix: signals and errors in every state of every machine, in the real process.

Deadlines are in tests/machines, where a hang costs no time.
"""

import json
import re
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from cafleet.operations.diagrams import TABLES
from cafleet.system.locks import Lock
from tests.support import capown, network
from tests.support.world import SABOTEUR, Member, until

SIGNALS = ("SIGTERM", "midway")
FAULTS = (*SIGNALS, "SIGKILL", "multiplexer", "database")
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

    def living(self, alice):
        """A new actor goes on from the state that the last one stored."""
        # A spare actor that is still starting would take over, and store a state of its own.
        until(lambda: len(self.world.processes("cafleet.actors.member")) <= 1)
        alice.kill_actor()
        sql = "INSERT INTO side_events VALUES (NULL, ?, '', 'member', '', '', ?, NULL)"
        self.world.sql(sql, alice.id, self.state)
        with self.armed():
            self.world.send(alice, f"during {self.fault}")
        self.reaches_once(alice, f"during {self.fault}")
        until(lambda: alice.has_actor() or not self.world.send(alice, "once more"))
        until(lambda: alice.life()[-1] == "idle")

    def delivering(self, alice):
        until(lambda: alice.has_actor() or not self.world.send(alice, "once more"))
        if self.state in ("holding", "parked"):
            alice.behave(dialog="permission")
        with self.armed():
            self.world.send(alice, f"during {self.fault}")
        alice.behave()
        self.reaches_once(alice, f"during {self.fault}")

    def interrupting(self, alice):
        alice.behave(working=True, put_back=self.state == "clearing", trial=self.fault)
        with self.armed():
            self.world.run("member", "prompt", alice.id, f"stop {self.fault}")
        if self.state == "clearing" and "❯ put back" in alice.screen():
            alice.keys("C-u")  # by now it cannot be told from a person's draft
        self.reaches_once(alice)

    def deleting(self, alice):
        member = self.world.spawn("--worktree")
        with self.armed(after_failing="closing" if self.state == "releasing" else None):
            self.world.run("member", "delete", member.id)
        if self.fault in SIGNALS and self.state not in ("locking", "releasing"):
            assert len(self.world.json("member", "list", 1)) == 2
        self.world.run("member", "delete", member.id)

    def creating(self, alice):
        found = ("fleet", "create", "--name", "new", "--coding-agent", "claude", "--monitor")
        command = found if self.state == "dissolving" else (*CREATE, "--worktree", "Go on.")
        undoing = ("killing", "deregistering", "pruning", "dissolving", "forgetting")
        with self.armed(after_failing="placing" if self.state in undoing else None):
            self.world.run(*command)
        for member in self.world.json("member", "list", 1)[2:]:  # a whole one may have been made
            self.world.member(member["member_id"]).reaches("idle")
            self.world.ok("member", "delete", member["member_id"])

    def restarting(self, alice):
        before = {"killing": "launching", "releasing": "launching", "revoking": "confirming"}
        with self.armed(after_failing=before.get(self.state)):
            self.world.run("member", "restart", alice.id)
        # Between the old agent's end and the new one's start, only a signal can be waited out.
        is_exposed = self.state in ("stopping", "placing") and self.fault not in SIGNALS
        if is_exposed and alice.reaches("idle", "exited")["state"] == "exited":
            self.world.ok("member", "restart", alice.id)
        alice.pane = self.world.member(alice.id).pane
        alice.reaches("idle")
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
        if self.fault not in SIGNALS:
            loop.terminate()
        assert "Traceback" not in loop.communicate()[1]
        if self.fault in SIGNALS:
            assert not self.world.sql("SELECT pid FROM side_monitor_runtime WHERE pid")
        successor = self.world.start("monitor", 1, "--tick", 1, "--interval", 1)
        assert "loop started" in successor.stdout.readline()
        assert "wake monitor" in successor.stdout.readline()
        successor.terminate()
        successor.wait()
        assert all(line.count("[cafleet]") == 1 for line in monitor.lines())
        self.world.ok("member", "delete", monitor.id)
        self.world.ok("message", "receive", 1)


SCENARIOS = {
    "member": Trial.living,
    "delivery": Trial.delivering,
    **{("pane-input", s): Trial.interrupting for s in ("interrupting", "settling", "clearing")},
    "pane-input": Trial.delivering,
    "creation": Trial.creating,
    "restart": Trial.restarting,
    "removal": Trial.deleting,
    "monitor": Trial.monitoring,
}
REMOTE = [("removal", "recalling")]


def states(*names):
    return [
        (name, str(state))
        for name in names
        for state in TABLES[name].states
        if not state.value.final
    ]


@pytest.fixture
def sabotaged(bare):
    bare.env["PYTHONPATH"] = str(SABOTEUR)


@pytest.mark.parametrize(
    ("table", "state"),
    [row for row in states(*sorted(set(TABLES) - {"task", "team", "link"})) if row not in REMOTE],
)
def test_a_fleet_survives(sabotaged, world, table, state):
    world.init_git()
    alice = world.spawn(*(["--worktree"] if state == "restoring" else []))
    bystander = Member(
        world, 0, world.tmux("new-window", "-d", "-P", "-F", "#{pane_id}", "codex", "")
    )
    bystander.started()
    if table in ("member", "delivery"):  # or the Director's own actor could meet the fault
        Member(world, 1, "%0").kill_actor()
    for fault in FAULTS:
        scenario = SCENARIOS.get((table, state)) or SCENARIOS[table]
        scenario(Trial(world, table, state, fault), alice)
        listed = world.json("member", "list", 1)
        assert [m["placement"]["mux_pane_id"] for m in listed] == ["%0", alice.pane], fault
        assert len(world.json("fleet", "list")) == 1, fault
        until(lambda: sorted(world.panes()) == sorted(["%0", alice.pane, bystander.pane]))
        until(lambda: len(world.processes("puppet.py")) == 3)
        until(lambda: len(world.processes("cafleet.actors")) <= 2)
        locks = world.database.parent.glob("*.pane-locks/*")
        until(lambda: not any(Lock(str(path)).is_held() for path in locks))  # noqa: B023
    assert (bystander.input(), world.tmux("list-buffers")) == ("", "")
    world.ok("down", 1)
    assert world.git("for-each-ref").count("\n") == 1


@pytest.mark.parametrize(("table", "state"), states("team"))
def test_up_and_down_can_be_run_again(sabotaged, user, table, state):
    user.ok("setup")
    for fault in FAULTS:
        goes_down = state in ("stopping", "dissolving", "clearing")
        if not goes_down:
            with Trial(user, table, state, fault).armed():
                user.run("up", "--detach")
        fleet = user.json("up", "--detach")["fleet_id"]
        listed = user.json("member", "list", fleet)
        assert sorted(m["name"] for m in listed) == ["Director", "alice", "bob", "monitor"]
        placed = sorted(m["placement"]["mux_pane_id"] for m in listed)
        until(lambda: sorted(user.panes()) == placed)  # noqa: B023
        if goes_down:
            with Trial(user, table, state, fault).armed():
                user.run("down", fleet)
        user.ok("down", fleet)
        until(lambda: not user.processes())
        assert (user.json("fleet", "list"), user.git("for-each-ref").count("\n")) == ([], 1)


@pytest.mark.multihost
@pytest.mark.parametrize(("table", "state"), [*states("link"), *REMOTE])
def test_a_remote_member_survives(sabotaged, bare, table, state):
    with closing(network.home(bare)) as hosts:
        far = hosts.ssh_host("far")
        bare.ok("host", "approve", "far")
        for fault in (fault for fault in FAULTS if fault != "multiplexer"):
            for log in Path(far.world.root).glob("puppets/*"):
                log.unlink()
            member = bare.spawn("--host", "far")
            agent, trial = Member(far.world, member.id, "%0"), Trial(bare, table, state, fault)
            pid = agent.started()["pid"]
            with trial.armed():
                if table == "removal":
                    bare.run("member", "delete", member.id)
                for client in bare.processes("-T -oBatchMode") if table == "link" else ():
                    client.kill()
            if table == "link":
                if fault != "database":
                    member.reaches("exited")
                if member.reaches("idle", "exited")["state"] == "exited":
                    bare.ok("member", "restart", member.id)
                bare.send(member, "afterwards")
                until(lambda: agent.bodies() == ["afterwards"])  # noqa: B023
                assert agent.started()["pid"] == pid
            bare.run("member", "delete", member.id)
            until(lambda: not far.world.processes("puppet.py"))


@pytest.mark.parametrize(("table", "state"), states("task"))
def test_a_worker_survives(sabotaged, bare, table, state):
    worker = capown.worker(master := capown.master(bare))
    for fault in (fault for fault in FAULTS if fault != "multiplexer"):
        command = f"echo >> {fault}; " + (capown.TREE if state == "killing" else "true")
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
        assert (master.json("pending"), capown.sleepers(bare)) == ([], []), fault
        assert all(path.read_text() == "\n" for path in worker.workspace.iterdir())
    assert "Traceback" not in worker.log()
