"""Finding members' checkouts, and running git in them."""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

from cafleet.errors import CafleetError
from cafleet.members import boundaries
from cafleet.store.connection import Database
from cafleet.store.private import project
from cafleet.store.private.project import Form, Worktree
from cafleet.system import git, sandbox
from cafleet.system.concurrency import acquire
from cafleet.system.locks import Lock
from cafleet.system.sandbox import Boundary

# As arguments of `git rev-list`: every branch and tag of a project but its members' own.
PROJECTS_OWN = (
    "--exclude=cafleet/*",
    "--exclude=cafleet-[0-9]*/*",
    "--branches",
    "--remotes",
    "--tags",
)


class Repository(NamedTuple):
    """A checkout's own repository or one of its submodules, and its original in the project."""

    tree: Worktree
    name: str = ""  # the submodule's path

    @property
    def path(self) -> str:
        """Its folder in the checkout."""
        return os.path.normpath(os.path.join(self.tree.path, self.name))

    @property
    def original(self) -> str:
        """Its folder in the project."""
        return os.path.normpath(os.path.join(self.tree.project, self.name))

    @property
    def git_folder(self) -> str:
        """Where its history is. git is always told, since a member could leave a pointer."""
        if self.tree.form is Form.OWN:
            return os.path.join(self.path, ".git")
        return os.path.join(self.tree.common, "worktrees", os.path.basename(self.tree.path))

    def wrapper(self, *, writes: bool = False) -> Sequence[str]:
        """What runs a command in the sandbox. With none, no member could have changed `.git`."""
        # Git LFS's filter stores what it hashes, even for a status. A link there would lead out.
        folder = self.path if writes else os.path.join(self.git_folder, "lfs")
        writable = (folder,) if os.path.realpath(folder) == folder else ()
        boundary = Boundary(writable=writable, hidden=tuple(boundaries.secrets()))
        return () if sandbox.probe() else sandbox.argv(boundary)

    async def git(self, *arguments: str, stdin: str = "", writes: bool = False) -> str:
        """Run git here."""
        wrapper = self.wrapper(writes=writes)
        return await git.run(self.path, *arguments, stdin=stdin, wrapper=wrapper, **self._places)

    def git_now(self, *arguments: str) -> str:
        """Run git here, with no event loop."""
        return git.run_now(self.path, *arguments, wrapper=self.wrapper(), **self._places)

    @property
    def _places(self) -> dict[str, str]:
        return {
            "GIT_DIR": self.git_folder,
            "GIT_WORK_TREE": self.path,
            "GIT_NO_REPLACE_OBJECTS": "1",
        }


def repositories(tree: Worktree) -> list[Repository]:
    """A checkout's own repository, and then its submodules."""
    return [Repository(tree, name) for name in ("", *tree.submodules)]


def counterpart(tree: Worktree, folder: str) -> str:
    """The place in a checkout that stands for a folder of the project."""
    return os.path.normpath(os.path.join(tree.path, os.path.relpath(folder, tree.project)))


def load(db: Database, member_id: int) -> Worktree | None:
    """A member's checkout, if it has one."""
    return project.worktree_file(db.real_path, member_id).read()


def save(db: Database, member_id: int, tree: Worktree) -> Worktree:
    """Store the record of a checkout, and return it."""
    project.worktree_file(db.real_path, member_id).write(tree)
    return tree


def of_fleet(db: Database, fleet_id: int) -> dict[int, Worktree]:
    """A fleet's checkouts by member, those of deleted members included."""
    trees = project.worktrees(db.real_path).items()
    return {member_id: tree for member_id, tree in trees if tree.fleet_id == fleet_id}


@asynccontextmanager
async def locked(db: Database, member_id: int) -> AsyncIterator[Worktree | None]:
    """A member's checkout, which no other command then fetches, converts or removes."""
    file = project.worktree_file(db.real_path, member_id)
    if not file.exists():
        yield None
        return
    await acquire(lock := Lock(f"{file.path}.lock"))
    try:
        yield file.read()
    finally:
        lock.discard()


async def project_of(folder: str) -> list[str]:
    """A folder's project, git folder and current commit."""
    asked = ("--path-format=absolute", "--show-toplevel", "--git-common-dir", "HEAD^{commit}")
    try:
        return (await git.run(folder, "rev-parse", *asked)).splitlines()
    except CafleetError as error:
        raise CafleetError(f"a worktree needs a git repository with a commit: {error}") from error
