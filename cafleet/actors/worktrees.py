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
from cafleet.store import private
from cafleet.store.connection import Database
from cafleet.text import plural

# Ignored, and made again by any build. Any other ignored file may be somebody's only copy.
CACHES = r"(.*/)?(__pycache__|node_modules|\.venv|\.\w+_cache)/.*|.*\.pyc|(.*/)?\.DS_Store"
SUBMODULE_MODE = "160000 "


class Worktree(NamedTuple):
    fleet_id: int
    project: str
    common: str  # the project's git folder
    path: str
    branch: str
    base: str  # the commit that it started from

    @property
    def git_folder(self) -> str:
        return os.path.join(self.common, "worktrees", os.path.basename(self.path))

    @property
    def keeper(self) -> str:
        """git takes no file that ends in .lock for a branch."""
        return f"{self.common}/refs/heads/{os.path.dirname(self.branch)}/keep.lock"

    def counterpart(self, folder: str) -> str:
        return os.path.normpath(os.path.join(self.path, os.path.relpath(folder, self.project)))

    def access(self) -> tuple[tuple[str, str], ...]:
        """All that a commit writes: new objects, the index, and this one branch with its log."""
        refs = f"refs/heads/{os.path.dirname(self.branch)}"
        written = [f"{self.common}/{path}" for path in ("objects", refs, f"logs/{refs}")]
        kept = [f"{self.common}/objects/{name}" for name in ("info", "pack")]
        kept += [f"{self.git_folder}/{name}" for name in ("commondir", "gitdir", "config.worktree")]
        return (
            *((path, "write") for path in (*written, self.git_folder)),
            *((path, "read") for path in kept),
        )

    async def git(self, *arguments: str) -> str:
        places = {"DIR": self.git_folder, "COMMON_DIR": self.common, "WORK_TREE": self.path}
        return await _git(self.path, *arguments, **{f"GIT_{k}": v for k, v in places.items()})


class Standing(NamedTuple):
    path: str
    branch: str
    ahead: int | None  # commits on no branch but members'; None when git could not tell
    uncommitted: int | None

    def __str__(self) -> str:
        if self.ahead is None:
            return f"{self.branch}, unreadable"
        return f"{self.branch}, {self.ahead} ahead, {self.uncommitted} uncommitted"


async def _git(folder: str, *arguments: str, **variables: str) -> str:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")} | variables
    safely = ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "--no-optional-locks"]
    done = await trio.run_process(
        ["git", "-C", folder, *safely, *arguments],
        env=environment,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
        start_new_session=True,  # a Ctrl-C that we defer must not reach git either
    )
    if done.returncode:
        raise CafleetError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


def _records(db: Database) -> private.Folder:
    """Apart from the members' folders, because a worktree can outlive its member."""
    return private.of_database(db.real_path) / "worktrees"


def load(db: Database, member_id: int) -> Worktree | None:
    record = _records(db).read(str(member_id))
    return Worktree(*record) if record else None


def of_fleet(db: Database, fleet_id: int) -> dict[int, Worktree]:
    ids = sorted(int(name.partition(".")[0]) for name in _records(db).names() if name[0] != ".")
    return {i: tree for i in ids if (tree := load(db, i)) and tree.fleet_id == fleet_id}


async def repository(folder: str) -> list[str]:
    """A folder's project, git folder and current commit."""
    asked = ("--path-format=absolute", "--show-toplevel", "--git-common-dir", "HEAD^{commit}")
    try:
        return (await _git(folder, "rev-parse", *asked)).splitlines()
    except CafleetError as error:
        raise CafleetError(f"a worktree needs a git repository with a commit: {error}") from error


