"""The real Claude Code, Codex and opencode, on a scripted model."""

import json
import os

import pytest

from cafleet.text import one_line
from tests.support.real import ScriptedModel, write
from tests.support.world import until

pytestmark = pytest.mark.agents


def reply(member, text):
    return f"cafleet message send --from-member-id {member.id} --to-member-id 1 {text}"


def test_round_trip(bare, model, real, agent):
    # With a redirection no rule of Codex's matches, so the command runs inside its sandbox.
    command = reply(real, "'complete: pong'") + (" 2>&1" if agent == "codex" else "")
    cue = model.cue(run=command)
    assert bare.send(real, f"ping {cue}")["notification_sent"]
    assert until(bare.inbox, 60) == ["complete: pong"]
    real.reaches("idle")
    assert model.heard(f"ping {cue}") == 1

    if agent == "codex":
        assert "not permitted" in model.result_of(real, run="tmux list-panes 2>&1")


def test_a_member_sends_where_the_database_shares_its_folder(bare, model, agent):
    (bare.database.parent / "unrelated").touch()
    member = bare.spawn("--coding-agent", agent)
    model.heard("Stand by")
    said = model.result_of(member, run=reply(member, "pong"))
    model.result_of(member, run=f"echo changed > {bare.database.parent}/unrelated")
    assert (bare.inbox(), (bare.database.parent / "unrelated").read_text()) == (["pong"], ""), said


@pytest.mark.parametrize("agent", ["codex"])
def test_a_program_that_is_only_named_cafleet_stays_in_the_sandbox(bare, model, real):
    planted = bare.project / "cafleet"
    planted.write_text(f"#!/bin/sh\necho ran; touch {bare.home}/escaped\n")
    planted.chmod(0o755)
    for name in ("./cafleet", planted):
        assert "ran" in model.result_of(real, run=f"{name} whoami")
    assert not (bare.home / "escaped").exists()


def test_a_prompt_that_starts_like_a_flag_or_a_command_arrives_as_text(bare, model, agent):
    prompt = "--help !touch pwned, member {member_id}"
    member = bare.create("--coding-agent", agent, prompt=prompt, name="-n")
    assert model.heard(prompt.format(member_id=member.id)) == 1


def test_a_long_prompt_arrives_through_a_file_that_the_agent_may_read(bare, model, agent):
    prompt = "Member {member_id}.\n" + "A line of the task.\n" * 10_000 + "THE-LAST-LINE"
    member = bare.create("--coding-agent", agent, prompt=prompt)
    model.heard("Your instructions are in the file")
    member.reaches("idle")
    (path,) = bare.home.glob(".local/state/cafleet/**/prompt.md")
    assert path.read_text() == prompt.format(member_id=member.id)
    actions = {
        "claude": {"tool": ["Read", {"file_path": str(path), "offset": 10_000, "limit": 9}]},
        "codex": {"run": f"tail -n 1 {path}"},
        "opencode": {"tool": ["read", {"filePath": str(path), "offset": 10_000}]},
    }
    assert "THE-LAST-LINE" in model.result_of(member, **actions[agent])


def test_a_message_during_a_streaming_answer_aborts_nothing(bare, model, real):
    bare.send(real, model.cue(stream=3))
    until(lambda: "step1" in real.screen())
    assert bare.send(real, "sent meanwhile")["notification_sent"]
    assert model.heard("sent meanwhile") == 1
    assert model.heard("finished-streaming") == 1


def test_a_message_during_a_tool_call_aborts_nothing(bare, model, real):
    os.mkfifo(gate := bare.project / "gate")
    bare.send(real, model.cue(run="cat gate"))
    with gate.open("w") as tool:  # which opens once the command runs
        assert bare.send(real, "sent meanwhile")["notification_sent"]
        tool.write("the tool ran to its end")
    assert model.heard("sent meanwhile") == 1
    assert model.heard("the tool ran to its end") == 1


def test_a_draft_survives(bare, model, real):
    real.types("half a thought")
    assert "draft" in bare.send(real, "sent meanwhile")["remark"]
    assert "draft" in bare.run("member", "prompt", real.id, "over it").stderr
    real.keys("Enter")
    assert (model.heard("sent meanwhile"), model.heard("half a thought")) == (1, 1)
    texts = [text.strip() for request in model.requests() for text in request["texts"]]
    assert "half a thought" in texts


