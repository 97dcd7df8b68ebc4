"""Making an existing checkout fit to start a member in."""

import os

from cafleet.members.worktrees import converting, fetching, making, records, setup
from cafleet.store.connection import Database
from cafleet.store.private.member import MemberSpec
from cafleet.store.private.project import Form, Worktree
from cafleet.system import git
from cafleet.system.files import Folder
from cafleet.system.output import Say


async def restore(db: Database, member_id: int, spec: MemberSpec, progress: Say) -> None:
    """Convert a member's checkout, or check its branch out again if the folder has been removed."""
    async with records.locked(db, member_id) as tree:
        if not tree:
            return
        if tree.ready_at is not None and os.path.lexists(tree.path):
            await converting.convert(db, member_id, tree)
            return
        if tree.form is not Form.OWN:
            await git.ask(tree.project, "worktree", "remove", tree.path)
        Folder(tree.path).remove()
        commit = await git.run(tree.project, "rev-parse", "--verify", f"refs/heads/{tree.branch}")
        # The folder may only have been moved, and still borrow what its anchor holds.
        if held := await git.ask(tree.project, "rev-parse", f"{fetching.anchor_of(tree)}^@"):
            ref = fetching.anchor_of(tree).replace("/anchors/", "/lost/") + f"-{commit[:8]}"
            await fetching.hold(tree.project, ref, held.split())
        await making.fill(db, member_id, spec, tree, commit.strip())
        await setup.run(db, member_id, spec, progress)


async def reattach(db: Database, member_id: int, tree: Worktree) -> None:
    """Record that a checkout's project has moved, and point the checkout at it."""
    records.save(db, member_id, tree)
    if os.path.isdir(tree.path) and tree.form is not Form.OWN:
        await git.run(tree.project, "worktree", "repair", tree.path)
        return
    for repository in records.repositories(tree):
        if os.path.isdir(repository.git_folder):
            _, common, _ = await records.project_of(repository.original)
            # A member may have left a link here.
            alternates = f"{repository.git_folder}/objects/info"
            if os.path.realpath(alternates) == alternates:
                making.borrow_from(repository.path, common)
            await repository.git("config", "remote.origin.url", repository.original, writes=True)
