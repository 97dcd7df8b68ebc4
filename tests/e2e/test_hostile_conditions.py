"""A machine that lets cafleet down: its disk, its clock, its streams."""

import os
import subprocess
import sys

import pytest

from tests.support.world import SABOTEUR, until

SEND = ("message", "send", "--from-member-id", 1, "--to-member-id")


@pytest.fixture
def small_disk(bare):
    """~/.local is two megabytes of memory, in a mount namespace that every command enters."""
    if sys.platform != "linux":
        pytest.skip("needs mount namespaces")
    (disk := bare.home / ".local").mkdir()
    script = f"mount -t tmpfs -o size=2m none {disk} && echo && exec sleep 3600"
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    holder = bare.popen(
        ["unshare", "--mount", *as_root, "sh", "-c", script], env=bare.env, stdout=subprocess.PIPE
    )
    assert holder.stdout.readline()
    same_user = ["--user", "--preserve-credentials"] if as_root else []
    bare.prefix = [
        "nsenter",
        "--target",
        str(holder.pid),
        "--mount",
        *same_user,
        "env",
        "-C",
        str(bare.project),
    ]
    bare.server_prefix = bare.prefix
    return lambda line: subprocess.run([*bare.prefix, "sh", "-c", line], env=bare.env)


def test_a_full_disk(small_disk, world):
    alice = world.create()
    alice.reaches("idle")
    alice.behave(dialog="permission")
    world.send(alice, "before")
    small_disk("cat /dev/zero > ~/.local/filler 2>&-")
    alice.behave()
    for command in (
        (*SEND, 2, "x" * 100_000),
        ("member", "create", "--fleet-id", 1, "--name", "n", "--description", "d", "Go."),
    ):
        done = world.run(*command)
        assert (done.returncode, "is full" in done.stderr or "No space left" in done.stderr) == (
            1,
            True,
        ), done.stderr
    assert world.inbox(2) == ["before"]
    small_disk("rm ~/.local/filler")
    world.send(alice, "after")
    until(lambda: alice.bodies() == ["before", "after"])
    assert len(world.json("member", "list", 1)) == len(world.panes()) == 2


def test_a_read_only_folder(small_disk, world):
    world.send(1, "before")
    world.member(1).kill_actor()  # a file that is open for writing keeps its disk writable
    until(lambda: small_disk("mount -o remount,ro,bind ~/.local").returncode == 0)
    done = world.run(*SEND, 1, "during")
    assert (done.returncode, f"cannot write the database at '{world.database}'" in done.stderr) == (
        1,
        True,
    ), done.stderr
    small_disk("mount -o remount,rw,bind ~/.local")
    assert world.inbox() == ["before"]


def test_a_database_damaged_under_its_messages(world):
    world.send(1, "text " * 10_000)
    world.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    whole = world.database.read_bytes()
    damaged = whole[:-40_000] + b"\xff" * 40_000
    world.database.write_bytes(damaged)
    for command in (("message", "receive", 1), ("message", "show", 1), ("setup",)):
        done = world.run(*command)
        assert (done.returncode, str(world.database) in done.stdout + done.stderr) == (1, True)
    assert world.database.read_bytes() == damaged


def test_a_clock_that_is_set_back(world, alice):
    future = "'2099-01-01T00:00:00.000000+00:00'"
    monitor = world.spawn("--role", "monitor")
    world.send(1, "first")
    world.sql(f"UPDATE messages SET created_at = {future}, status_timestamp = {future}")
    row = f"1, NULL, {future}, {future}, 1, {future}, 9, NULL, 0"
    world.sql(f"INSERT INTO side_monitor_runtime VALUES ({row})")
    world.send(1, "second")
    assert [m["text"] for m in world.json("message", "receive", 1)["messages"]] == [
        "first",
        "second",
    ]
    assert world.json("member", "list", 1)[0]["idle"] == 0
    world.start("monitor", 1, "--interval", 600)
    assert "tick:" in until(monitor.lines)[0]


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_output_that_cannot_be_written(world, redirection):
    world.prefix = ["sh", "-c", f'exec "$@" {redirection}', "sh"]
    for command in (
        (*SEND, 1, "kept"),
        ("message", "receive", 1),
        ("message", "listen", 1),
    ):
        done = world.run(*command)
        assert (done.returncode, done.stderr[:7]) == (1, "Error: ")
    world.prefix = []
    assert world.inbox() == ["kept"]


def test_setup_killed_at_any_step_leaves_every_skill_in_place(bare):
    bare.ok("setup", "--coding-agent", "codex")
    skills, kept = bare.home / ".codex/skills", bare.home / "mine"
    files = [path for path in skills.rglob("*") if path.is_file()]
    kept.mkdir()
    (kept / "note").touch()
    for step in range(1, 1000, 3):
        if not (link := skills / "cafleet/extra").exists():
            link.symlink_to(kept)
        done = bare.run(
            "setup", "--coding-agent", "codex", env={"PYTHONPATH": SABOTEUR, "KILL_AT": step}
        )
        assert all(path.stat().st_size for path in files)
        assert (kept / "note").exists()
        if done.returncode == 0:
            break
    assert step > 30
    assert sorted(path for path in skills.rglob("*") if path.is_file()) == sorted(files)
