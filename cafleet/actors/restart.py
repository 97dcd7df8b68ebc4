"""Starting a member's agent again, in the conversation that it had."""

from collections.abc import Sequence

from cafleet import panes
from cafleet.actors import launches, plans, prompts, removal, sight, worktrees
from cafleet.actors.creation import Creation, check_startable
from cafleet.actors.plans import Plan
from cafleet.actors.typist import point_again
from cafleet.actors.waiting import holding
from cafleet.errors import CafleetError
from cafleet.panes import Site
from cafleet.store import approvals, episodes, locks, members, monitors, private
from cafleet.store.connection import Database
from cafleet.store.records import Member


class Restart(Creation):
    """`how` is fresh or resume; or rejoin, which leaves running an agent on another machine."""

    restarts = True

    def __init__(self, db: Database, member: Member, plan: Plan, site: Site, how: str) -> None:
        super().__init__(db, member.fleet_id, plan, site)
        self.member, self.member_id, self.how = member, member.member_id, how
        self.folder = private.of_member(db.real_path, self.member_id)
        # Not among the unfinished: a restart that is killed leaves its member on the roster.
        self.marker = self.folder.lock("restart.lock")
        self.resumed = False

    async def create(self) -> Member:
        # While the old pane's lock is held, nobody types there and its closing is no news.
        async with holding(
            locks.pane_lock(self.db.real_path, self.member.placement or self.pending)
        ):
            return await super().create()

    async def registering(self) -> str:
        if members.active(self.db, self.member_id) != self.member or not self.marker.take():
            raise CafleetError(f"member {self.member_id} is being restarted by another command")
        return "registered"

    async def branching(self) -> str:
        await worktrees.restore(self.db, self.member_id)
        return "branched"

    async def unseating(self) -> str:
        if self.plan.host:
            approvals.check_approved(self.plan.host)
        else:
            launches.working_folder(self.db, self.member_id, self.plan)  # before it is too late
        if self.plan.role == "monitor":
            with self.db.transaction():
                monitors.note_death(self.db, self.fleet_id)
        await removal.close_seat(self.db, self.member_id)
        return "unseated"

    async def rendering(self) -> str:
        ids = self.ids
        self.resumed = launches.write(self.db, ids, self.plan, self.marker.path, self.how)
        done = episodes.has_finished(self.db, self.member_id, ids.director_member_id or 0)
        # Its actor types this: opencode takes no prompt when it resumes.
        self.folder.write("note", prompts.RESUMED_NOTE if self.resumed and not done else None)
        with self.db.transaction():
            episodes.forget(self.db, self.member_id)
            point_again(self.db, self.member_id)
        return "rendered"


def restartable(db: Database, member_id: int) -> tuple[Member, Plan]:
    member = members.active(db, member_id)
    if not (plan := plans.load(db, member.fleet_id, member_id)):
        raise CafleetError(f"member {member_id} was not started by cafleet, so it cannot restart")
    if plans.is_caller(db, member_id):
        raise CafleetError(f"member {member_id} cannot restart itself; run this in another pane")
    return member, plan


async def site_among(db: Database, team: Sequence[Member]) -> Site:
    """Beside the first of these that is still running, or else the caller."""
    sights = await sight.look_at_all(db, team)
    for seen in (sights[member.member_id] for member in team):
        if seen.view and not seen.lost:
            return Site.beside(seen.view.location)
    return await panes.own_site()


async def restart(db: Database, member_id: int, fresh: bool = False) -> tuple[Member, bool]:
    """The member in its new pane, and whether its conversation was resumed."""
    member, plan = restartable(db, member_id)
    await check_startable(plan._replace(worktree=False))
    others = [one for one in members.roster(db, member.fleet_id) if one != member]
    unlinked = plan.host and (await sight.look_at_all(db, [member]))[member_id].lost
    how = "fresh" if fresh else "rejoin" if unlinked else "resume"
    again = Restart(db, member, plan, await site_among(db, others), how)
    return await again.create(), again.resumed


async def grant(
    db: Database, member_id: int, allow: Sequence[str], dirs: Sequence[str]
) -> tuple[Member, bool]:
    """An agent reads its permissions only when it starts."""
    _, plan = restartable(db, member_id)
    folder = private.of_member(db.real_path, member_id)
    folders = (
        dirs if plan.host else [plans.folder_at(path, plans.working_directory()) for path in dirs]
    )
    before = folder.read("grants") or ((), ())
    after = [sorted({*old, *new}) for old, new in zip(before, (allow, folders), strict=True)]
    folder.write("grants", after, durable=True)
    return await restart(db, member_id)
