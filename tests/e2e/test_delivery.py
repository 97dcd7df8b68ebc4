"""Look, paste, prove, submit: on a real tmux, with puppets that log every byte."""

import json
import os
import re
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.world import Member, until


def held(result):
    """The reason, from a send that was held."""
    assert not result["notification_sent"]
    pattern = r"Message \d+ is held: (.*); it will be delivered, do not resend\."
    return re.fullmatch(pattern, result["remark"])[1]


def test_one_bracketed_line_and_one_enter(world, agent):
    member = world.spawn("--coding-agent", agent)
    result = world.send(member, "one\ntwo\r\nthree\tend\x1b[201~\r\x03\n")
    assert (result["notification_sent"], result["remark"]) == (True, "")
    prefix = f"[cafleet msg 1 from 1 {result['message']['created_at']}]"
    assert member.input() == f"\x1b[200~{prefix} one⏎two⏎three␉end\\x1b[201~⏎\\x03 \x1b[201~\r"
    assert world.inbox(member.id) == ["one\ntwo\r\nthree\tend\x1b[201~\r\x03\n"]
    assert world.tmux("list-buffers") == ""


def test_text_that_tmux_or_a_shell_would_act_on_arrives_exactly(world, alice):
    texts = ["x;", ";", "x\\;", "--help", "Enter", "C-c", "#{pane_id}", "`a` 'b' \"c\" $(d)"]
    for text in texts:
        assert world.send(alice, text)["notification_sent"]
    assert alice.bodies() == texts


@pytest.mark.parametrize(
    ("agent", "text"),
    [("claude", "see @README.md"), ("codex", "use $skill"), ("claude", "x" * 800)],
)
def test_syntax_and_long_bodies_go_by_pointer(world, agent, text):
    member = world.spawn("--coding-agent", agent)
    assert world.send(member, text)["notification_sent"]
    assert member.bodies() == [f"Run cafleet message receive {member.id} to read it."]


def test_the_director_and_a_sender_itself_are_never_typed_into(world, alice):
    for result in (world.send(1, "up", sender=alice.id), world.send(alice, "me", sender=alice.id)):
        assert (result["notification_sent"], result["remark"]) == (False, "")
    assert alice.input() == Member(world, 1, "%0").input() == ""


def test_a_working_agent_gets_no_escape(world, alice):
    alice.behave(working=True)
    for number in range(4):
        assert world.send(alice, f"task {number}")["notification_sent"]
    assert not re.search("\x1b(?!\\[20[01]~)|\x03", alice.input())
    assert (alice.status()["state"], alice.status()["unacked"]) == ("working", 4)


def test_a_dialog_holds_mail_until_it_closes(world, alice):
    alice.behave(dialog="permission")
    assert "permission dialog" in held(world.send(alice, "hello"))
    status = alice.status()
    assert (status["state"], status["held"], alice.input()) == ("blocked", status["detail"], "")
    alice.behave()
    assert until(alice.bodies) == ["hello"]
    until(lambda: alice.status()["held"] is None)

    def triggers():
        events = world.json("member", "events", alice.id)
        return [event["trigger"] for event in events if event["machine"] == "delivery"]

    until(lambda: triggers() == ["held", "delivered"])


def test_a_members_life_is_stored_with_nobody_looking(world, alice):
    life = ["idle"]
    for state, quirks in [
        ("working", {"working": True}),
        ("blocked", {"dialog": "permission"}),
        ("failed", {"print": ["API Error: 400"]}),
    ]:
        until(lambda: alice.life() == life)
        alice.behave(**quirks)
        life.append(state)
    until(lambda: alice.life() == life)
    alice.behave(exit=True)
    until(lambda: alice.life() == [*life, "exited"])
    world.ok("member", "restart", alice.id)
    until(lambda: alice.life()[-1] == "idle")


