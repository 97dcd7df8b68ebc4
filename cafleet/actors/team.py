"""`up` and `down`: making the running fleet match its team file, and ending it.

Who belongs to a team is read from the private folder, never from the database.
"""

from collections.abc import Callable
from hashlib import sha256
from os import fsencode

import trio

from cafleet import panes
from cafleet.actors import alerts, hosts, plans, seats, sight, worktrees
from cafleet.actors.creation import Creation, check_startable
from cafleet.actors.plans import Plan
from cafleet.actors.removal import FleetRemoval, MemberRemoval, close_seat
from cafleet.actors.restart import Restart, site_among
from cafleet.actors.teamfile import Team
from cafleet.actors.waiting import holding
from cafleet.errors import CafleetError
from cafleet.panes import Site
from cafleet.store import fleets, members, monitors, private, unfinished
from cafleet.store.connection import Database
from cafleet.store.records import Fleet, Member

Say = Callable[[str], None]


def records(db: Database, team: Team) -> private.Folder:
    key = sha256(fsencode(team.path)).hexdigest()[:32]
    return private.of_database(db.real_path) / "teams" / key


class _Founding(Creation):
    """A new fleet, whose Director cafleet starts."""

    founds = True

    def __init__(self, db: Database, team: Team, site: Site) -> None:
        super().__init__(db, 0, team.director, site)
        self.team = team

    def register(self) -> int:
        fleet, director = fleets.create(self.db, self.team.name, self.pending)
        self.fleet_id = fleet.fleet_id
        # Before the commit, so that no fleet is ever without its record.
        records(self.db, self.team).write("fleet", (fleet.fleet_id, fleet.created_at), durable=True)
        return director.member_id


class Up:
    def __init__(self, db: Database, team: Team, say: Say) -> None:
        self.db, self.team, self.say = db, team, say
        self.errors: list[str] = []
        self.is_new = False

    async def run(self) -> Fleet:
        # A machine that is away must not keep the rest of a team from coming back.
        for plan in (self.team.director, *self.team.members):
            if not plan.host:
                await check_startable(plan)
        async with holding(records(self.db, self.team).lock("up.lock")):
            unfinished.sweep(self.db)
            if not (fleet := await self._existing()):
                founding = _Founding(self.db, self.team, await panes.own_site())
                fleet = fleets.get(self.db, (await founding.create()).fleet_id)
                self.is_new = True
                self.say(f"Started the Director of fleet {fleet.fleet_id}.")
            await self._reconcile(fleet.fleet_id)
        if self.errors:
            raise CafleetError("\n".join([*self.errors, "Fix that and run 'cafleet up' again."]))
        return fleet

    async def _existing(self) -> Fleet | None:
        fleet_id, created_at = records(self.db, self.team).read("fleet") or (0, None)
        fleet = fleets.find(self.db, fleet_id)
        # An id from a transaction that never committed is handed out again.
        if not fleet or fleet.created_at != created_at:
            return None
        active = {member.member_id for member in members.roster(self.db, fleet_id)}
        await self._check_strays(fleet_id, active)
        return None if fleet.deleted_at else fleet

    async def _check_strays(self, fleet_id: int, active: set[int]) -> None:
        """Being off the roster, which any member can write, never gets an agent killed here."""
        for member_id, plan in plans.of_fleet(self.db, fleet_id).items():
            seat = None if member_id in active else seats.load(self.db, member_id)
            if not seat or (await sight.look(self.db, seat)).lost:
                continue
            if plan.role == "member":
                raise CafleetError(
                    f"{plan.name} is off the roster but still runs in pane {seat.pane.id};"
                    f" end the team first with: cafleet down {fleet_id}"
                )
            active.add(member_id)
        await _clear_away(self.db, fleet_id, self.say, keep=active)

    async def _reconcile(self, fleet_id: int) -> None:
        db, started = self.db, plans.of_fleet(self.db, fleet_id)
        roster = [member for member in members.roster(db, fleet_id) if member.member_id in started]
        active = {member.member_id: started[member.member_id] for member in roster}
        missing = self._apply_edits(fleet_id, active)
        sights = await sight.look_at_all(db, roster)
        for seen in sights.values():
            if seen.state == "unknown" and not seen.view:
                raise CafleetError(f"cannot tell who is running: {seen.detail}")
        lost = [member for member in roster if sights[member.member_id].lost]

        async def start(role: str, new: list[Plan]) -> None:
            again = [member for member in lost if active[member.member_id].role == role]
            if not (again or new):
                return
            site = await site_among(
                db, members.roster(db, fleet_id)[:1] if role != "director" else roster
            )
            jobs: list[Creation] = [
                Restart(db, one, active[one.member_id], site, "rejoin") for one in again
            ]
            async with trio.open_nursery() as nursery:
                for job in (*jobs, *(Creation(db, fleet_id, plan, site) for plan in new)):
                    nursery.start_soon(self._start, job)
                    await job.registered.wait()  # so that ids follow the file's order

        await start("director", [])
        await start("member", missing)
        # Last, or it would report those that are about to come back.
        monitor = plans.for_monitor(self.team.director.agent)
        await start("monitor", [] if monitors.member(db, fleet_id) else [monitor])

    def _apply_edits(self, fleet_id: int, active: dict[int, Plan]) -> list[Plan]:
        """Bring the stored plans up to date, and return those of members that do not exist."""
        wanted = {(plan.role, plan.name): plan for plan in (self.team.director, *self.team.members)}
        for member_id, plan in sorted(active.items(), key=lambda item: not item[1].listed):
            if not plan.listed:
                if wanted.pop((plan.role, plan.name), None):
                    self.say(
                        f"{plan.name} was started by hand, as member {member_id}, and stays so."
                    )
                continue
            who = f"{plan.name} (member {member_id})"
            if not (edited := wanted.pop((plan.role, plan.name), None)):
                self.say(f"{who} is no longer in the file: cafleet member delete {member_id}")
                continue
            fixed = {key: getattr(plan, key) for key in ("agent", "cwd", "worktree", "host")}
            if edited._replace(**fixed) != edited:
                self.say(f"{who} keeps its agent and its place until it is deleted.")
                edited = plan._replace(allow=edited.allow, dirs=edited.dirs)
            if edited != plan:
                plans.save(self.db, fleet_id, member_id, edited)
                active[member_id] = edited
                if edited._replace(prompt=plan.prompt) != plan:
                    self.say(f"{who} changes at its next start: cafleet member restart {member_id}")
        return [plan for plan in wanted.values() if plan.role == "member"]

    async def _start(self, job: Creation) -> None:
        try:
            if job.plan.host and not job.restarts:
                await check_startable(job.plan)
            member = await job.create()
        except CafleetError as error:
            self.errors.append(f"{job.plan.name}: {error}")
            return
        finally:
            job.registered.set()
        if not (job.restarts or self.is_new) and job.plan.listed:
            news = f"Member {member.member_id} ({member.name}) has joined: {member.description}"
            alerts.tell_director(self.db, member.fleet_id, news)
        verb = "Started"
        if isinstance(job, Restart):
            verb = "Resumed" if job.resumed else "Restarted"
        self.say(f"{verb} {job.plan.name} (member {member.member_id}) in pane {member.pane_id}.")


