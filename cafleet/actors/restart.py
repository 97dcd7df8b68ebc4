"""The restart machine's actor."""

from typing import Literal, NamedTuple

import trio

from cafleet import panes
from cafleet.actors.runner import Actor
from cafleet.errors import CafleetError, DeadlineError
from cafleet.machines.restart import RESTART, State, Trigger
from cafleet.members import (
    attempts,
    commands,
    launcher,
    launching,
    observation,
    prompts,
    specs,
    stopping,
)
from cafleet.members.commands import Prepared
from cafleet.members.waiting import writing
from cafleet.members.worktrees import restoring
from cafleet.panes import Site
from cafleet.panes.base import Location
from cafleet.roles import Role
from cafleet.store import fleets, incidents, locks, members, monitors
from cafleet.store.connection import Database
from cafleet.store.private import hosts, project
from cafleet.store.private.member import Grants, MemberSpec, Notice, StartMode, folder_of
from cafleet.store.records import Member
from cafleet.system import log, output
from cafleet.system.backoff import Backoff
from cafleet.system.concurrency import acquire

SPLITTABLE_ROWS = 4


class Restarted(NamedTuple):
    """A member in its new pane."""

    member: Member
    resumed: bool  # its conversation goes on


class Restart(Actor, table=RESTART):
    """Starts a member's agent again. `grants` replace those that it has, but only on success.

    The new pane takes the old one's place. Without one, it goes to `site` or beside a teammate.
    """

    def __init__(
        self,
        db: Database,
        member: Member,
        spec: MemberSpec,
        mode: StartMode,
        *,
        site: Site | None = None,
        grants: Grants | None = None,
        awaited: bool = False,
    ) -> None:
        super().__init__(f"member {member.member_id}")
        self.db, self.member, self.spec, self.mode = db, member, spec, mode
        self.site, self.grants, self.awaited = site, grants, awaited
        self._earlier_grants = Grants()
        self.member_id = member.member_id
        self.folder = folder_of(db.real_path, self.member_id)
        self.lock = self.folder.lock("restart.lock")
        # While the old pane's lock is held, nobody types there and its closing is no news.
        self.pane_lock = member.placement and locks.pane_lock(db.real_path, member.placement)
        self.argv = launcher.argv(self.folder, self.lock)
        self._prepared: Prepared | None = None
        self._location: Location | None = None
        self._closed: Location | None = None

    async def restart(self) -> Restarted:
        """Run the machine, and return the member or raise what went wrong."""
        if await self.run() is State.RESTARTED:
            assert self._prepared
            self.leave_trail(self.folder)
            member = members.active(self.db, self.member_id)
            return Restarted(member=member, resumed=self._prepared.resumes)
        state, fault = next(item for item in self.faults.items() if item[0] is not State.TIDYING)
        if state is State.LOCKING and isinstance(fault, DeadlineError):
            raise CafleetError(
                f"member {self.member_id}'s pane remained busy; it was not restarted."
            )
        raise fault

    async def locking(self) -> Literal[Trigger.LOCKED]:
        for lock in filter(None, (self.lock, self.pane_lock)):
            await acquire(lock)
        if members.active(self.db, self.member_id) != self.member:
            raise CafleetError(f"member {self.member_id} was just restarted by another command")
        return Trigger.LOCKED

    async def restoring(self) -> Literal[Trigger.RESTORED]:
        await restoring.restore(self.db, self.member_id, self.spec, output.warn)
        return Trigger.RESTORED

    def rendering(self) -> Literal[Trigger.RENDERED]:
        if self.spec.host:
            hosts.check_approved(self.spec.host)
        spec = specs.with_grants(self.spec, self.grants or self.folder.grants.read() or Grants())
        fleet_id = self.member.fleet_id
        self._prepared = commands.prepare(self.db, fleet_id, self.member_id, spec, self.mode)
        return Trigger.RENDERED

    async def splitting(self) -> Literal[Trigger.SPLIT]:
        assert self._prepared
        db, old = self.db, await observation.look_at(self.db, self.member)
        if old.view and not old.is_lost and old.view.screen.height >= SPLITTABLE_ROWS:
            multiplexer = panes.owner(old.view.location.pane)
            self._location = await multiplexer.open_over(old.view.location, self.argv)
        else:
            team = members.roster(db, self.member.fleet_id)
            site = self.site or await launching.site_among(db, team)
            self._location = await launching.open_pane(db, self._prepared, site, self.argv)
        return Trigger.SPLIT

    async def launching(self) -> Literal[Trigger.LAUNCHED]:
        assert self._location
        await panes.owner(self._location.pane).launch(self._location.pane, self.argv)
        return Trigger.LAUNCHED

    async def stopping(self) -> Literal[Trigger.STOPPED]:
        # A database that cannot be written is found here, while the old agent still runs.
        async with writing(self.db):
            incidents.forget(self.db, self.member_id)
            if self.spec.role is Role.MONITOR:
                monitors.note_death(self.db, self.member.fleet_id)
        _, self._closed, remark = await stopping.stop_agent(self.db, self.member_id)
        if remark:
            log.note(remark)
        return Trigger.STOPPED

    async def placing(self) -> Literal[Trigger.PLACED]:
        assert self._prepared and self._location
        db, director_id = self.db, fleets.get(self.db, self.member.fleet_id).director_member_id
        # Its actor types this: opencode takes no prompt when it resumes.
        self.folder.notice.forget()
        goes_on = self._prepared.resumes and self.member.gets_mail_typed
        if goes_on and not incidents.has_finished(db, self.member_id, director_id):
            self.folder.notice.write(Notice(text=prompts.RESUMED_NOTE))
        async with writing(db):
            attempts.notify_again(db, self.member_id)
        await launching.place(db, self._prepared, self._location)
        if self.grants:
            self._earlier_grants = self.folder.grants.read() or Grants()
            self.folder.grants.write(self.grants)
        self.lock.discard()
        if self.pane_lock:
            self.pane_lock.discard()
        return Trigger.PLACED

    async def tidying(self) -> Literal[Trigger.TIDIED]:
        if self._closed:
            await panes.owner(self._closed.pane).tidy(self._closed)
        return Trigger.TIDIED

    async def confirming(self) -> Literal[Trigger.CONFIRMED]:
        pauses, member = Backoff(0.02, 0.25, factor=1.5), members.active(self.db, self.member_id)
        while True:
            (seen,) = (await observation.look_at_all(self.db, [member])).values()
            if seen.is_lost:
                raise CafleetError(
                    f"{member.name} (member {self.member_id}) did not stay up: {seen.detail}"
                )
            if seen.has_started:
                return Trigger.CONFIRMED
            await trio.sleep(pauses.next())

    def revoking(self) -> Literal[Trigger.REVOKED]:
        if self.grants:
            self.folder.grants.write(specs.common(self._earlier_grants, self.grants))
        return Trigger.REVOKED

    async def killing(self) -> Literal[Trigger.KILLED]:
        assert self._location
        self.folder.launch.forget()  # so that a launcher which outlives this starts nothing
        await panes.owner(self._location.pane).close(self._location.pane)
        return Trigger.KILLED

    def releasing(self) -> Literal[Trigger.RELEASED]:
        self.lock.discard()
        if self.pane_lock:
            self.pane_lock.release()
        return Trigger.RELEASED

    def is_awaited(self) -> bool:
        return self.awaited

    def has_worktree(self) -> bool:
        return project.worktree_file(self.db.real_path, self.member_id).exists()
