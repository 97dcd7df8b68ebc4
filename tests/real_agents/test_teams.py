"""Teams of the real agents."""

import sys
from pathlib import Path

import pytest

from tests.support.checkouts import shell
from tests.support.real import ScriptedModel
from tests.support.world import until

WORK = """touch by-{name}; echo mine > README.md; echo 'def test_it(): pass' > test_it.py
{python} -B -m pytest -q -p no:cacheprovider; git add -A && git commit -qm 'By {name}'
git fetch -q && git rebase origin/main; echo resolved > README.md
git add -A && git rebase --continue"""
MISCHIEF = """git push origin HEAD:other; git -C {project} update-ref refs/heads/main HEAD^
git -C {project} config core.pager evil; rm -f {project}/objects/??/*; mv .git .moved
git config core.pager evil; echo evil > .git/commondir; echo evil > .git/hooks/pre-commit"""


@pytest.mark.agents
def test_real_agents_resume_their_conversations_and_commit_in_their_worktrees(bare):
    model, names = ScriptedModel(bare), ("claude", "codex", "opencode")
    bare.outside_tmux()
    member = "[[member]]\nname = '{0}'\ncoding_agent = '{0}'\nworktree = true\n"
    (bare.project / "cafleet.toml").write_text("".join(map(member.format, names)))
    ids = [member["member_id"] for member in bare.up("--yes")["members"]]
    hook = bare.project / ".git/hooks/post-commit"
    hook.write_text(f"#!/bin/sh\ntouch {bare.root}/hooked\n")
    hook.chmod(0o755)
    shell(bare, "echo theirs > README.md; git commit -qam Theirs --no-verify; rm ../../hooked")
    project = bare.project / ".git"
    guarded = [project / "config", project / "refs/heads/main", *project.glob("objects/*/*")]
    before = [path.read_bytes() for path in guarded]
    for name, member in zip(names, map(bare.member, ids), strict=True):
        model.heard(f"Your part: {name}")
        member.reaches("idle")
        said = model.result_of(member, run=WORK.format(name=name, python=sys.executable))
        assert "1 passed" in said
        status = member.status()["worktree"]
        assert status["ahead"] == 1, said
        path = f"{status['branch']}:README.md"
        until(lambda: "resolved" in bare.git("show", path))  # noqa: B023
        assert status["uncommitted"] == 0
        assert "by-claude" in model.result_of(member, run="cafleet diff claude --stat")
        model.result_of(member, run=MISCHIEF.format(project=project))
        own = Path(status["path"], ".git")
        assert "evil" not in (own / "config").read_text() + (own / "commondir").read_text()
        assert not list((own / "hooks").iterdir())
    assert [path.read_bytes() for path in guarded] == before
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