def test_a_dialog_that_opens_after_the_paste_gets_no_enter(world, alice):
    alice.behave(dialog_after_paste=True)
    assert "dialog" in held(world.send(alice, "hello"))
    assert "\r" not in alice.input()
    alice.behave()
    assert until(alice.bodies) == ["hello"]
    assert alice.input().count("hello") == 1


def test_a_draft_holds_mail_until_it_is_sent(world, alice):
    alice.types("refactor the")
    assert "draft" in held(world.send(alice, "hello"))
    assert alice.input() == "refactor the"
    alice.keys("Enter")
    until(lambda: len(alice.lines()) == 2)
    assert (alice.lines()[0], alice.bodies()[1]) == ("refactor the", "hello")


def test_a_suggestion_is_no_draft(world, alice):
    alice.behave(suggestion="2")
    assert world.send(alice, "hello")["notification_sent"]
    alice.behave(suggestion="38;2;9;9;9")
    assert "draft" in held(world.send(alice, "again"))
    assert alice.bodies() == ["hello"]


def test_copy_mode_holds_mail_and_is_left_alone(world, alice):
    world.tmux("copy-mode", "-t", alice.pane)
    assert "copy mode" in held(world.send(alice, "hello"))
    assert world.tmux("display", "-p", "-t", alice.pane, "#{pane_in_mode}") == "1"
    assert alice.input() == ""
    world.tmux("copy-mode", "-q", "-t", alice.pane)
    assert until(alice.bodies) == ["hello"]


def test_a_start_up_screen_holds_mail(world):
    (world.root / "puppets/all.quirks").write_text(json.dumps({"blank": True}))
    member = world.create()
    assert "starting" in held(world.send(member, "hello"))
    member.behave()
    assert until(member.bodies) == ["hello"]


def test_a_suspended_agent_gets_its_mail_when_it_continues(world, alice):
    # tmux continues a pane's own process at once, so this one is a wrapper's child.
    script = (world.bin / "codex").read_text().replace("exec ", "")
    (world.bin / "codex").write_text(script)
    member = world.spawn("--coding-agent", "codex")
    os.kill(member.started()["pid"], signal.SIGSTOP)
    assert "suspended" in held(world.send(member, "hello"))
    os.kill(member.started()["pid"], signal.SIGCONT)
    assert until(member.bodies) == ["hello"]


@pytest.mark.parametrize("quirk", [{"deaf_for": 0.15}, {"drop_enters": 1}])
def test_a_swallowed_enter_is_pressed_again(world, alice, quirk):
    alice.behave(**quirk)
    assert world.send(alice, "hello")["notification_sent"]
    assert (alice.bodies(), alice.input().count("hello")) == (["hello"], 1)


def test_a_stranded_line_is_reported_and_never_joined(world, alice):
    alice.behave(drop_enters=10**6)
    assert "unconfirmed" in held(world.send(alice, "first"))
    held(world.send(alice, "second"))
    assert world.inbox(alice.id) == ["first", "second"]
    assert "second" not in alice.input()
    alice.behave()
    until(lambda: alice.bodies() == ["first", "second"])


def test_a_backlog_shares_one_wake(world, alice):
    alice.behave(dialog="permission")
    for number in range(7):
        world.send(alice, f"task {number}")
    alice.behave()
    assert until(alice.bodies) == [f"Run cafleet message receive {alice.id} to read 7 messages."]
    until(lambda: not world.sql("SELECT 1 FROM messages WHERE notified_at IS NULL"))


def test_an_unrecognised_screen_gets_mail_but_keeps_its_draft(world, alice):
    alice.behave(restyled=True)
    assert alice.status()["state"] == "unknown"
    long = "words " * 40 + "end"
    for text in ("hello", long, "hello"):
        assert world.send(alice, text)["notification_sent"]
    assert alice.bodies() == ["hello", long, "hello"]
    alice.types("my draft")
    assert "draft" in held(world.send(alice, "later"))


