"""`member prompt` and `member exec`: Escape only where it is wanted."""

import re

import pytest


def escapes(member):
    return len(re.findall("\x1b(?!\\[20[01]~)", member.input()))


def test_each_agent_gets_its_own_sequence_and_only_at_work(world, agent):
    member = world.spawn("--coding-agent", agent)
    world.ok("member", "prompt", member.id, "when idle")
    assert escapes(member) == 0
    member.behave(working=True)
    world.ok("member", "prompt", member.id, "日本語")
    assert escapes(member) == (2 if agent == "opencode" else 1)
    assert member.lines() == ["when idle", "日本語"]


def test_a_permission_dialog_is_dismissed_and_never_answered(world, alice):
    alice.behave(dialog="permission")
    world.ok("member", "exec", alice.id, "ls -l")
    assert (escapes(alice), alice.log("answer"), alice.lines()) == (1, [], ["! ls -l"])


@pytest.mark.parametrize("obstacle", ["draft", "trust"])
def test_a_draft_or_a_trust_dialog_is_refused(world, alice, obstacle):
    alice.types("mine") if obstacle == "draft" else alice.behave(dialog="trust")
    before = alice.input()
    done = world.run("member", "prompt", alice.id, "over it")
    assert (done.returncode, alice.input()) == (1, before)
    assert re.match(f"Error: prompt was not dispatched to member 2: .*{obstacle}", done.stderr)
