"""What each member of a fleet is doing now."""

from collections.abc import Callable
from typing import NamedTuple

import trio

from cafleet.actors import sight, worktrees
from cafleet.actors.sight import Sight
from cafleet.store import deliveries, fleets, members, messages, monitors
from cafleet.store.connection import Database
from cafleet.store.records import Member
from cafleet.text import one_line

LOOK_SECONDS = 1


class Status(NamedTuple):
    member_id: int
    name: str
    kind: str
    state: str
    detail: str
    unacked: int
    held: str | None
    worktree: worktrees.Standing | None = None

    def record(self) -> dict[str, object]:
        *common, _ = self._asdict().items()
        return dict(common) | ({"worktree": self.worktree._asdict()} if self.worktree else {})

    @property
    def needs_attention(self) -> bool:
        return self.state in ("blocked", "failed", "exited", "gone") or self.held is not None


class Row(NamedTuple):
    member: Member
    seen: Sight
    status: Status


async def survey(db: Database, fleet_id: int) -> list[Row]:
    fleets.live(db, fleet_id)
    roster = members.roster(db, fleet_id)
    sights = await sight.look_at_all(db, roster)
    dead_loop = monitors.died(db, fleet_id)
    host = "monitor" if any(member.kind == "monitor" for member in roster) else "director"
    rows = []
    with db.transaction("DEFERRED"):
        for member in roster:
            seen = sights[member.member_id]
            state, detail = seen.state, one_line(seen.detail)
            if dead_loop and member.kind == host and not seen.lost:
                state = "failed" if host == "monitor" else state
                detail += f"; the monitor loop (pid {dead_loop}) has died"
            unacked = messages.unread_count(db, member.member_id)
            hold = deliveries.hold(db, member.member_id) if unacked else None
            about = member.member_id, member.name, member.kind, state, detail
            rows.append(Row(member, seen, Status(*about, unacked, hold and hold.reason)))
    return rows


async def of_fleet(db: Database, fleet_id: int) -> list[Status]:
    statuses = {row.member.member_id: row.status for row in await survey(db, fleet_id)}

    async def ask_git(member_id: int, tree: worktrees.Worktree) -> None:
        standing = await worktrees.standing(tree)
        statuses[member_id] = statuses[member_id]._replace(worktree=standing)

    async with trio.open_nursery() as nursery:
        for member_id, tree in worktrees.of_fleet(db, fleet_id).items():
            if member_id in statuses:
                nursery.start_soon(ask_git, member_id, tree)
    return list(statuses.values())


async def changes(db: Database, fleet_id: int, show: Callable[[list[Status]], None]) -> None:
    """Show the fleet whenever it differs, until it is deleted. Screens ring no bell."""
    shown = await of_fleet(db, fleet_id)
    show(by_urgency(shown))
    while True:
        await trio.sleep(LOOK_SECONDS)
        if fleets.get(db, fleet_id).deleted_at:
            return
        if shown != (shown := await of_fleet(db, fleet_id)):
            show(by_urgency(shown))


def by_urgency(statuses: list[Status]) -> list[Status]:
    return sorted(statuses, key=lambda status: not status.needs_attention)
