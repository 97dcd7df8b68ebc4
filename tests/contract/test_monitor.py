"""The monitoring contract: the loop and its slot, the monitor member, ping, scan and broadcast."""

import os
import re
import signal
import sqlite3
from contextlib import suppress

import pytest

from tests.support.loops import loop, slot, ticks
from tests.support.world import Member, until

LONG_AGO = "2020-01-01T00:00:00.000000+00:00"


@pytest.fixture
def monitor(world):
    return world.spawn("--role", "monitor", name="monitor")


def change(world, assignment):
    world.sql(f"UPDATE side_monitor_runtime SET {assignment}")


def test_the_wake_payload(world, monitor):
    tail = "Follow your monitor role protocol. Resume your work if something was still running."
    director = "Director: 1 (Director; coding_agent=claude; unacked=0)."
    process = loop(world, "--interval", 1)
    assert re.fullmatch(r"\S+ tick -> wake monitor 2 \(0 members\)\n", process.stdout.readline())
    start = "[cafleet] tick: fleet 1 —"
    assert monitor.lines()[0] == f"{start} no members to health-check. {director} {tail}"
    world.send(world.spawn("--coding-agent", "codex", name="a`b|$(c)"), "unread")
    team = "health-check your 1 member: 3 (aˋb│$﹙c); coding_agent=codex; unacked=1)."
    until(lambda: f"{start} {team} {director} {tail}" in monitor.lines())
    assert "\x1b" not in re.sub(r"\x1b\[20[01]~", "", monitor.input())


def test_a_request_forces_one_wake_and_waits_for_a_free_pane(world, monitor):
    process = loop(world, "--interval", 0)
    monitor.behave(dialog="permission")
    change(world, f"wake_requested_at = '{LONG_AGO}'")
    ticks(world)
    assert (monitor.input(), slot(world, "last_wake_at")) == ("", None)
    monitor.behave()
    assert "tick -> forced wake monitor 2" in process.stdout.readline()
    ticks(world)
    assert (len(monitor.lines()), slot(world, "wake_requested_at")) == (1, None)
    change(world, "wake_interval_seconds = 1")
    assert "tick -> wake monitor 2" in process.stdout.readline()


def test_one_of_twenty_runs_and_a_successor_keeps_the_cadence(world, monitor):
    rivals = [world.start("monitor", 1, "--tick", 1, "--interval", 600) for _ in range(20)]
    (winner,) = [rival for rival in rivals if rival.stdout.readline()]
    for rival in set(rivals) - {winner}:
        refusal = "Error: monitor already running for fleet 1\n"
        assert (rival.wait(), rival.stderr.read()) == (1, refusal)
    change(world, f"last_wake_at = '{LONG_AGO}'")
    winner.stdout.readline()
    woken_at = slot(world, "last_wake_at")
    winner.kill()
    assert monitor.reaches("failed")["detail"].endswith(f"loop (pid {winner.pid}) has died")
    loop(world, "--interval", 600)
    ticks(world)
    assert slot(world, "last_wake_at") == woken_at
    assert sum("tick:" in line for line in monitor.lines()) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_it_and_clears_the_slot(world, number):
    process = loop(world)
    process.send_signal(number)
    assert (process.wait(), process.stderr.read(), slot(world, "pid")) == (0, "", None)


def test_a_displaced_loop_leaves_its_successors_slot_alone(world):
    frozen = loop(world)
    ticks(world, 1)
    frozen.send_signal(signal.SIGSTOP)
    change(world, f"last_tick_at = '{LONG_AGO}'")
    successor = loop(world)
    frozen.send_signal(signal.SIGCONT)
    assert (frozen.wait(), slot(world, "pid")) == (0, successor.pid)
    world.ok("fleet", "delete", 1)
    assert (successor.wait(), world.sql("SELECT * FROM side_monitor_runtime")) == (0, [])


def test_a_start_line_that_cannot_be_written_gives_the_slot_back(world):
    reader, writer = os.pipe()
    os.close(reader)
    assert world.start("monitor", 1, stdout=writer).wait() == 1
    os.close(writer)
    assert slot(world, "pid") is None


def full_pipe(world):
    """A descriptor that no more can be written to."""
    reader, writer = os.pipe()
    for descriptor in (reader, writer):
        world.closing.callback(os.close, descriptor)
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while True:
            os.write(writer, b"x" * 4096)
    os.set_blocking(writer, True)
    return writer


def test_a_signal_stops_a_loop_whose_output_is_full(world):
    process = world.start("monitor", 1, stdout=full_pipe(world))
    until(lambda: world.sql("SELECT pid FROM side_monitor_runtime"))
    process.terminate()
    assert (process.wait(), slot(world, "pid")) == (0, None)


