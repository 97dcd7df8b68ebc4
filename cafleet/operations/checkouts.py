"""Reading members' checkouts, and clearing away those that were kept."""

import os
from contextlib import suppress
from typing import NamedTuple

from cafleet.errors import AccessError, CafleetError, UsageError
from cafleet.members import bindings
from cafleet.members.worktrees import reading, records, removing
from cafleet.operations import names
from cafleet.operations.caller import Caller
from cafleet.operations.names import MemberRef
from cafleet.store import members
from cafleet.store.private import project
from cafleet.store.private.project import Worktree
from cafleet.text import one_line


class Change(NamedTuple):
    """What a member has committed."""

    member_id: int
    branch: str
    diff: str
    uncommitted: int  # how many files it has changed besides


class Leftover(NamedTuple):
    """The checkout of a member that has gone."""

    member_id: int
    path: str
    branch: str
    bytes: int
    reason: str | None  # what removing it loses
    removed: bool


def diff(caller: Caller, ref: MemberRef, *, stat: bool) -> Change:
    """A member's change against the project's current commit."""
    member_id = names.teammate(caller, "diff", ref, deleted=True)
    if not (tree := records.load(caller.db, member_id)):
        raise CafleetError(f"member {member_id} has no checkout on this machine")
    caller.require_fleet("diff", tree.fleet_id)
    return Change(
        member_id=member_id,
        branch=tree.branch,
        diff=reading.diff(tree, stat=stat),
        uncommitted=reading.uncommitted(tree),
    )


def _left_behind(caller: Caller) -> dict[int, Worktree]:
    db = caller.db
    return {
        member_id: tree
        for member_id, tree in project.worktrees(db.real_path).items()
        if (not caller.role or tree.fleet_id in caller.fleet_ids)
        and not (members.find_active(db, member_id) or bindings.load(db, member_id))
    }


async def collect(caller: Caller) -> list[Leftover]:
    """Remove each kept checkout that is now safe, and report on all of them."""
    caller.require("gc")
    return [await _clear(caller, *item, discard=False) for item in _left_behind(caller).items()]


async def discard(caller: Caller, name: str) -> Leftover:
    """Remove one kept checkout with whatever it holds. It is named by its member or its folder."""
    if caller.role:
        raise AccessError("only the person may discard a checkout")
    found = {
        member_id: tree
        for member_id, tree in _left_behind(caller).items()
        if name.casefold() in _names_of(caller, member_id, tree)
    }
    if not found:
        raise CafleetError(f"no kept checkout is named '{one_line(name)}'; 'cafleet gc' lists them")
    if len(found) > 1:
        choices = ", ".join(os.path.basename(tree.path) for tree in found.values())
        raise UsageError(f"'{one_line(name)}' names several checkouts; give one of: {choices}")
    return await _clear(caller, *found.popitem(), discard=True)


def _names_of(caller: Caller, member_id: int, tree: Worktree) -> set[str]:
    member = members.find(caller.db, member_id)
    known = (str(member_id), tree.path, os.path.basename(tree.path), member.name if member else "")
    return {name.casefold() for name in known if name}


async def _clear(caller: Caller, member_id: int, tree: Worktree, *, discard: bool) -> Leftover:
    size = _size(tree.path)
    outcome = await removing.remove(caller.db, member_id, discard=discard)
    return Leftover(
        member_id=member_id,
        path=tree.path,
        branch=tree.branch,
        bytes=size,
        reason=outcome.at_stake,
        removed=discard or not outcome.at_stake,
    )


def _size(path: str) -> int:
    total = 0
    for folder, _, files in os.walk(path):
        for name in files:
            with suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total
