"""What each member of a fleet is doing now."""

from collections.abc import Iterable
from typing import NamedTuple

import trio

from cafleet.activity import Activity
from cafleet.members import launcher, observation
from cafleet.members.observation import Observation
from cafleet.members.worktrees import reading
from cafleet.members.worktrees.reading import CheckoutStatus
from cafleet.roles import Role
from cafleet.store import deliveries, doorbell, fleets, members, messages, monitors
from cafleet.store.connection import Database
from cafleet.store.private import project
from cafleet.store.private.database import DatabaseFolder
from cafleet.store.records import Member
from cafleet.text import one_line

UNINSTALLED = "its cafleet command has been uninstalled; run: cafleet setup"


class Status(NamedTuple):
    """One row of `fleet status`."""

    member_id: int
    name: str
    kind: Role
    state: Activity
    detail: str
    unacked: int
    held: str | None
    needs_attention: bool
    worktree: CheckoutStatus | None = None

    def record(self) -> dict[str, object]:
        """The row as JSON gives it."""
        keys = ("member_id", "name", "kind", "state", "detail", "unacked", "held")
        record = {key: getattr(self, key) for key in keys}
        return record | ({"worktree": self.worktree._asdict()} if self.worktree else {})


class Surveyed(NamedTuple):
    """A member, what a look found, and the row that follows from both."""

    member: Member
    seen: Observation
    status: Status


async def survey(db: Database, fleet_id: int) -> list[Surveyed]:
    """Look once at every member of a fleet."""
    fleets.live(db, fleet_id)
    roster = members.roster(db, fleet_id)
    observations = await observation.look_at_all(db, roster)
    dead_loop = monitors.died(db, fleet_id)
    has_monitor = any(member.kind is Role.MONITOR for member in roster)
    installation = DatabaseFolder(db.real_path).installation.read()
    is_uninstalled = bool(installation and not installation.exists())

    def status_of(member: Member, seen: Observation) -> Status:
        state, detail = seen.activity, one_line(seen.detail)
        answers_for_loop = member.kind is (Role.MONITOR if has_monitor else Role.DIRECTOR)
        if dead_loop and answers_for_loop and not seen.is_lost:
            state = Activity.FAILED if has_monitor else state
            detail += f"; the monitor loop (pid {dead_loop}) has died"
        is_cut_off = is_uninstalled and bool(seen.binding and seen.binding.token)
        unacked = messages.unread_count(db, member.member_id)
        hold = deliveries.hold(db, member.member_id) if unacked else None
        is_stuck = state.is_lost or state in (Activity.BLOCKED, Activity.FAILED)
        return Status(
            member_id=member.member_id,
            name=member.name,
            kind=member.kind,
            state=state,
            detail=f"{detail}; {UNINSTALLED}" if is_cut_off else detail,
            unacked=unacked,
            held=hold.reason if hold else None,
            needs_attention=is_stuck or is_cut_off or hold is not None,
        )

    with db.transaction("DEFERRED"):
        pairs = ((member, observations[member.member_id]) for member in roster)
        return [Surveyed(member, seen, status_of(member, seen)) for member, seen in pairs]


async def of_fleet(db: Database, fleet_id: int) -> list[Status]:
    """A fleet's rows, with the state of each worktree."""
    statuses = {row.member.member_id: row.status for row in await survey(db, fleet_id)}

    async def ask_git(member_id: int, tree: project.Worktree) -> None:
        checkout = await reading.status(tree)
        statuses[member_id] = statuses[member_id]._replace(worktree=checkout)

    async with trio.open_nursery() as nursery:
        for member_id, tree in project.worktrees(db.real_path).items():
            if member_id in statuses and tree.fleet_id == fleet_id:
                nursery.start_soon(ask_git, member_id, tree)
    return list(statuses.values())


def by_urgency(statuses: list[Status]) -> list[Status]:
    """Those that need attention first."""
    return sorted(statuses, key=lambda status: not status.needs_attention)


def start_missing_actors(db: Database, observations: Iterable[Observation]) -> None:
    """Start an actor for each of these members that is running and has none."""
    running = [seen.binding.member_id for seen in observations if seen.binding and not seen.is_lost]
    alive = doorbell.with_listeners(db.real_path, set(map(doorbell.life, running)))
    for member_id in running:
        if doorbell.life(member_id) not in alive:
            launcher.start_actor(db.real_path, member_id)
