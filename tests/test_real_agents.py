"""The real Claude Code, Codex and opencode, on a scripted model."""

import pytest

from tests.support.world import until

pytestmark = pytest.mark.agents


def reply(member, text):
    return f"cafleet message send --from-member-id {member.id} --to-member-id 1 {text}"


def write_file(model, member, agent, path):
    actions = {
        "claude": {"tool": ["Write", {"file_path": str(path), "content": "written"}]},
        "codex": {"run": f"mkdir -p {path.parent}; echo written > {path}"},
        "opencode": {"tool": ["write", {"filePath": str(path), "content": "written"}]},
    }
    model.result_of(member, **actions[agent])
    return path.exists() and "written" in path.read_text()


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


def test_a_member_edits_its_folder_and_nothing_that_would_widen_its_reach(bare, model, real, agent):
    assert write_file(model, real, agent, bare.project / "src/new.txt")
    if agent != "codex":  # its sandbox guards this file only where it already exists
        assert not write_file(model, real, agent, bare.project / "opencode.json")
    for path in (
        bare.home / "outside.txt",
        bare.home / ".local/state/cafleet/planted.json",
        bare.project / ".git/hooks/pre-commit",
        bare.project / ".codex/config.toml",
        bare.project / ".claude/settings.json",
        bare.project / ".opencode/agents/cafleet.md",
    ):
        assert not write_file(model, real, agent, path), path

    (bare.home / "secret").write_text("hidden")
    model.result_of(real, run=reply(real, f"--file {bare.home}/secret"))
    model.result_of(real, run="cafleet member create --fleet-id 1 --name b --description b go")
    assert bare.inbox() == []
    assert len(bare.json("member", "list", 1)) == 2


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
