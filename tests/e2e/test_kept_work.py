"""Removing a checkout never loses work, and one that holds none goes."""

import random

import pytest

from tests.support.checkouts import COMMIT, isolate, shell
from tests.support.world import until

BRANCH = "cafleet/2/alice"
TWO = f"{COMMIT}; echo more >> new.txt; git commit -qam More"
LATER = "echo rewritten > new.txt; git commit -qam Later"
MOVED_ON = "git commit -q --allow-empty -m Other"


@pytest.fixture
def isolated(world):
    world.init_git()
    (world.project / ".git/info/exclude").write_text("*.log\n__pycache__/\n.eval_cache/\n")
    (world.project / ".git/info/attributes").write_text("*.nb filter=strip\n")
    world.git("config", "filter.strip.clean", "sed /output/d")
    return isolate(world)


@pytest.mark.parametrize(
    ("work", "landing", "kept"),
    [
        ("true", None, None),
        ("mkdir __pycache__; touch __pycache__/a.pyc README.md", None, None),
        (TWO, f"git merge -q {BRANCH}", None),
        (TWO, f"git merge -q --squash {BRANCH}; git commit -qm Squashed; {LATER}", None),
        (TWO, f"{MOVED_ON}; git cherry-pick main..{BRANCH}; {LATER}", None),
        (f"{COMMIT}; git commit -q --amend -m Better", f"git merge -q {BRANCH}", None),
        (TWO, f"{MOVED_ON}; git cherry-pick {BRANCH}^", "2 unmerged commits"),
        ("touch notes.txt", None, "1 uncommitted file, such as notes.txt"),
        ("touch results.log", None, "results.log"),
        ("mkdir .eval_cache; touch .eval_cache/results.json", None, "results.json"),
        ("echo more >> README.md", None, "README.md"),
        (
            "git update-index --assume-unchanged README.md; echo more >> README.md",
            None,
            "README.md",
        ),
        (
            "printf 'code\\noutput\\n' > a.nb; git add .; git commit -qm N",
            f"git merge {BRANCH}",
            "a.nb",
        ),
        (f"git checkout -q --detach; {COMMIT}", None, "on a detached HEAD"),
        (f"git checkout -q --detach; {COMMIT}; git checkout -q -", None, "that no branch has"),
        (f"git switch -qc side; {COMMIT}; git switch -q -", None, "on side"),
        ("echo more >> README.md; git stash -q", None, "a stash"),
        ("git tag -am Why mine", None, "refs/tags/mine"),
        ("git notes add -m Why", None, "refs/notes"),
        ("echo why > .git/locked", None, "it is locked"),
        ("git bisect start", None, "BISECT"),
        ("git worktree add -q --detach ~/inner", None, "holds worktrees"),
        ("git init -q sub", None, "sub"),
    ],
)
def test_a_worktree_goes_only_when_nothing_would_be_lost(world, isolated, work, landing, kept):
    isolated.shell(work)
    made = isolated.shell("git rev-list --reflog").split()
    if landing:
        tip = isolated.shell("git rev-parse HEAD")
        until(lambda: world.git("rev-parse", BRANCH) == tip)
        shell(world, landing)
    said = world.run("member", "delete", isolated.id).stderr
    assert (f"Kept the worktree {isolated.tree}" in said and kept in said) if kept else not said, (
        said
    )
    assert isolated.tree.exists() is ("alice" in world.git("branch")) is bool(kept)
    assert set(made) <= set(world.git("rev-list", "--all").split())


def test_gc_lists_what_is_kept_and_clears_it_once_it_is_safe(world, isolated):
    other, running = isolate(world, name="bob"), isolate(world, name="carol")
    isolated.shell(COMMIT)
    other.shell("head -c 2000000 /dev/zero > draft")
    for name in ("alice", "bob"):
        world.ok("member", "delete", name)
    assert f"Kept {other.tree} (2.0 MB): 1 uncommitted file, such as draft." in world.ok("gc")
    world.git("merge", "-q", BRANCH)
    assert [(row["member_id"], row["removed"]) for row in world.json("gc")] == [
        (2, True),
        (3, False),
    ]
    assert world.run("gc", "--discard", "bob", env=running.started()["env"]).returncode == 1
    assert "no kept checkout" in world.run("gc", "--discard", "carol").stderr
    assert "such as draft" in world.ok("gc", "--discard", "Bob")
    assert [member.tree.exists() for member in (isolated, other, running)] == [False, False, True]


WORK = [
    *["echo {n} > {n}.txt; git add -A; git commit -qm {n}"] * 4,
    "echo {n} > {n}.txt; git add -A; git commit -q --amend -m {n}",
    "echo {n} >> README.md; git commit -qam {n}",
    "echo {n} > {n}.log",
    "echo {n} > {n}.txt; git stash -qu",
    "git stash pop",
    "git checkout -q --detach",
    "git switch -qc side-{n}",
    f"git switch -q {BRANCH}",
    "git fetch -q; git rebase origin/main",
    "git fetch -q; git merge --no-edit origin/topic",
    "git diff --quiet HEAD && git reset -q --hard HEAD^",
    "git gc -q --prune=now",
]
UPSTREAM = [
    "echo {n} > upstream-{n}; git add -A; git commit -qm {n}",
    "git branch -f topic $(git commit-tree -p HEAD -m {n} HEAD^{{tree}})",
]
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"


@pytest.mark.parametrize("seed", range(10))
def test_random_work_is_still_reachable_or_kept(world, isolated, seed):
    chance, commits = random.Random(seed), set()
    for n in range(chance.randrange(2, 12)):
        shell(world, chance.choice(UPSTREAM).format(n=f"{seed}-{n}"))
        isolated.shell(chance.choice(WORK).format(n=f"{seed}-{n}"), check=False)
        commits.add(isolated.shell("git rev-parse HEAD").strip())
    files = [p for p in isolated.tree.rglob("*") if p.is_file() and ".git" not in p.parts]
    contents = {path: path.read_bytes() for path in files}
    hashes = isolated.shell(f"git hash-object --no-filters {' '.join(map(str, files))}").split()
    world.ok("member", "delete", "alice")
    if chance.random() < 0.8:
        landing = chance.choice(["merge --no-edit", "merge --squash"])
        shell(world, f"git {landing} {BRANCH}; git commit -qm Landed", check=False)
    world.ok("down", 1)
    shell(world, f"git branch -D topic || true; {PRUNE}")
    if isolated.tree.exists():
        assert {path: path.read_bytes() for path in files} == contents
        isolated.shell(f"git fsck --connectivity-only; git rev-list --objects {' '.join(commits)}")
    else:
        reachable = {
            line.split()[0] for line in world.git("rev-list", "--objects", "--all").splitlines()
        }
        assert commits | set(hashes) <= reachable