async def _clear_away(db: Database, fleet_id: int, say: Say, keep: set[int]) -> list[str]:
    """End what is left of members that are off the roster. Returns the worktrees that stay."""
    for member_id in plans.of_fleet(db, fleet_id).keys() - keep:
        if not plans.is_caller(db, member_id):
            await close_seat(db, member_id)
            if remark := await hosts.recall(db, member_id):
                say(remark)
            private.of_member(db.real_path, member_id).remove()
    kept = []
    for member_id, tree in worktrees.of_fleet(db, fleet_id).items():
        if member_id not in keep and (remark := await worktrees.remove(db, member_id)):
            say(remark)
            kept.append(tree.path)
    return kept


async def down(db: Database, fleet_id: int, say: Say) -> tuple[int, list[str]]:
    """The monitor first, then the members, then the fleet. Returns how many, and kept worktrees."""
    fleets.get(db, fleet_id)
    started, roster = plans.of_fleet(db, fleet_id), members.roster(db, fleet_id)

    async def stop(member: Member) -> None:
        if remark := (await MemberRemoval(db, member.member_id, prune=False).delete()).remark:
            say(remark)
        say(f"Stopped {member.name} (member {member.member_id}).")

    for role in ("monitor", "member"):
        async with trio.open_nursery() as nursery:
            for member in roster:
                plan = started.get(member.member_id)
                if plan and plan.role == role and member.kind != "director":
                    nursery.start_soon(stop, member)
    for member in members.roster(db, fleet_id):
        if member.member_id not in started and member.kind != "director" and member.pane_id:
            say(f"Left pane {member.pane_id} open: cafleet did not start {member.name}.")
    await FleetRemoval(db, fleet_id).delete()
    return len(roster), await _clear_away(db, fleet_id, say, keep=set())


async def show_director(db: Database, fleet: Fleet) -> None:
    if (seat := seats.load(db, fleet.director_member_id or 0)) and (
        view := (await sight.look(db, seat)).view
    ):
        await panes.owner(seat.pane).show(view.location)
