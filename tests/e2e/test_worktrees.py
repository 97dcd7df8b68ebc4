"""Worktrees: what status shows of them, and that removing one never loses work."""

import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def isolated(world):
    world.init_git()
    (world.project / ".git/info/exclude").write_text("*.log\n__pycache__/\n")
    member = world.spawn("--worktree")
    member.tree = Path(member.started()["cwd"])
    member.shell = lambda line: subprocess.run(
        line, shell=True, check=True, cwd=member.tree, env=world.env
    )
    return member


COMMIT = "echo new > new.txt; git add .; git commit -qm New"


@pytest.mark.parametrize(
    ("work", "kept"),
    [
        ("true", None),
        ("mkdir __pycache__; touch __pycache__/a.pyc", None),
        (f"{COMMIT}; git -C $HOME/project merge -q cafleet/2/alice", None),
        ("touch notes.txt", "1 uncommitted file, such as notes.txt"),
        ("touch results.log", "results.log"),
        ("echo more >> README.md", "README.md"),
        ("git update-index --assume-unchanged README.md; echo more >> README.md", "README.md"),
        (COMMIT, "1 unmerged commit"),
        (f"git checkout -q --detach; {COMMIT}", "1 unmerged commit"),
        (f"{COMMIT}; git checkout -q --detach HEAD^", "1 unmerged commit"),
    ],
)
def test_a_worktree_goes_only_when_nothing_would_be_lost(world, isolated, work, kept):
    isolated.shell(work)
    world.ok("member", "restart", isolated.id)
    said = world.run("member", "delete", isolated.id).stderr
    assert isolated.tree.exists() is ("alice" in world.git("branch")) is bool(kept)
    assert (f"Kept the worktree {isolated.tree}" in said and kept in said) if kept else not said


def test_status_shows_the_branch_and_its_work(world, isolated):
    isolated.shell(f"{COMMIT}; touch one two")
    standing = {"branch": "cafleet/2/alice", "ahead": 1, "uncommitted": 2}
    assert isolated.status()["worktree"] == {"path": str(isolated.tree), **standing}
    assert "cafleet/2/alice, 1 ahead, 2 uncommitted" in world.ok("fleet", "status", 1)


def test_nothing_in_a_worktree_makes_cafleet_run_a_command(world, isolated):
    trap = f"git config core.fsmonitor 'touch {world.root}/ran'"
    trap += f"; git config filter.x.clean 'touch {world.root}/ran'"
    isolated.shell(f"git init -q sub; cd sub; {COMMIT}; cd ..; git add sub 2>&-; cd sub; {trap}")
    isolated.shell(f"rm .git; git init -q; {trap}; echo '* filter=x' > .gitattributes")
    isolated.shell("touch README.md sub/new.txt")
    assert isolated.status()["worktree"]["uncommitted"]
    assert world.json("down", 1)["kept_worktrees"] == [str(isolated.tree)]
    assert not (world.root / "ran").exists()


def test_a_members_git_reads_no_file_outside(world, isolated):
    (world.home / "secret").write_text("hidden")
    options = {"env": isolated.started()["env"], "cwd": isolated.tree, "capture_output": True}
    for command in ("add --pathspec-from-file", "commit -m x --no-message --allow-empty -F"):
        done = subprocess.run(f"git {command} ~/secret", shell=True, **options)
        assert (done.returncode, b"hidden" in done.stdout + done.stderr) == (1, False)


def test_a_worktree_needs_a_repository(world):
    about = ("--fleet-id", 1, "--name", "n", "--description", "d", "--worktree", "Go on.")
    assert "needs a git repository" in world.run("member", "create", *about).stderr
    assert len(world.json("member", "list", 1)) == 1


def test_a_removed_worktree_comes_back_and_a_moved_one_is_left_working(world, isolated):
    isolated.shell(f"{COMMIT}; git fsck; rm -r $PWD")
    world.ok("member", "restart", isolated.id)
    world.git("worktree", "move", isolated.tree, world.home / "moved")
    assert "kept its branch cafleet/2/alice" in world.ok("down", 1)
    assert "New" in world.git("log", cwd=world.home / "moved")
