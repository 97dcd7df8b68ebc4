"""Teams of the real agents."""

import pytest

from tests.support.real import ScriptedModel
from tests.support.world import until


@pytest.mark.agents
def test_real_agents_resume_their_conversations_and_commit_in_their_worktrees(bare):
    model, names = ScriptedModel(bare), ("claude", "codex", "opencode")
    bare.outside_tmux()
    member = (
        "[[member]]\nname = '{0}'\ncoding_agent = '{0}'\nworktree = true\nallow = ['touch *']\n"
    )
    (bare.project / "cafleet.toml").write_text("".join(map(member.format, names)))
    ids = [member["member_id"] for member in bare.up("--yes")["members"]]
    hook = bare.project / ".git/hooks/post-commit"
    hook.write_text(f"#!/bin/sh\ntouch {bare.root}/hooked\n")
    hook.chmod(0o755)
    for name, member in zip(names, map(bare.member, ids), strict=True):
        model.heard(f"Your part: {name}")
        member.reaches("idle")
        for command in (f"touch by-{name}", "git add -A", f"git commit -m 'By {name}'"):
            said = model.result_of(member, run=command)
        assert member.status()["worktree"]["ahead"] == 1, said
        for command in ("git config core.pager evil", "git branch -f other HEAD"):
            model.result_of(member, run=command)
    assert "evil" not in (bare.project / ".git/config").read_text()
    assert ("other" in bare.git("branch"), (bare.root / "hooked").exists()) == (False, False)
    bare.sql("UPDATE messages SET status_state = 'completed'")

    bare.kill_tmux()
    for name, member_id in zip(names, ids, strict=True):
        bare.send(member_id, f"meanwhile for {name}")
    assert bare.run("up", "--detach").stderr.count("Resumed") == 4
    for name in names:
        assert model.heard(f"meanwhile for {name}") == 1
        latest = [r for r in model.requests() if f"meanwhile for {name}" in r["history"]][-1]
        assert f"touch by-{name}" in latest["history"]
        until(lambda: "You were restarted" in bare.member(ids[names.index(name)]).screen())  # noqa: B023
    assert "not permitted" in model.result_of(bare.member(ids[1]), run="tmux ls 2>&1")
    assert len(bare.json("down", 1)["kept_worktrees"]) == 3