async def add(db: Database, fleet_id: int, member_id: int, name: str, folder: str) -> None:
    project, common, base = await repository(folder)
    slug = re.sub(r"\W+", "-", name)[:40].strip("-") or "member"
    # Outside the project, where members that have no worktree could write it.
    home = os.path.realpath(os.path.join(settings.home(), ".local/share/cafleet-worktrees"))
    home += f"/{os.path.basename(project)}-{zlib.crc32(os.fsencode(common)):08x}"
    taken = await _git(project, "for-each-ref", "--format=%(refname)", "refs/heads/cafleet")
    for attempt in count(1):
        number = f"{member_id}" if attempt == 1 else f"{member_id}-{attempt}"
        path, branch = f"{home}/{slug}-{number}", f"cafleet/{number}/{slug}"
        tree = Worktree(fleet_id, project, common, path, branch, base)
        used = os.path.lexists(path) or os.path.lexists(tree.git_folder)
        if not (used or f"refs/heads/cafleet/{number}/" in taken):
            break
    _records(db).write(str(member_id), tree, durable=True)
    await _git(project, "worktree", "add", "-q", "-b", branch, path, base)
    _hold_places(tree)
    os.makedirs(tree.counterpart(folder), exist_ok=True)


def _hold_places(tree: Worktree) -> None:
    """A sandbox can only open or guard what exists, and git tidies empty folders away."""
    for placeholder in (tree.keeper, f"{tree.git_folder}/config.worktree"):
        os.makedirs(os.path.dirname(placeholder), exist_ok=True)
        os.close(os.open(placeholder, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666))


async def restore(db: Database, member_id: int) -> None:
    """Check a member's branch out again, if its worktree has been removed."""
    if (tree := load(db, member_id)) and not os.path.lexists(tree.path):
        with suppress(CafleetError):  # git may still have it on record
            await _git(tree.project, "worktree", "remove", tree.path)
        await _git(tree.project, "worktree", "add", "-q", tree.path, tree.branch)
        _hold_places(tree)


async def _changes(tree: Worktree, *options: str) -> list[str]:
    flags = ("--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules")
    return (await tree.git("status", *flags, *options)).split("\0")[:-1]


async def _ahead(tree: Worktree) -> int:
    others = ("--not", tree.base, "--exclude=cafleet/*", "--branches", "--remotes")
    ours = ("HEAD", f"--branches={os.path.dirname(tree.branch)}/*")
    return int(await tree.git("rev-list", "--count", *ours, *others, "--"))


async def standing(tree: Worktree) -> Standing:
    with suppress(CafleetError, OSError), trio.move_on_after(5):
        return Standing(tree.path, tree.branch, await _ahead(tree), len(await _changes(tree)))
    return Standing(tree.path, tree.branch, None, None)


async def _at_stake(tree: Worktree) -> str | None:
    if ahead := await _ahead(tree):
        return f"{plural(ahead, 'unmerged commit')} on {tree.branch}"
    changes = await _changes(tree, "--ignored=matching")
    if changes := [c for c in changes if not (c[0] == "!" and re.fullmatch(CACHES, c[3:]))]:
        return f"{plural(len(changes), 'uncommitted file')}, such as {changes[0][3:]}"
    for entry in (await tree.git("ls-files", "--stage", "-v", "-z")).split("\0")[:-1]:
        path = os.path.join(tree.path, name := entry.partition("\t")[2])
        nested = entry[2:].startswith(SUBMODULE_MODE) and os.path.isdir(path) and os.listdir(path)
        if nested or (entry[0] != "H" and os.path.lexists(path)):
            return f"git does not report changes in {name}"
    return None


async def remove(db: Database, member_id: int) -> str | None:
    """Remove a member's worktree if nothing would be lost. Otherwise, say what was kept."""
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
        shutil.rmtree(tree.git_folder)
        await _git(tree.project, "update-ref", "--no-deref", "-d", f"refs/heads/{tree.branch}")
        remark = ""
    with suppress(OSError):
        os.unlink(tree.keeper)
        os.rmdir(os.path.dirname(tree.path))
    _records(db).forget(str(member_id))
    return remark
