"""A git worktree and a branch for one member.

A member can write its checkout and part of its git folder, so git is always told where everything
is, from the private record, and runs no hook and no file-system monitor.
"""

import os
import re
import shutil
import zlib
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import trio

from cafleet import settings
from cafleet.errors import CafleetError
from cafleet.store.connection import Database
from cafleet.store.private import project as records
from cafleet.store.private.project import Worktree
from cafleet.system import git
from cafleet.system.concurrency import acquire
from cafleet.system.locks import Lock
from cafleet.text import plural

# Ignored, and made again by any build. Any other ignored file may be somebody's only copy.
CACHES = r"(.*/)?(__pycache__|node_modules|\.venv|\.\w+_cache)/.*|.*\.pyc|(.*/)?\.DS_Store"
SUBMODULE_MODE = "160000 "


class CheckoutStatus(NamedTuple):
    """How much work a worktree holds. The counts are None when git could not tell."""

    path: str
    branch: str
    ahead: int | None = None  # commits on no branch but members'
    uncommitted: int | None = None

    def __str__(self) -> str:
        if self.ahead is None:
            return f"{self.branch}, unreadable"
        return f"{self.branch}, {self.ahead} ahead, {self.uncommitted} uncommitted"


def _git_folder(tree: Worktree) -> str:
    return os.path.join(tree.common, "worktrees", os.path.basename(tree.path))


def _placeholder(tree: Worktree) -> str:
    """Keeps the branch's folder in being. git takes no file that ends in .lock for a branch."""
    return f"{tree.common}/refs/heads/{os.path.dirname(tree.branch)}/keep.lock"


def counterpart(tree: Worktree, folder: str) -> str:
    """The place in a worktree that stands for a folder of the project."""
    return os.path.normpath(os.path.join(tree.path, os.path.relpath(folder, tree.project)))


def access(tree: Worktree) -> tuple[tuple[str, str], ...]:
    """All that a commit writes: new objects, the index, and this one branch with its log."""
    refs = f"refs/heads/{os.path.dirname(tree.branch)}"
    written = [f"{tree.common}/{path}" for path in ("objects", refs, f"logs/{refs}")]
    kept = [f"{tree.common}/objects/{name}" for name in ("info", "pack")]
    kept += [f"{_git_folder(tree)}/{name}" for name in ("commondir", "gitdir", "config.worktree")]
    return (
        *((path, "write") for path in (*written, _git_folder(tree))),
        *((path, "read") for path in kept),
    )


async def _git_in(tree: Worktree, *arguments: str) -> str:
    places = {"DIR": _git_folder(tree), "COMMON_DIR": tree.common, "WORK_TREE": tree.path}
    return await git.run(tree.path, *arguments, **{f"GIT_{k}": v for k, v in places.items()})


def load(db: Database, member_id: int) -> Worktree | None:
    """A member's worktree, if it has one."""
    return records.worktree_file(db.real_path, member_id).read()


def of_fleet(db: Database, fleet_id: int) -> dict[int, Worktree]:
    """A fleet's worktrees by member, those of deleted members included."""
    trees = records.worktrees(db.real_path).items()
    return {member_id: tree for member_id, tree in trees if tree.fleet_id == fleet_id}


async def repository(folder: str) -> list[str]:
    """A folder's project, git folder and current commit."""
    asked = ("--path-format=absolute", "--show-toplevel", "--git-common-dir", "HEAD^{commit}")
    try:
        return (await git.run(folder, "rev-parse", *asked)).splitlines()
    except CafleetError as error:
        raise CafleetError(f"a worktree needs a git repository with a commit: {error}") from error


async def add(db: Database, fleet_id: int, member_id: int, name: str, folder: str) -> None:
    """Check out a new branch for a member, from the folder's current commit."""
    project, common, base = await repository(folder)
    slug = re.sub(r"\W+", "-", name)[:40].strip("-") or "member"
    # Outside the project, where members that have no worktree could write it.
    home = os.path.realpath(os.path.join(settings.home(), ".local/share/cafleet-worktrees"))
    home += f"/{os.path.basename(project)}-{zlib.crc32(os.fsencode(common)):08x}"
    taken = await git.run(project, "for-each-ref", "--format=%(refname)", "refs/heads/cafleet")
    for attempt in count(1):
        number = f"{member_id}" if attempt == 1 else f"{member_id}-{attempt}"
        path, branch = f"{home}/{slug}-{number}", f"cafleet/{number}/{slug}"
        tree = Worktree(
            fleet_id=fleet_id, project=project, common=common, path=path, branch=branch, base=base
        )
        used = os.path.lexists(path) or os.path.lexists(_git_folder(tree))
        if not (used or f"refs/heads/cafleet/{number}/" in taken):
            break
    records.worktree_file(db.real_path, member_id).write(tree)
    await git.run(project, "worktree", "add", "-q", "-b", branch, path, base)
    _hold_places(tree)
    os.makedirs(counterpart(tree, folder), exist_ok=True)