def test_an_unfamiliar_dialog_gets_no_enter(world, alice):
    alice.behave(dialog="unfamiliar")
    assert "did not echo" in held(world.send(alice, "hello"))
    assert ("hello" in alice.input(), alice.log("answer")) == (True, [])
    alice.behave()
    assert until(alice.bodies) == ["hello"]


def test_concurrent_sends_do_not_cross(world):
    team = [world.spawn(name=f"m{number}") for number in range(4)]
    jobs = [(member, f"token-{member.id}-{number}") for number in range(4) for member in team]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda job: world.send(*job), jobs))
    for member in team:
        until(lambda member=member: len(member.lines()) == 4)
        assert sorted(member.bodies()) == [text for to, text in jobs if to is member]
    assert world.tmux("list-buffers") == ""


def test_a_sender_that_cannot_reach_tmux_still_gets_through(world, alice):
    denied = world.root / "sandbox"
    denied.mkdir()
    (denied / "tmux").write_text("#!/bin/sh\necho '(Operation not permitted)' >&2; exit 1\n")
    (denied / "tmux").chmod(0o755)
    sandbox = {"PATH": f"{denied}:/bin"}
    assert world.send(alice, "hello", env=sandbox)["notification_sent"]
    assert {row["state"] for row in world.json("fleet", "status", 1, env=sandbox)} == {"unknown"}


def test_without_an_actor_the_sender_delivers_and_starts_one(world, alice):
    alice.kill_actor()
    assert world.send(alice, "one")["notification_sent"]
    until(alice.actor)
    alice.kill_actor()
    alice.behave(dialog="permission")
    held(world.send(alice, "two"))
    alice.behave()
    until(lambda: alice.bodies() == ["one", "two"])


@pytest.mark.parametrize("afterwards", ["exec sh", "bash -i", "cat"])
def test_what_follows_the_agent_in_its_pane_is_left_alone(world, afterwards):
    script = (world.bin / "codex").read_text().replace("exec ", "") + afterwards
    (world.bin / "codex").write_text(script)
    member = world.spawn("--coding-agent", "codex")
    member.behave(exit=True)
    member.reaches("exited")
    until(lambda: not member.actor())
    assert member.life()[-1] == "exited"
    result = world.send(member, "$(touch marker)")
    assert "was not notified" in result["remark"]
    assert "left open" in world.json("member", "delete", member.id)["pane_status"]
    assert "cafleet msg" not in member.screen()
    assert not (world.project / "marker").exists()


def test_a_pane_id_reused_after_a_restart_is_a_bystander(world, alice):
    world.kill_tmux()
    assert alice.status()["state"] == "gone"
    world.start_tmux()
    assert world.tmux("split-window", "-P", "-F", "#{pane_id}", "claude", "") == alice.pane
    until(lambda: len(alice.log("start")) == 2)
    assert alice.status()["state"] == "gone"
    assert "was not notified" in world.send(alice, "hello")["remark"]
    world.ok("member", "delete", alice.id)
    assert alice.pane in world.panes()
    assert alice.input() == ""


@pytest.mark.parametrize("is_agent", [True, False])
def test_another_tools_placement_is_adopted_only_with_its_agent_there(world, is_agent):
    (world.root / "claude").symlink_to(Path(__file__).parents[1] / "support/puppet.py")
    program = [sys.executable, world.root / "claude", "claude"]
    pane = world.tmux("split-window", "-P", "-F", "#{pane_id}", *(program if is_agent else ["sh"]))
    world.sql("INSERT INTO members VALUES (2, 1, 'old', '', 'active', '', NULL)")
    world.sql(
        "INSERT INTO member_placements VALUES (2, 'main', '@0', ?, 'tmux', 'claude', '')", pane
    )
    member = Member(world, 2, pane)
    member.reaches("idle" if is_agent else "gone")
    assert world.send(member, "hello")["notification_sent"] is is_agent
    world.ok("member", "delete", 2)
    assert (pane in world.panes()) is not is_agent
