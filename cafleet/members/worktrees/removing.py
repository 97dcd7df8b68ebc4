"""Removing a checkout, when that loses nothing or the person says so."""

import os
from contextlib import suppress
from typing import NamedTuple

import trio

from cafleet import agents
from cafleet.errors import CafleetError
from cafleet.members import exposure
from cafleet.members.worktrees import converting, fetching, records, stakes
from cafleet.members.worktrees.records import PROJECTS_OWN, Repository
from cafleet.store.connection import Database
from cafleet.store.private import project
from cafleet.store.private.project import Worktree
from cafleet.system import git
from cafleet.system.files import Folder


class Outcome(NamedTuple):
    """What became of a checkout."""

    at_stake: str | None = None  # what removing it would lose, or has lost
    remark: str | None = None  # what the user should know


async def _judge(db: Database, member_id: int, tree: Worktree) -> str | None:
    if tree.ready_at is None or not os.path.lexists(tree.path):
        return None  # no agent has run in it
    try:
        await fetching.fetch(tree := await converting.convert(db, member_id, tree))
        return await stakes.reason(tree)
    except (CafleetError, OSError) as error:
        return str(error)


async def remove(db: Database, member_id: int, *, discard: bool = False) -> Outcome:
    """Remove a member's checkout if nothing would be lost."""
    async with records.locked(db, member_id) as tree:
        if not tree:
            return Outcome()
        if (reason := await _judge(db, member_id, tree)) and not discard:
            return Outcome(at_stake=reason, remark=f"Kept the worktree {tree.path}: {reason}.")
        tree = records.load(db, member_id) or tree
        was_moved = tree.ready_at is not None and not os.path.lexists(tree.path)
        # From here on it counts as unfinished, so that a removal which is killed goes on.
        if not was_moved:
            records.save(db, member_id, tree._replace(ready_at=None))
            for repository in records.repositories(tree):
                if os.path.isdir(repository.original):
                    await _release(repository, keeps_history=not discard)
            await trio.to_thread.run_sync(Folder(tree.path).remove)
        for agent in agents.AGENTS.values():
            agent.withdraw_trust(tree.path)
        exposure.forget(tree.path)
        with suppress(OSError):
            os.rmdir(os.path.dirname(tree.path))
        project.worktree_file(db.real_path, member_id).forget()
    remark = f"The worktree {tree.path} was moved or removed; kept its branch {tree.branch}."
    return Outcome(at_stake=reason, remark=remark if was_moved else None)


async def _release(repository: Repository, *, keeps_history: bool) -> None:
    """Take a checkout's refs out of the project.

    Commits that were amended, rebased or squashed stay reachable from a ref that no list of
    branches shows.
    """
    folder, tree = repository.original, repository.tree
    anchor, branch = fetching.anchor_of(tree), f"refs/heads/{tree.branch}"
    tips = await git.ask(folder, "rev-parse", f"{anchor}^@")
    if tips and keeps_history:
        others = ("--not", "HEAD", f"--exclude={tree.branch}", "--branches", *PROJECTS_OWN)
        unreachable = await git.run(folder, "rev-list", "--stdin", *others, stdin=f"{tips}\n")
        if superseded := set(unreachable.split()) & set(tips.split()):
            await fetching.hold(folder, anchor.replace("/anchors/", "/superseded/"), superseded)
    now = await git.ask(folder, "for-each-ref", "--format=%(objectname)", branch)
    if now and now in (*tips.split(), tree.base):  # otherwise the person has committed on it
        await git.ask(folder, "branch", "-D", tree.branch)  # which refuses one that is checked out
    await git.ask(folder, "update-ref", "--no-deref", "-d", anchor)
