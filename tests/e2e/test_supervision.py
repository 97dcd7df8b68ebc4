"""`monitor --supervise` on real panes."""

import json
import os
import signal
import subprocess

from tests.support.loops import slot, ticks
from tests.support.world import Member, until

FAST = {"CAFLEET_MONITOR_TICK": 1}


def supervise(world, **env):
    monitor = world.create(
        "--role", "monitor", "--supervise", name="monitor", prompt=None, env=FAST | env
    )
    until(lambda: "monitor loop started" in monitor.screen())
    return monitor


def pings(member):
    return sum(line.startswith("cafleet message poll") for line in member.lines())


def test_a_dialog_and_an_exit_are_reported_once_across_a_restart(world, alice):
    bob, monitor = world.spawn(name="bob"), supervise(world)
    alice.behave(dialog="trust")
    bob.behave(exit=True)
    until(lambda: len(world.inbox()) == 2)
    dialog, ended = sorted(world.inbox())
    assert dialog.startswith("Member 2 (alice) is blocked: a trust dialog is open")
    assert dialog.endswith("cafleet member capture 2")
    assert ended.startswith("Member 3 (bob) has exited")
    until(lambda: "2 to attend to" in monitor.screen())
    assert monitor.screen().index("alice") < monitor.screen().index("Director")
    world.ok("member", "delete", monitor.id)
    supervise(world)
    ticks(world)
    assert (len(world.inbox()), alice.input()) == (2, "")


def test_on_it_is_no_report(world, alice):
    supervise(world)
    world.send(alice, "the task")
    world.ok("message", "receive", alice.id)
    world.send(1, "on it", sender=alice.id)
    until(lambda: "has not reported complete or blocked since message 1" in world.inbox()[-1])
    ticks(world, 3)
    assert (pings(alice), len(world.inbox())) == (1, 2)


def test_a_long_turn_with_mail_waiting_is_left_in_peace(world, alice):
    supervise(world)
    alice.behave(working=True)
    for number in range(4):
        world.send(alice, f"note {number}")
    ticks(world, 3)
    assert (alice.status()["state"], alice.status()["unacked"]) == ("working", 4)
    assert (pings(alice), world.inbox()) == (0, [])


def test_a_usage_limit_gets_one_alert_and_one_wake_after_its_reset(world, alice):
    supervise(world)
    banner = "You've hit your usage limit. Try again in 3 seconds."
    alice.behave(print=[banner])
    (alert,) = until(world.inbox)
    assert f"has failed: {banner}" in alert
    assert alice.input() == ""
    until(lambda: pings(alice))
    ticks(world, 3)  # the banner is now old output
    assert (alice.status()["state"], pings(alice), len(world.inbox())) == ("idle", 1, 1)


def test_held_mail_and_stalled_work_are_reported(world, alice):
    bob = world.spawn(name="bob")
    supervise(world, CAFLEET_MONITOR_HELD_SECONDS=1, CAFLEET_MONITOR_STALL_SECONDS=2)
    alice.types("a draft")
    world.send(alice, "held")
    bob.behave(working=True)
    until(lambda: len(world.inbox()) == 2)
    held, stalled = sorted(world.inbox())
    assert "a draft is in the composer" in held
    assert "no progress" in stalled


def test_an_idle_director_is_pinged_and_a_stuck_one_calls_a_person(world, alice):
    director, events = Member(world, 1, "%0"), world.root / "events"
    supervise(world, CAFLEET_NOTIFY_COMMAND=f"cat >> {events}")
    world.tmux("new-window")  # a bell is flagged only on a window that is not showing
    world.send(1, "complete", sender=alice.id)
    until(lambda: pings(director))
    world.ok("message", "receive", 1)
    director.behave(dialog="permission")
    until(lambda: events.exists() and "blocked" in events.read_text())
    ticks(world)
    told = [json.loads(row) for row in events.read_text().splitlines()]
    assert [(e["fleet_id"], e["pane_id"]) for e in told if e["state"] == "blocked"] == [(1, "%0")]
    assert world.tmux("display", "-p", "-t", "%0", "#{window_bell_flag}") == "1"
    assert (pings(director), director.log("answer")) == (1, [])


def test_a_dead_actor_is_restarted_and_a_deletion_is_no_news(world, alice):
    supervise(world)
    alice.kill_actor()
    until(alice.actor)
    world.ok("member", "delete", alice.id)
    ticks(world)
    assert world.inbox() == []


def test_the_built_in_monitor_needs_no_agent_and_its_death_is_told_once(world):
    (world.bin / "codex").unlink()
    made = world.found("--monitor", agent="codex")
    monitor = Member(world, 3, made["monitor"]["placement"]["mux_pane_id"], fleet=2)
    until(lambda: monitor.actor() and "all is well" in monitor.screen())
    assert world.send(monitor, "hello", sender=2)["remark"] == ""
    os.kill(slot(world, "pid"), signal.SIGKILL)
    monitor.reaches("exited")
    assert "The monitor has exited" in world.ok("message", "receive", 2, "--timeout", 30)
    assert world.json("message", "wait", 2, "--timeout", 1)["messages"] == []


def test_the_death_of_a_loop_with_no_member_reaches_a_waiting_director(world):
    process = world.start("monitor", 1, "--supervise")
    process.stdout.readline()
    process.kill()
    assert f"its loop (pid {process.pid}) died" in world.ok("message", "wait", 1, "--timeout", 30)
    assert "has died" in world.ok("fleet", "status", 1)
    assert len(world.inbox()) == 1


def test_watch_follows_the_fleet(world, alice):
    watcher = world.start("fleet", "status", 1, "--watch", "--json", stderr=subprocess.STDOUT)
    assert [row["member_id"] for row in json.loads(watcher.stdout.readline())] == [1, 2]
    alice.behave(dialog="permission")
    assert [row["member_id"] for row in json.loads(watcher.stdout.readline())] == [2, 1]
    world.ok("fleet", "delete", 1)
    assert watcher.wait() == 0