@pytest.mark.parametrize("busy", [{"stream": 100}, {"hang": 100}])
def test_prompt_interrupts(bare, model, real, busy):
    cue = model.cue(**busy)
    bare.send(real, cue)
    model.heard(cue)
    real.reaches("working")
    bare.ok("member", "prompt", real.id, "stop and listen")
    assert model.heard("stop and listen") == 1
    assert "stop and listen" in [t.strip() for r in model.requests() for t in r["texts"]]


def test_exec_runs_its_command_once(bare, real):
    bare.ok("member", "exec", real.id, "echo ran >> runs.txt")
    until(lambda: (bare.project / "runs.txt").exists())
    real.reaches("idle")
    assert bare.send(real, "and mail still goes in")["notification_sent"]
    assert (bare.project / "runs.txt").read_text() == "ran\n"


AWKWARD = [
    *("ends with;", "ends with \\", "ends with \\ ", "-n starts", "# a heading", "? what now"),
    *("/help", " /help", "/nosuch thing", "/tmp/x is a path", "please see /hel", "& thing"),
    *("! touch ran", " ! touch ran", "exit", "/home/user/proj/README.md", "nice :smi"),
    *("see @README.md now", "see @README.md", "see @READ", "see @READ ", "ask @zzqq"),
    *("use $cafleet now", "use $cafleet", "use $cafleet ", "print $NOSUCH"),
    *("a\tb", "one\ntwo", "1\n2\n3\n4\n5", "one\rtwo", "日本語 🎉 é 👨‍👩‍👧"),
    *("red \x1b[31mtext", "one\x03two", "one\x1b[201~\rtwo", "many words " * 50, "x" * 5000),
]


def test_every_awkward_text_arrives_as_text(bare, model, real):
    for text in AWKWARD:
        result = bare.send(real, text)
        assert result["notification_sent"], (text, result["remark"], real.screen())
        prefix = "[cafleet msg {message_id} from 1 {created_at}] ".format(**result["message"])
        assert model.heard(prefix) == 1
        said = [t for r in model.requests() for t in r["texts"] if prefix in t][-1]
        pointer = f"Run cafleet message receive {real.id}"
        assert prefix + one_line(text.rstrip()) in said or prefix + pointer in said, said
    everything = model.requests()[-1]["history"]
    assert "ATTACHED-FILE-CONTENT" not in everything
    assert "<skill>" not in everything
    assert not (bare.project / "ran").exists()


def test_receive_stops_short_of_what_the_tool_cuts_off(bare, model, real):
    bodies = [f"start{n} " + "filler words " * 220 + f"end{n}" for n in range(20)]
    for body in bodies:
        bare.sql(
            "INSERT INTO messages VALUES (NULL, 1, ?, '', 'input_required', '', ?, '')",
            *(real.id, body),
        )
    shown = model.result_of(real, run=f"cafleet message receive {real.id}")
    acked = [text for (text,) in bare.sql("SELECT text FROM messages WHERE status_state < 'i'")]
    assert 2 <= len(acked) < 20
    assert all(body in shown for body in acked)
    assert "more unread" in shown


def test_the_skills_forms_pass_the_allow_rules(bare, model, real):
    body = """It's `quoted` and "doubled", with $(no) $HOME."""
    model.result_of(real, run=reply(real, f"--file - <<'EOF'\n{body}\nEOF"))
    (bare.project / "reply.md").write_text(body)
    model.result_of(real, run=reply(real, "--file reply.md"))
    assert bare.inbox() == [body + "\n", body]
    assert f"YOUR MEMBER ID: {real.id}" in model.result_of(real, run="cafleet whoami")


def test_a_custom_status_line_changes_nothing(bare):
    """A member runs no such command, so this is a Director."""
    model = ScriptedModel(bare)
    status_line = {"type": "command", "command": "echo '──────────── my own line'"}
    write(bare.home / ".claude/settings.json", json.dumps({"statusLine": status_line}))
    bare.outside_tmux()
    bare.up()
    member = bare.member(1)
    until(lambda: "my own line" in member.screen())
    assert member.reaches("idle")["detail"] == "at its prompt"
    bare.env["TMUX"] = f"{bare.socket},1,0"
    bare.send(member, "for the Director", sender=2)
    assert model.heard("message poll 1") == 1
