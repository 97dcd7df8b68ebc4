"""What release 0.1.0 stored opens whole, whether or not its team is still running."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.support import capown
from tests.support.world import CAFLEET, REPOSITORY, SABOTEUR, alive, install_elsewhere, until

RELEASE = "f53e403"
ENTRY_POINTS = {"cafleet": "cafleet.cli.main", "capown": "cafleet.cli.capown.main"}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """That commit's `cafleet`, from this repository's history."""
    source = tmp_path_factory.mktemp("released")
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=REPOSITORY)
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    return install_elsewhere(source / "venv", source, ENTRY_POINTS)


def side_tables(path):
    """Each side table's columns, and each index's name."""
    with closing(sqlite3.connect(path)) as db:
        names = db.execute("SELECT name FROM sqlite_schema WHERE name GLOB 'side_*'").fetchall()
        return {name: db.execute(f"PRAGMA table_info({name})").fetchall() for (name,) in names}


def as_member(member, *arguments):
    started = member.started()
    argv = ["cafleet", *map(str, arguments)]
    return subprocess.run(argv, env=started["env"], capture_output=True, text=True)


@pytest.mark.parametrize("when", ["while it runs", "after a reboot"])
def test_a_team_opens_whole(user, released, when):
    user.command, user.env["CAFLEET_MONITOR_TICK"] = released, "1"
    assert user.ok("--version") == "cafleet 0.1.0\n"
    with open(user.project / "cafleet.toml", "a") as file:
        file.write("allow = ['pytest *']\n")
    first = user.up("--yes")
    user.ok("host", "approve", "far")
    user.ok("member", "grant", 2, "--allow", "make *")
    alice, bob = user.member(2), user.member(3)
    tree = Path(bob.started()["cwd"])
    (tree / "committed").write_text("kept")
    for command in ("add .", "commit -qm Work"):
        user.git(*command.split(), cwd=tree)
    (tree / "uncommitted").write_text("kept")
    alice.reaches("idle")
    user.ok("message", "ack", user.send(alice, "a needle, read")["message"]["message_id"])
    user.send(1, "complete", sender=2)
    bob.reaches("idle")
    bob.behave(dialog="permission")
    user.send(bob, "held")
    until(lambda: any("(bob) is blocked" in text for text in user.inbox()))
    history = user.json("message", "history", 1)
    agents = [psutil.Process(user.member(i).started()["pid"]) for i in (1, 2, 3)]
    token = user.start("server", "--port", 0).stdout.readline().partition("token=")[2]
    for server in user.processes("server --port"):
        server.kill()
    if when == "after a reboot":
        for process in user.processes():
            process.kill()
        until(lambda: not user.processes())
        for log in user.root.glob("puppets/*"):
            log.unlink()

    user.command = CAFLEET
    assert "run 'cafleet setup'" in user.run("fleet", "list").stderr
    assert user.up() == first  # which runs setup, and needs no new approval
    alice, bob = user.member(2), user.member(3)
    assert list(map(alive, agents)) == [when == "while it runs"] * 3
    assert user.json("message", "history", 1)[: len(history)] == history
    assert len(user.json("message", "history", 1, "--search", "needle")) == 1
    assert user.json("host", "list") == ["far"]
    assert user.start("server", "--port", 0).stdout.readline().endswith(token)
    assert bob.status()["worktree"] == {
        "path": str(tree),
        "branch": "cafleet/3/bob",
        "ahead": 1,
        "uncommitted": 1,
    }
    assert "delivery" in {event["machine"] for event in user.json("member", "events", 2)}

    bob.behave()
    # The monitor may also remind it to poll, since the message is old and unread.
    lines = [
        line for line in until(lambda: "held" in bob.bodies() and bob.lines()) if "poll" not in line
    ]
    assert len(lines) == 1, lines
    assert user.send(alice, "afterwards")["notification_sent"]
    assert as_member(alice, "--version").stdout == user.ok("--version")
    assert as_member(alice, "message", "send", "--reply-to", 1, "still me").returncode == 0
    assert "only as yourself" in as_member(alice, "message", "receive", 1).stderr
    assert not user.run_by(released.parent)
    assert [row["state"] for row in user.json("fleet", "status", 1)][-1] == "working"
    assert sum("(bob) is blocked" in text for text in user.inbox()) == 1
    assert not any("monitor" in text for text in user.inbox())
    user.ok("member", "restart", "alice")
    assert "Bash(make *)" in " ".join(user.member(2).started()["argv"])

    fresh = user.root / "fresh/cafleet.db"
    user.ok("setup", env={"CAFLEET_DATABASE_URL": f"sqlite:///{fresh}"})
    assert side_tables(user.database) == side_tables(fresh)
    assert user.json("down", 1)["kept_worktrees"] == [str(tree)]
    assert (tree / "uncommitted").read_text() == "kept"
    assert not any(map(alive, agents))


def test_a_director_that_its_user_started_stays_one(bare, released):
    bare.command = released
    bare.install_puppets()
    bare.ok("setup")
    bare.start_tmux("claude", "")
    bare.found()
    alice = bare.spawn()
    loop = bare.start("monitor", 1, "--supervise")
    loop.stdout.readline()
    bare.command = CAFLEET
    assert "stopped the monitor loop of fleet 1" in bare.ok("setup")
    assert (loop.wait(), bare.json("whoami")["member_id"]) == (0, 1)
    assert bare.send(alice, "hello")["notification_sent"]


def test_an_upgrade_that_is_killed_at_any_step_can_be_run_again(user, released):
    user.command = released
    first = user.up()
    agents = [psutil.Process(user.member(i).started()["pid"]) for i in (1, 2, 3)]
    user.command = CAFLEET
    for step in range(1, 1000, 4):
        if user.run("setup", env={"PYTHONPATH": SABOTEUR, "KILL_AT": step}).returncode == 0:
            break
    assert step > 10
    assert (user.up(), all(map(alive, agents))) == (first, True)
    assert user.send(2, "hello")["notification_sent"]
    user.ok("down", 1)
    until(lambda: not user.processes())


@pytest.mark.parametrize("when", ["while it runs", "after a reboot"])
def test_capowns_tokens_and_tasks_open_whole(bare, released, when):
    bare.command = released
    worker = capown.worker(master := capown.master(bare))
    done, running = master.dispatch("echo kept"), master.dispatch("sleep 771")
    master.ok("wait", "box", done)
    until(lambda: capown.sleepers(bare))
    tokens = master.json("tokens")
    bare.command = CAFLEET
    if when == "while it runs":  # a new client, and the old servers
        assert master.ok("run", "box", "echo on") == b"on\n"
    for machine in (worker, master):
        machine.kill()
    master.serve(*master.command)
    worker.serve("worker")
    assert all(token in master.json("tokens") for token in tokens)
    assert master.ok("wait", "box", done) == b"kept\n"
    assert "restarted" in master.run("wait", "box", running)[2]
    assert capown.sleepers(bare) == []
