"""Turning a `git worktree` of release 0.1.0 into a repository of its own, in place.

The new git folder is built beside the checkout, and the record says when it is whole. The old one
goes last. So a conversion that is killed at any step starts again or goes on.
"""

import os
import shutil
from contextlib import suppress

from cafleet.members.worktrees import fetching, making, records
from cafleet.members.worktrees.records import Repository
from cafleet.store.connection import Database
from cafleet.store.private.project import Form, Worktree
from cafleet.system import git
from cafleet.system.files import is_inside

LINKS = ("commondir", "gitdir", "config.worktree", "modules")


async def convert(db: Database, member_id: int, tree: Worktree) -> Worktree:
    """Convert a checkout unless that has been done, and return its record."""
    if tree.form is Form.OWN or not os.path.lexists(tree.path):
        return tree
    old, staging = Repository(tree).git_folder, f"{tree.path}.converting"
    if tree.form is Form.LINKED:
        shutil.rmtree(staging, ignore_errors=True)
        await _stage(tree, old, staging)
        tree = records.save(db, member_id, tree._replace(form=Form.STAGED))
    await _embed_submodules(tree.path, old)
    _swap_in(f"{staging}/.git", tree.path)
    await fetching.fetch(converted := tree._replace(form=Form.OWN))
    with suppress(OSError):  # it kept the branch's folder in being, for a sandbox
        os.unlink(f"{tree.common}/refs/heads/{os.path.dirname(tree.branch)}/keep.lock")
    for leftover in (old, staging):
        shutil.rmtree(leftover, ignore_errors=True)
    return records.save(db, member_id, converted)


async def _stage(tree: Worktree, old: str, staging: str) -> None:
    """Build the new git folder: the index, the logs, any unfinished rebase, and the branches."""
    linked = Repository(tree)
    await making.clone(tree.project, staging)
    shutil.copytree(
        old,
        f"{staging}/.git",
        symlinks=True,
        dirs_exist_ok=True,
        ignore=lambda folder, names: LINKS if folder == old else (),
    )
    current = (await linked.git("branch", "--show-current")).strip()
    wanted = [f"refs/heads/{name}" for name in (os.path.dirname(tree.branch), current) if name]
    refs = await git.run(
        tree.project, "for-each-ref", "--format=update %(refname) %(objectname)", *wanted
    )
    await git.run(staging, "update-ref", "--stdin", stdin=refs)
    for ref in (line.split(" ")[1] for line in refs.splitlines()):
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{tree.common}/logs/{ref}", f"{staging}/.git/logs/{ref}")
    # Staged files are objects of the project that only the old index keeps from being pruned.
    staged = await git.run(staging, "rev-list", "--objects", "--indexed-objects", "--not", "HEAD")
    if staged:
        await git.run(staging, "pack-objects", "-q", ".git/objects/pack/pack", stdin=staged)


async def _embed_submodules(path: str, old: str) -> None:
    """Move the repository of each submodule that was checked out into that submodule's folder."""
    if not os.path.isdir(f"{old}/modules"):
        return
    for folder, folders, files in os.walk(path, topdown=False):
        if folder != path and ".git" in files:
            with open(f"{folder}/.git", encoding="utf-8", errors="surrogateescape") as pointer:
                source = os.path.join(folder, pointer.read().removeprefix("gitdir:").strip())
            if is_inside(source, old):
                copy = shutil.copytree(
                    source, f"{folder}/.git.new", symlinks=True, dirs_exist_ok=True
                )
                await git.ask("/", "config", f"--file={copy}/config", "--unset", "core.worktree")
                _swap_in(copy, folder)
        elif ".git.new" in folders:
            _swap_in(f"{folder}/.git.new", folder)


def _swap_in(git_folder: str, folder: str) -> None:
    """Put a git folder in the place of the file that pointed to one."""
    if os.path.isdir(git_folder):
        with suppress(FileNotFoundError):
            os.unlink(f"{folder}/.git")
        os.rename(git_folder, f"{folder}/.git")