def _hold_places(tree: Worktree) -> None:
    """Make the files that a sandbox must open or guard. It can only do that to what exists."""
    for placeholder in (_placeholder(tree), f"{_git_folder(tree)}/config.worktree"):
        os.makedirs(os.path.dirname(placeholder), exist_ok=True)
        os.close(os.open(placeholder, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666))


async def restore(db: Database, member_id: int) -> None:
    """Check a member's branch out again, if its worktree has been removed."""
    if (tree := load(db, member_id)) and not os.path.lexists(tree.path):
        with suppress(CafleetError):  # git may still have it on record
            await git.run(tree.project, "worktree", "remove", tree.path)
        await git.run(tree.project, "worktree", "add", "-q", tree.path, tree.branch)
        _hold_places(tree)


async def reattach(db: Database, member_id: int, tree: Worktree) -> None:
    """Record that a worktree's project has moved, and point the worktree at it."""
    records.worktree_file(db.real_path, member_id).write(tree)
    if os.path.isdir(tree.path):
        await git.run(tree.project, "worktree", "repair", tree.path)


async def _changes(tree: Worktree, *options: str) -> list[str]:
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules")
    return (await _git_in(tree, "status", *flags, *options)).split("\0")[:-1]


async def _ahead(tree: Worktree) -> int:
    others = ("--not", tree.base, "--exclude=cafleet/*", "--branches", "--remotes")
    ours = ("HEAD", f"--branches={os.path.dirname(tree.branch)}/*")
    return int(await _git_in(tree, "rev-list", "--count", *ours, *others, "--"))


async def status(tree: Worktree) -> CheckoutStatus:
    """How much work a worktree holds."""
    with suppress(CafleetError, OSError), trio.move_on_after(5):
        return CheckoutStatus(
            path=tree.path,
            branch=tree.branch,
            ahead=await _ahead(tree),
            uncommitted=len(await _changes(tree)),
        )
    return CheckoutStatus(path=tree.path, branch=tree.branch)


async def _at_stake(tree: Worktree) -> str | None:
    """Why removing a worktree could lose work, if it could."""
    if ahead := await _ahead(tree):
        return f"{plural(ahead, 'unmerged commit')} on {tree.branch}"
    changes = await _changes(tree, "--ignored=matching")
    if changes := [c for c in changes if not (c[0] == "!" and re.fullmatch(CACHES, c[3:]))]:
        return f"{plural(len(changes), 'uncommitted file')}, such as {changes[0][3:]}"
    for entry in (await _git_in(tree, "ls-files", "--stage", "-v", "-z")).split("\0")[:-1]:
        path = os.path.join(tree.path, name := entry.partition("\t")[2])
        nested = entry[2:].startswith(SUBMODULE_MODE) and os.path.isdir(path) and os.listdir(path)
        if nested or (entry[0] != "H" and os.path.lexists(path)):
            return f"git does not report changes in {name}"
    return None


async def remove(db: Database, member_id: int) -> str | None:
    """Remove a member's worktree if nothing would be lost. Otherwise, say what was kept."""
    record = records.worktree_file(db.real_path, member_id)
    if not record.exists():
        return None
    lock = Lock(f"{record.path}.lock")  # `down` and `member delete` can both be here
    await acquire(lock)
    try:
        return await _remove(db, member_id)
    finally:
        lock.discard()


async def _remove(db: Database, member_id: int) -> str | None:
    if not (tree := load(db, member_id)):
        return None
    remark = f"The worktree {tree.path} was moved or removed; kept its branch {tree.branch}."
    if os.path.lexists(tree.path):
        try:
            reason = await _at_stake(tree)
        except CafleetError as error:
            reason = str(error)
        if reason:
            return f"Kept the worktree {tree.path}: {reason}."
        shutil.rmtree(tree.path)
        shutil.rmtree(_git_folder(tree))
        await git.run(tree.project, "update-ref", "--no-deref", "-d", f"refs/heads/{tree.branch}")
        remark = ""
    with suppress(OSError):
        os.unlink(_placeholder(tree))
        os.rmdir(os.path.dirname(tree.path))
    records.worktree_file(db.real_path, member_id).forget()
    return remark