@pytest.mark.parametrize(
    ("command", "code"), [("monitor 1 --supervise", 0), ("fleet status 1 --json", -signal.SIGTERM)]
)
def test_a_signal_during_a_call_to_tmux(world, command, code):
    (slow := world.root / "slow").mkdir()
    (slow / "tmux").write_text("#!/bin/sh\nkill $PPID; exec sleep 60\n")
    (slow / "tmux").chmod(0o755)
    done = world.run(*command.split(), env={"PATH": f"{slow}:{world.env['PATH']}"})
    assert (done.returncode, done.stderr) == (code, "")
    assert not world.sql("SELECT pid FROM side_monitor_runtime WHERE pid")


@pytest.mark.parametrize(
    ("arguments", "env", "code", "text"),
    [
        ("9", {"TMUX": None}, 1, "fleet 9 not found"),
        ("1", {"TMUX": None}, 1, "no supported multiplexer"),
        ("1", {"CAFLEET_MONITOR_WAKE_INTERVAL": "x"}, 1, "non-negative integer (got 'x')"),
        ("--tick 0 1", {}, 2, "--tick"),
        ("1 --json", {}, 2, "--json"),
    ],
)
def test_the_loops_errors(world, arguments, env, code, text):
    done = world.run("monitor", *arguments.split(), env=env)
    assert (done.returncode, text in done.stderr) == (code, True), done.stderr


def test_a_fleet_founded_with_a_monitor_takes_no_member_without_one(world):
    found = ("fleet", "create", "--name", "b", "--coding-agent", "claude", "--monitor-file", "-")
    said = world.ok(*found, "--monitor-model", "haiku", input="Watch {fleet_id}, {member_id}.")
    assert said == "2 director=2 monitor=3\n"
    shown = world.json("member", "show", 3)
    assert (shown["name"], shown["kind"]) == ("monitor", "monitor")
    argv = Member(world, 3, shown["placement"]["mux_pane_id"]).started()["argv"]
    assert argv[-4:] == ["--model", "haiku", "--", "Watch 2, 3."]

    create = ("member", "create", "--fleet-id", 2, "--name", "n", "--description", "d", "Go on.")
    second = world.run(*create, "--role", "monitor").stderr
    assert second == "Error: fleet 2 already has an active monitor member (member 3)\n"
    with pytest.raises(sqlite3.IntegrityError):
        world.sql("INSERT INTO side_monitors VALUES (9, 2, 1, 0, 0)")
    world.ok("member", "delete", 3)
    assert "no active monitor member; spawn one with --role" in world.run(*create).stderr
    rivals = [world.start(*create, "--role", "monitor") for _ in range(4)]
    assert sorted(rival.wait() for rival in rivals) == [0, 1, 1, 1]
    world.ok(*create)
    assert world.inbox(2) == []


def test_a_monitor_that_cannot_start_takes_its_fleet_with_it(world):
    found = ("fleet", "create", "--name", "b", "--coding-agent", "claude", "--monitor-file")
    assert "--monitor-file nowhere: file does not exist" in world.run(*found, "nowhere").stderr
    assert world.run(*found, "-", input="{oops}").returncode == 2
    assert ([f["fleet_id"] for f in world.json("fleet", "list")], world.panes()) == ([1], ["%0"])


def test_scan_is_fleet_capture(world, monitor):
    entries = world.json("monitor", "scan", 1, "--lines", 120)
    assert [(entry["kind"], entry["lines"]) for entry in entries] == [
        ("director", 120),
        ("monitor", 120),
    ]
    assert "stand-in" in entries[1]["content"]


def test_ping(world, alice):
    said = world.ok("member", "ping", 2)
    assert said == "Pinged member alice (%1) — poll keystroke dispatched.\n"
    resume = "then resume your work if something was still running."
    assert alice.lines() == [f"cafleet message poll 2 — {resume}"]
    assert world.json("member", "ping", 1) == {"member_id": 1, "pane_id": "%0", "skipped": False}
    alice.behave(dialog="permission")
    refused = world.run("member", "ping", 2)
    assert refused.stderr.startswith("Error: send failed: tmux send-keys did not deliver")
    assert (refused.returncode, alice.log("answer")) == (1, [])
    world.sql("UPDATE member_placements SET mux_pane_id = NULL WHERE member_id = 2")
    assert "(pending placement) — ping skipped" in world.ok("member", "ping", 2)


def test_broadcast(world):
    broadcast = ("message", "broadcast", "--from-member-id")
    assert world.ok(*broadcast, 1, "nobody") == "broadcast id=- recipients=0 delivered=0\n"
    team = [world.spawn() for _ in range(3)]
    world.create("--role", "monitor", "--supervise", prompt=None)
    team[2].types("a draft")
    assert world.ok(*broadcast, 1, "all") == "broadcast id=1 recipients=3 delivered=2\n"
    assert [member.bodies() for member in team] == [["all"], ["all"], []]
    (record,) = world.json(*broadcast, 2, "from two")
    assert (record["message"]["message_id"], record["recipients"]) == (4, 3)
    assert world.inbox() == ["from two"]
