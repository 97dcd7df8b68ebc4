"""Deleting members and fleets, under the locks of their panes."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from cafleet import panes
from cafleet.actors import hosts, plans, seats, sight, worktrees
from cafleet.actors.launcher import MARK_VARIABLE
from cafleet.actors.runner import Actor, DeadlineError
from cafleet.actors.waiting import acquire
from cafleet.errors import CafleetError
from cafleet.machines.pane_input import PANE_INPUT
from cafleet.panes import processes
from cafleet.panes.base import Location
from cafleet.store import fleets, locks, members, private
from cafleet.store.connection import Database
from cafleet.store.records import Member


class Removed(NamedTuple):
    pane_status: str
    remark: str  # for stderr


class _Removal(Actor, ABC):
    """What deleting one member and deleting a whole fleet have in common."""

    table = PANE_INPUT

    def __init__(self, db: Database) -> None:
        super().__init__()
        self.db = db
        self.locks: list[locks.Lock] = []
        self.members: list[Member] = []
        self.awaited = 0  # whose lock is being waited for

    @abstractmethod
    def concerned(self) -> list[Member]:
        """Who is to go, as the database has them now."""

    @abstractmethod
    def deregister(self) -> None:
        """Runs inside the transaction that found them unchanged."""

    async def free(self) -> str:
        return "close"

    async def claiming(self) -> str:
        await self.releasing()
        self.members = self.concerned()
        wanted = {
            locks.pane_lock(self.db.real_path, member.placement).path: member.member_id
            for member in self.members
            if member.placement and member.pane_id
        }
        # Everyone takes them in the same order, so no two deleters wait for each other.
        for path in sorted(wanted):
            self.awaited = wanted[path]
            self.locks.append(locks.Lock(path))
            await acquire(self.locks[-1])
        return "locked"

    async def closing(self) -> str:
        return "closed"

    async def deregistering(self) -> str:
        with self.db.transaction():
            if self.concerned() != self.members:
                return "changed"
            self.deregister()
        return "deregistered"

    async def tidying(self) -> str:
        return "tidied"

    async def releasing(self) -> str:
        while self.locks:
            self.locks.pop().release()
        return "done"

    def raise_lock_fault(self, busy: str) -> None:
        if isinstance(fault := self.faults.get("claiming"), DeadlineError):
            raise CafleetError(busy)
        if fault and self.awaited:
            raise CafleetError(f"member {self.awaited} pane input: {fault}")
        if fault:
            raise fault


class FleetRemoval(_Removal):
    """Deregisters everyone. Their panes stay open, as the contract has it."""

    def __init__(self, db: Database, fleet_id: int) -> None:
        super().__init__(db)
        self.fleet_id = fleets.get(db, fleet_id).fleet_id

    def concerned(self) -> list[Member]:
        return members.roster(self.db, self.fleet_id)

    def deregister(self) -> None:
        fleets.delete(self.db, self.fleet_id)

    async def delete(self) -> int:
        await self.run()
        self.raise_lock_fault(
            f"fleet {self.fleet_id} pane input remained busy for 5 seconds at member"
            f" {self.awaited}; fleet was not deleted."
        )
        if self.faults:
            raise next(iter(self.faults.values()))
        return len(self.members)


class MemberRemoval(_Removal):
    def __init__(self, db: Database, member_id: int, *, prune: bool = True) -> None:
        super().__init__(db)
        self.member_id, self.prune = member_id, prune
        self.closed: Location | None = None
        self.fate = "killed"
        self.recalled: str | None = None

    def concerned(self) -> list[Member]:
        member = members.active(self.db, self.member_id)
        if member.kind == "director":
            raise CafleetError(
                "cannot deregister the root Director; use 'cafleet fleet delete' instead"
            )
        return [member]

    def deregister(self) -> None:
        members.deregister(self.db, self.member_id)

    async def closing(self) -> str:
        if self.members[0].pane_id:
            await seats.find(self.db, self.members[0])
            self.closed, self.fate = await close_seat(self.db, self.member_id)
        # While it is on the roster, so that what it has queued can still be stored.
        self.recalled = await hosts.recall(self.db, self.member_id)
        return "closed"

    async def tidying(self) -> str:
        if self.closed:
            await panes.owner(self.closed.pane).tidy(self.closed)
        return "tidied"

    async def delete(self) -> Removed:
        await self.run()
        self.raise_lock_fault(
            f"member {self.member_id}'s pane input remained busy for 5 seconds;"
            " member was not deleted."
        )
        placement, pane = self.members[0].placement, self.members[0].pane_id
        if placement and (fault := self.faults.get("closing")):
            raise CafleetError(
                f"kill_pane failed for pane {pane}: {fault}. The {placement.backend} server may be"
                " unreachable. Verify with 'cafleet doctor', then re-run the command."
            )
        if fault := self.faults.get("deregistering"):
            closed = f"pane {pane} was closed, but deregister failed: {fault}"
            raise CafleetError(closed) if self.closed else fault
        # What is left until now, `down` can still find after a crash.
        remarks = [self.recalled]
        private.of_member(self.db.real_path, self.member_id).remove()
        remarks += [await worktrees.remove(self.db, self.member_id)] if self.prune else []
        if fault := self.faults.get("tidying"):
            remarks.append(
                f"Member {self.member_id} was deregistered; optional layout restoration failed:"
                f" {fault}"
            )
        unplaced = "(pending — no pane)" if placement else "(no placement)"
        return Removed(
            f"{pane} ({self.fate})" if pane else unplaced, "\n".join(filter(None, remarks))
        )


async def close_seat(db: Database, member_id: int) -> tuple[Location | None, str]:
    """Close a member's pane and end its strays. Returns what was closed, and the pane's fate."""
    seat = seats.load(db, member_id)
    seen = await sight.look(db, seat) if seat else sight.UNSEATED
    if seen.lost and seen.view and not seen.view.dead:
        # What runs there now descends from the launch too, but it is a person's.
        return None, "left open: " + seen.detail
    closed = seen.view.location if seen.view else None
    if closed:
        await panes.owner(closed.pane).close(closed.pane)
    if mark := plans.mark(db, member_id):
        await processes.end(processes.marked(MARK_VARIABLE, mark))
    return closed, "already gone" if seen.state == "gone" else "killed"
