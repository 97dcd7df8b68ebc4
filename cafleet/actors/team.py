"""The team machine's actor: `up` and `down`.

Who belongs to a team is read from the private folder, never from the database.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import partial
from typing import Literal

import psutil
import trio

from cafleet import panes
from cafleet.activity import Activity
from cafleet.actors.creation import Creation, Order, sweep
from cafleet.actors.removal import Removal, Scope
from cafleet.actors.restart import Restart
from cafleet.actors.runner import Actor
from cafleet.errors import CafleetError, DeadlineError
from cafleet.machines.team import TEAM, State, Trigger
from cafleet.members import (
    alerts,
    bindings,
    launching,
    observation,
    projects,
    registration,
    specs,
    status,
    teams,
    tokens,
)
from cafleet.members.observation import Observation
from cafleet.members.teamfile import TeamFile
from cafleet.members.waiting import writing
from cafleet.members.worktrees import records as checkouts
from cafleet.panes import Site
from cafleet.roles import Role
from cafleet.store import fleets, members, monitors
from cafleet.store.connection import Database
from cafleet.store.private.member import MemberSpec, Occupant, StartMode, folder_of
from cafleet.store.private.project import TeamFolder
from cafleet.store.records import Member
from cafleet.system.backoff import Backoff
from cafleet.system.concurrency import acquire
from cafleet.system.files import is_inside
from cafleet.system.output import Say


class Team(Actor, table=TEAM):
    """Brings up the team of a file, or with none takes a fleet down.

    `caller_id` is the member whose pane this command runs in, which is never closed.
    """

    def __init__(
        self,
        db: Database,
        records: TeamFolder,
        say: Say,
        *,
        file: TeamFile | None = None,
        fleet_id: int = 0,
        caller_id: int | None = None,
    ) -> None:
        super().__init__("up" if file else f"down {fleet_id}")
        self.db, self.records, self.say, self._file = db, records, say, file
        self.fleet_id, self.caller_id = fleet_id, caller_id
        self.lock = records.lock("up.lock")
        self.errors: list[str] = []  # of single members, which do not stop the others
        self.is_new = False
        self.lost: list[tuple[Member, MemberSpec]] = []
        self.missing: list[MemberSpec] = []
        self.unconfirmed: dict[int, Observation | None] = {}
        self.deregistered = 0
        self.kept_worktrees: list[str] = []

    async def reconcile(self) -> None:
        """Run the machine, and raise whatever it could not do."""
        await self.run()
        for state, fault in self.faults.items():
            if state is State.CONFIRMING and isinstance(fault, DeadlineError):
                self._judge_slow_starters()
            elif state is State.LOCKING and isinstance(fault, DeadlineError):
                raise CafleetError("another 'cafleet up' or 'cafleet down' of this team is running")
            elif self.errors:
                self.errors.append(str(fault))
            else:
                raise fault
        if self.errors:
            again = "up" if self._file else f"down {self.fleet_id}"
            raise CafleetError(
                "\n".join([*self.errors, f"Fix that and run 'cafleet {again}' again."])
            )

    async def locking(self) -> Literal[Trigger.LOCKED]:
        await acquire(self.lock)
        await sweep(self.db)  # whoever had the lock may have been killed
        return Trigger.LOCKED

    # Up

    async def finding(self) -> Literal[Trigger.FOUND, Trigger.ABSENT]:
        db, place = self.db, self.file.place
        if not (known := self.records.project.read()):
            self._check_unrecorded()
            return Trigger.ABSENT
        self.fleet_id = known.fleet_id
        if known.folder != place.folder:
            await teams.follow_move(db, self.fleet_id, known.folder, place.folder)
            await self.say(f"The project has moved from {known.folder}. Restart members that run.")
        else:
            teams.check_in_place(db, known)
        if not self.file.exists and any(map(self._is_from_file, members.roster(db, self.fleet_id))):
            await self.say(f"{place.file} is missing. If it was renamed, run: cafleet up FILE")
        self.records.project.write(known._replace(team_file=place.file).seen_at(place.folder))
        on_roster = {member.member_id for member in members.roster(db, self.fleet_id)}
        await self._remove_remains(keep=on_roster | await self._still_running(but=on_roster))
        fleet = fleets.find(db, self.fleet_id)
        return Trigger.FOUND if fleet and not fleet.deleted_at else Trigger.ABSENT

    def _is_from_file(self, member: Member) -> bool:
        spec = specs.load(self.db, self.fleet_id, member.member_id)
        return bool(spec and spec.in_team_file and spec.role is Role.MEMBER)

    def _check_unrecorded(self) -> None:
        """Refuse to start a second team beside agents whose records have been deleted."""
        for whose, running in tokens.carriers_by_owner(self.db.real_path).items():
            is_recorded = folder_of(self.db.real_path, whose.member_id).spec.exists()
            if not is_recorded and any(_works_in(one, self.file.place.folder) for one in running):
                raise CafleetError(
                    f"agents of fleet {whose.fleet_id} run here, but cafleet's records of them have"
                    f" been deleted; end them first with: cafleet down {whose.fleet_id}"
                )

    async def _still_running(self, but: Collection[int]) -> set[int]:
        """Who runs on off the roster. Any member can write that, so it gets nobody killed here."""
        running = set()
        for member_id, role in bindings.launched_in(self.db, self.fleet_id).items():
            binding = None if member_id in but else bindings.load(self.db, member_id)
            if not binding or (await observation.look(self.db, binding)).is_lost:
                continue
            if role is Role.MEMBER:
                raise CafleetError(
                    f"member {member_id} is off the roster but still runs in pane"
                    f" {binding.pane.id}; end the team first with: cafleet down {self.fleet_id}"
                )
            running.add(member_id)
        return running

    async def founding(self) -> Literal[Trigger.FOUNDED]:
        file = self.file
        register = registration.as_director_of_new_fleet(file.name, self.records, file.place.file)
        order = Order(spec=file.director, register=register, site=await panes.own_site())
        director = await Creation(self.db, order).create()
        self.fleet_id, self.is_new = director.fleet_id, True
        self.unconfirmed[director.member_id] = None
        await self.say(f"Started the Director of fleet {self.fleet_id}.")
        return Trigger.FOUNDED

    async def surveying(self) -> Literal[Trigger.SURVEYED]:
        db, fleet_id = self.db, self.fleet_id
        if self.file.exists:
            self.records.defaults.write(self.file.defaults)
        roster = {member.member_id: member for member in members.roster(db, fleet_id)}
        existing = {i: spec for i in roster if (spec := specs.load(db, fleet_id, i))}
        if self.file.exists:
            self.missing, edited, remarks = teams.compare(self.file, existing)
            for member_id, spec in edited.items():
                specs.save(db, fleet_id, member_id, spec)
            existing |= edited
            for remark in remarks:
                await self.say(remark)
        older = [roster[member_id] for member_id in existing if member_id not in self.unconfirmed]
        observations = await observation.look_at_all(db, older)
        for member_id, seen in observations.items():
            if seen.activity is Activity.UNKNOWN and not seen.view:
                raise CafleetError(f"cannot tell who is running: {seen.detail}")
            if seen.is_lost:
                self.lost.append((roster[member_id], existing[member_id]))
            elif seen.progress is None or seen.activity is Activity.STARTING:
                self.unconfirmed[member_id] = seen
        status.start_missing_actors(db, observations.values())
        return Trigger.SURVEYED

    async def starting(self) -> Literal[Trigger.STARTED]:
        await self._start(Role.DIRECTOR, [])
        await self._start(Role.MEMBER, self.missing)
        # Last, or it would report those that are about to come back.
        monitor = specs.for_monitor(self.file.director.agent, self.file.place.folder)
        await self._start(
            Role.MONITOR, [] if monitors.member(self.db, self.fleet_id) else [monitor]
        )
        return Trigger.STARTED

    async def _start(self, role: Role, new: list[MemberSpec]) -> None:
        again = [(member, spec) for member, spec in self.lost if spec.role is role]
        if not (again or new):
            return
        site = await launching.site_among(self.db, members.roster(self.db, self.fleet_id))
        async with trio.open_nursery() as nursery:
            for member, spec in again:
                nursery.start_soon(
                    self._apart, spec.name, partial(self._restart, member, spec, site)
                )
            for spec in new:
                order = Order(spec=spec, register=registration.in_fleet(self.fleet_id), site=site)
                creation = Creation(self.db, order)
                nursery.start_soon(self._apart, spec.name, partial(self._create, creation, spec))
                await creation.registered.wait()  # so that ids follow the file's order

    async def _restart(self, member: Member, spec: MemberSpec, site: Site) -> None:
        member, resumed = await Restart(
            self.db, member, spec, StartMode.REJOIN, site=site
        ).restart()
        await self._note_start("Resumed" if resumed else "Restarted", member)

    async def _create(self, creation: Creation, spec: MemberSpec) -> None:
        try:
            if spec.host:  # a machine that is away must not keep the rest from coming back
                await launching.check_startable(spec)
            member = await creation.create()
        finally:
            creation.registered.set()
        if spec.in_team_file and not self.is_new:
            news = f"Member {member.member_id} ({member.name}) has joined: {member.description}"
            async with writing(self.db):
                alerts.tell_director(self.db, self.fleet_id, news)
        await self._note_start("Started", member)

    async def _note_start(self, verb: str, member: Member) -> None:
        self.unconfirmed[member.member_id] = None
        await self.say(
            f"{verb} {member.name} (member {member.member_id}) in pane {member.pane_id}."
        )

    async def confirming(self) -> Literal[Trigger.CONFIRMED]:
        pauses = Backoff(0.02, 0.25, factor=1.5)
        started = [
            m for m in members.roster(self.db, self.fleet_id) if m.member_id in self.unconfirmed
        ]
        # All of them each time, so that one which has ended meanwhile is not called running.
        while started:
            observations = await observation.look_at_all(self.db, started)
            for member in [one for one in started if observations[one.member_id].is_lost]:
                started.remove(member)
                detail = observations.pop(member.member_id).detail
                self.errors.append(
                    f"{member.name} (member {member.member_id}) did not stay up: {detail}"
                )
            self.unconfirmed = {
                i: seen for i, seen in observations.items() if not self._is_up(seen)
            }
            if not self.unconfirmed:
                break
            await trio.sleep(pauses.next())
        return Trigger.CONFIRMED

    def _is_up(self, seen: Observation) -> bool:
        if seen.binding and seen.binding.occupant is Occupant.SUPERVISOR:
            return monitors.is_listening(self.db, self.fleet_id)
        return seen.has_started

    def _judge_slow_starters(self) -> None:
        """Report those that cannot be seen. One that is only slow to draw is running."""
        for member_id, seen in self.unconfirmed.items():
            if not (seen and seen.activity is Activity.STARTING):
                detail = seen.detail if seen else "its multiplexer does not answer"
                self.errors.append(f"member {member_id} cannot be seen to run: {detail}")

    # Down

    async def stopping(self) -> Literal[Trigger.STOPPED]:
        launched = bindings.launched_in(self.db, self.fleet_id)
        roster = members.roster(self.db, self.fleet_id)
        self.deregistered = len(roster)
        others = [member for member in roster if member.kind is not Role.DIRECTOR]
        for role in (Role.MONITOR, Role.MEMBER):
            await self._remove(m.member_id for m in others if launched.get(m.member_id) is role)
        if self.errors:
            raise CafleetError(f"Fleet {self.fleet_id} is still up.")
        for member in others:
            if member.member_id not in launched and member.pane_id:
                await self.say(
                    f"Left pane {member.pane_id} open: cafleet did not start {member.name}."
                )
        return Trigger.STOPPED

    async def dissolving(self) -> Literal[Trigger.DISSOLVED]:
        for remark in (await Removal(self.db, Scope.FLEET, self.fleet_id).remove()).remarks:
            await self.say(remark)
        return Trigger.DISSOLVED

    async def clearing(self) -> Literal[Trigger.CLEARED]:
        await self._remove_remains(keep=set())
        # A Director that runs this keeps its pane, and the next `up` clears away what it leaves.
        if not (self.errors or bindings.launched_in(self.db, self.fleet_id)):
            projects.forget(self.db.real_path, self.fleet_id)
        return Trigger.CLEARED

    # Both

    async def _remove_remains(self, keep: set[int]) -> None:
        """Remove what is left of the fleet's members that are off its roster."""
        db, fleet_id = self.db, self.fleet_id
        trees = checkouts.of_fleet(db, fleet_id)
        judged = {i for i, tree in trees.items() if tree.path in self.kept_worktrees}
        known = {*bindings.launched_in(db, fleet_id), *trees} - keep - judged
        await self._remove(member_id for member_id in sorted(known) if member_id != self.caller_id)

    async def _remove(self, member_ids: Iterable[int]) -> None:
        async def remove(member_id: int) -> None:
            removed = await Removal(self.db, Scope.REMAINS, member_id).remove()
            self.kept_worktrees += [removed.kept_worktree] if removed.kept_worktree else []
            stopped = [f"Stopped {one.name} (member {member_id})." for one in removed.members]
            for line in (*stopped, *removed.remarks):
                await self.say(line)

        async with trio.open_nursery() as nursery:
            for member_id in member_ids:
                nursery.start_soon(self._apart, f"member {member_id}", partial(remove, member_id))

    async def _apart(self, who: str, job: Callable[[], Awaitable[None]]) -> None:
        """Do one member's part, so that its failure stops nobody else's."""
        try:
            await job()
        except CafleetError as error:
            self.errors.append(f"{who}: {error}")

    def releasing(self) -> Literal[Trigger.RELEASED]:
        self.lock.discard()
        self.records.remove_if_empty()
        return Trigger.RELEASED

    def is_going_up(self) -> bool:
        return self._file is not None

    @property
    def file(self) -> TeamFile:
        """The team file, on the way up."""
        assert self._file
        return self._file


def _works_in(process: psutil.Process, folder: str) -> bool:
    try:
        return is_inside(process.cwd(), folder)
    except psutil.Error:
        return False
