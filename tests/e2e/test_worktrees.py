"""Checkouts: that each is a working project, and what can be seen of it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.checkouts import COMMIT, isolate, shell
from tests.support.world import REPOSITORY, until

CREATE = ("member", "create", "--fleet-id", 1, "--name", "n", "--description", "d", "Go on.")


@pytest.fixture
def isolated(world):
    world.init_git()
    return isolate(world)


def team_with(user, table):
    text = f"[defaults]\nworktree = true\n[worktree]\n{table}\n[[member]]\nname = 'alice'\n"
    (user.project / "cafleet.toml").write_text(text)


def test_status_shows_the_branch_and_its_work(world, isolated):
    isolated.shell(f"{COMMIT}; touch one two")
    standing = {"branch": "cafleet/2/alice", "ahead": 1, "uncommitted": 2}
    assert isolated.status()["worktree"] == {"path": str(isolated.tree), **standing}
    assert "cafleet/2/alice, 1 ahead, 2 uncommitted" in world.ok("fleet", "status", 1)


def test_a_commit_reaches_the_project_unasked_and_no_history_is_copied(world, isolated):
    assert world.git("count-objects", cwd=isolated.tree).startswith("0 objects")
    for message in ("New", "Amended"):
        isolated.shell(COMMIT if message == "New" else "git commit -q --amend -m Amended")
        until(lambda: message in world.git("log", "-1", "cafleet/2/alice"))  # noqa: B023


def test_the_persons_commit_on_a_members_branch_is_never_overwritten(world, isolated):
    shell(
        world, "git switch -q cafleet/2/alice; git commit -q --allow-empty -m Mine; git switch -q -"
    )
    isolated.shell(COMMIT)
    world.ok("down", 1)
    assert world.json("gc", "--discard", "alice")[0]["removed"]
    assert "Mine" in world.git("log", "cafleet/2/alice")


def test_nothing_in_a_worktree_makes_cafleet_run_a_command_outside(world, isolated):
    trap = f"git config core.fsmonitor 'touch {world.root}/ran'"
    trap += f"; git config filter.x.clean 'touch {world.root}/ran'"
    isolated.shell(f"git init -q sub; cd sub; {COMMIT}; cd ..; git add sub 2>&-; cd sub; {trap}")
    isolated.shell(f"{trap}; echo '* filter=x' > .gitattributes; touch README.md sub/new.txt")
    assert isolated.status()["worktree"]["uncommitted"]
    world.ok("diff", "alice")
    assert world.json("down", 1)["kept_worktrees"] == [str(isolated.tree)]
    assert not (world.root / "ran").exists()


def test_a_worktree_needs_a_repository(world):
    assert "needs a git repository" in world.run(*CREATE, "--worktree").stderr
    assert len(world.json("member", "list", 1)) == 1


def test_a_removed_worktree_comes_back_and_a_moved_one_is_left_working(world, isolated):
    isolated.shell(COMMIT)
    until(lambda: "New" in world.git("log", "cafleet/2/alice"))
    shutil.rmtree(isolated.tree)
    world.ok("member", "restart", isolated.id)
    isolated.tree.rename(world.home / "moved")
    assert "kept its branch cafleet/2/alice" in world.ok("down", 1)
    world.git("gc", "-q", "--prune=now")
    assert "New" in world.git("log", cwd=world.home / "moved")


def test_a_member_starts_from_anothers_branch_and_reads_its_change(world, isolated):
    isolated.shell(f"{COMMIT}; touch draft")
    bob = world.spawn("--base", "ALICE", name="bob")
    assert (Path(bob.started()["cwd"]) / "new.txt").exists()
    shell(world, "touch later; git add later; git commit -qm Later")
    done = world.run("diff", "alice", env=bob.started()["env"])
    assert ("+new" in done.stdout, "later" in done.stdout) == (True, False)
    assert "1 uncommitted file" in done.stderr
    assert "1 file changed" in world.ok("diff", "alice", "--stat")
    assert "neither a member" in world.run(*CREATE, "--base=--all").stderr
    world.ok("member", "delete", "bob")
    assert "bob" not in world.git("branch")


def test_a_checkout_gets_its_copies_and_setup_and_not_the_projects_virtualenv(user):
    venv = user.project / ".venv"
    (venv / "bin").mkdir(parents=True)
    user.env |= {"VIRTUAL_ENV": str(venv), "PYTHONPATH": f"{user.project}:/elsewhere"}
    user.env["PATH"] = f"{venv}/bin:{user.env['PATH']}"
    for name in (".env", "local.cfg", "unlisted"):
        (user.project / name).write_text(name)
    (user.project / ".worktreeinclude").write_text("*.cfg\n")
    team_with(
        user, f"copy = ['.env']\nsetup = 'env > made; cat .env >> made; ! touch {user.home}/x'"
    )
    assert "each new checkout runs" in user.run("up").stderr
    user.up("--yes")
    created = user.json(*CREATE, env={"TMUX": f"{user.socket},1,0", "TMUX_PANE": "%0"})
    for started in (user.member(i).started() for i in (2, created["member_id"])):
        tree = Path(started["cwd"])
        assert set(os.listdir(tree)) == {".git", "README.md", ".env", "local.cfg", "made"}
        assert (tree / "made").read_text().endswith(".env")
        assert str(venv) not in (tree / "made").read_text() + json.dumps(started["env"])
        assert started["env"]["PYTHONPATH"] == "/elsewhere"
    assert user.json("down", 1)["kept_worktrees"] == []


def test_up_says_what_a_checkout_will_lack(user):
    (user.project / ".venv").mkdir()
    assert "lacks the project's .venv" in user.run("up", "--detach").stderr


def test_a_failed_setup_shows_its_last_lines_and_leaves_nothing(user):
    team_with(user, "setup = 'touch half; seq 100; exit 3'")
    said = user.run("up", "--yes").stderr
    assert ("setup exited with 3" in said, "  100" in said, "  50" in said) == (True, True, False)
    assert user.git("for-each-ref", "--format=%(refname)") == "refs/heads/main\n"
    assert not list(user.home.glob(".local/share/cafleet-worktrees/*"))


def test_submodules_come_from_local_objects_and_their_commits_are_kept(world):
    world.init_git()
    add = "git -c protocol.file.allow=always submodule -q add ~/library lib"
    shell(world, f"git clone -q . ~/library; {add}; git commit -qm Lib; rm -rf ~/library")
    clean, busy = isolate(world), isolate(world, name="bob")
    assert (clean.tree / "lib/README.md").exists()
    assert world.git("submodule", "status", cwd=clean.tree).startswith(" ")
    busy.shell(f"cd lib; {COMMIT}; cd ..; git commit -qam Bump")
    until(lambda: "Bump" in world.git("log", "cafleet/3/bob"))
    world.git("merge", "-q", "cafleet/3/bob")
    assert "in the submodule lib" in world.ok("down", 1)
    assert (clean.tree.exists(), busy.tree.exists()) == (False, True)


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_large_files_go_both_ways(world):
    world.init_git()
    shell(world, "git lfs install --local; git lfs track '*.bin'; echo old > old.bin")
    shell(world, "git add .; git commit -qm Large")
    member = isolate(world)
    assert (member.tree / "old.bin").read_text() == "old\n"
    assert {path.stat().st_nlink for path in world.project.glob(".git/lfs/objects/*/*/*")} == {1}
    member.shell("echo new > new.bin; git add .; git commit -qm Mine")
    until(lambda: "Mine" in world.git("log", "cafleet/2/alice"))
    world.git("merge", "-q", "cafleet/2/alice")
    assert (world.project / "new.bin").read_text() == "new\n"
    assert world.json("down", 1)["kept_worktrees"] == []


@pytest.mark.skipif(not shutil.which("gpg"), reason="gpg is not installed")
def test_a_member_commits_unsigned_under_the_projects_identity(world):
    world.init_git()
    shell(world, "gpg -q --batch --passphrase '' --quick-gen-key work@example.invalid ed25519 2>&-")
    shell(
        world, "git config --global commit.gpgsign true; git config user.email work@example.invalid"
    )
    shell(world, "git commit -q --allow-empty -m Signed -Swork@example.invalid")
    member = isolate(world)
    member.shell(COMMIT)
    shown = world.git("log", "-2", "--format=%G? %ae", cwd=member.tree)
    assert shown.split() == ["N", "work@example.invalid", "G", "work@example.invalid"]


@pytest.mark.parametrize("kind", ["reftable", "sha256", "shallow", "a branch named cafleet"])
def test_a_checkout_works_in_any_repository(world, kind):
    world.init_git()
    if kind == "reftable":
        new_git = REPOSITORY / ".tools/git/bin/git"
        (world.bin / "git").symlink_to(new_git if new_git.exists() else shutil.which("git"))
        usage = subprocess.run(["git", "init", "-h"], env=world.env, capture_output=True, text=True)
        if "ref-format" not in usage.stdout + usage.stderr:
            pytest.skip("this git is too old for reftable")
    again = "rm -rf .git; git init -q -b main {}; git add .; git commit -qm Start"
    preparation = {
        "reftable": again.format("--ref-format=reftable"),
        "sha256": again.format("--object-format=sha256"),
        "shallow": f"{COMMIT}; git rm -q new.txt; git commit -qm Gone; mv .git ~/whole"
        "; git clone -q --depth 1 file://$HOME/whole ~/part; mv ~/part/.git .",
    }
    shell(world, preparation.get(kind, "git branch cafleet"))
    member = isolate(world)
    member.shell(f"{COMMIT}; git log >/dev/null; git fetch -q")
    branch = member.status()["worktree"]["branch"]
    until(lambda: "New" in world.git("log", "-1", branch))
    world.git("merge", "-q", branch)
    assert world.json("down", 1)["kept_worktrees"] == []
    assert "alice" not in world.git("for-each-ref")


@pytest.mark.parametrize("is_trusted", [True, False])
def test_trust_in_a_project_goes_to_its_checkouts_and_ends_with_them(world, is_trusted):
    world.init_git()
    state = {"kept": 1, "projects": {str(world.project): {"hasTrustDialogAccepted": is_trusted}}}
    (path := world.home / ".claude.json").write_text(json.dumps(state))
    member = isolate(world)
    assert (str(member.tree) in json.loads(path.read_text())["projects"]) is is_trusted
    world.ok("down", 1)
    assert json.loads(path.read_text()) == state


KILLED_AT = """
import os, sys
from cafleet.cli.main import main
left = int(sys.argv.pop(1))
def count(event, arguments):
    global left
    if event in ("subprocess.Popen", "os.rename", "shutil.rmtree", "shutil.copytree"):
        if not (left := left - 1):
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
main()
"""


def test_a_worktree_of_the_first_release_is_converted_even_if_that_is_killed(world, isolated):
    isolated.shell("touch keep")
    world.ok("member", "delete", "alice")
    shutil.rmtree(isolated.tree)
    shell(
        world,
        "git update-ref -d refs/cafleet/anchors/alice-2; "
        f"git worktree add -q {isolated.tree} cafleet/2/alice",
    )
    isolated.shell(f"{COMMIT}; echo staged > file; git add file; echo edited > file; touch loose")
    (record,) = world.home.glob(".local/state/cafleet/**/worktrees/2.json")
    record.write_text(
        json.dumps(json.loads(record.read_text()) | {"form": "linked", "ready_at": 0})
    )
    before = world.git("status", "--short", "--branch", cwd=isolated.tree)
    for step in range(1, 200):
        subprocess.run([sys.executable, "-c", KILLED_AT, str(step), "gc"], env=world.env)
        if json.loads(record.read_text())["form"] == "own":
            break
    assert step > 10
    shell(world, "git reflog expire --expire=now --all; git gc -q --prune=now")
    assert ((isolated.tree / ".git").is_dir(), world.git("worktree", "list").count("\n")) == (
        True,
        1,
    )
    assert world.git("status", "--short", "--branch", cwd=isolated.tree) == before
    assert world.git("show", ":file", "HEAD:new.txt", cwd=isolated.tree) == "staged\nnew\n"
    assert os.listdir(isolated.tree.parent) == [isolated.tree.name]
