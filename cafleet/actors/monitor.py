"""The monitor machine's actor."""

import os
from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

import trio

from cafleet.actors import pane_input
from cafleet.actors.pane_input import PaneInput, Result
from cafleet.actors.runner import Actor, Transition
from cafleet.errors import CafleetError
from cafleet.machines.monitor import AT_WORK, MONITOR, State, Trigger
from cafleet.members import lines, notifications
from cafleet.members.status import Status
from cafleet.members.supervisor import Finding, Review, Supervisor
from cafleet.members.waiting import ring_of, writing
from cafleet.roles import Role
from cafleet.store import doorbell, fleets, members, monitors
from cafleet.store.connection import Database
from cafleet.store.private.member import folder_of
from cafleet.system import processes
from cafleet.system.clock import now
from cafleet.system.output import Say

MOST_MISSED_BEATS = 3


class LoopSettings(NamedTuple):
    """How a loop runs."""

    tick: int  # seconds between ticks
    interval: int  # seconds between wakes of the monitor member; 0 for none
    supervise: bool


class LoopOutput(NamedTuple):
    """Where a loop's lines and its table go."""

    say: Say
    warn: Say
    show: Callable[[list[Status]], Awaitable[None]] | None = None


class Monitor(Actor, table=MONITOR):
    """Runs one fleet's loop."""

    logs_every_step = False

    def __init__(
        self,
        db: Database,
        fleet_id: int,
        bell: doorbell.Bell,
        settings: LoopSettings,
        output: LoopOutput,
    ) -> None:
        super().__init__(f"fleet {fleet_id}")
        self.db, self.fleet_id, self.bell = db, fleet_id, bell
        self.settings, self.output = settings, output
        self.supervisor = Supervisor(db, fleet_id, settings.tick)
        self.member = monitors.member(db, fleet_id)
        self.missed = 0
        self.runtime = monitors.Runtime()
        self.next_tick = trio.current_time()
        self.warning: str | None = None

    async def watch(self) -> None:
        """Run the machine, and raise whatever stopped it, even after a signal."""
        try:
            await self.run()
        finally:
            if fault := self.faults.get(State.CLEARING):
                self.faults[State.CLEARING] = CafleetError(f"monitor runtime clear failed: {fault}")
            if self.faults:
                raise CafleetError("\n".join(map(str, self.faults.values())))

    async def claiming(self) -> Literal[Trigger.CLAIMED]:
        tick, interval, _ = self.settings
        async with writing(self.db):
            monitors.claim(self.db, self.fleet_id, tick, interval, processes.running)
        return Trigger.CLAIMED

    async def announcing(self) -> Literal[Trigger.ANNOUNCED]:
        facts = f"fleet {self.fleet_id}, tick {self.settings.tick}s, pid {os.getpid()}"
        await self.output.say(f"monitor loop started ({facts})")
        return Trigger.ANNOUNCED

    async def beating(self) -> Literal[Trigger.BEATEN, Trigger.DISPLACED, Trigger.DELETED]:
        self.missed += 1
        async with writing(self.db):
            runtime = monitors.beat(self.db, self.fleet_id)
        self.missed = 0
        fleet = fleets.find(self.db, self.fleet_id)
        if not fleet or fleet.deleted_at:
            return Trigger.DELETED
        self.runtime = runtime or self.runtime
        return Trigger.BEATEN if runtime else Trigger.DISPLACED

    async def waking(self) -> Literal[Trigger.WOKEN, Trigger.SKIPPED]:
        db, fleet_id = self.db, self.fleet_id
        monitor, director = monitors.member(db, fleet_id), fleets.director(db, fleet_id)
        if not (monitor and monitor.pane_id and director):
            return Trigger.SKIPPED
        team = [member for member in members.roster(db, fleet_id) if member.kind is Role.MEMBER]
        outcome = await PaneInput(db, monitor, lines.wake(db, director, team)).type()
        if outcome.result is not Result.SENT:
            return Trigger.SKIPPED
        async with writing(db):
            at = monitors.stamp_wake(db, fleet_id)
        wake = "forced wake" if self.runtime.wake_requested_at else "wake"
        await self.output.say(
            f"{at} tick -> {wake} monitor {monitor.member_id} ({len(team)} members)"
        )
        return Trigger.WOKEN

    async def supervising(self) -> Literal[Trigger.SUPERVISED]:
        review = await self.supervisor.review()
        notes = [finding.summary for finding in review.findings]
        async with trio.open_nursery() as nursery:
            for finding in review.findings:
                nursery.start_soon(self._act_on, finding, review, notes)
        if self.runtime.wake_requested_at:
            async with writing(self.db):
                monitors.stamp_wake(self.db, self.fleet_id)
        # Printing comes last, so that a reader who has stalled keeps nobody from being told.
        for note in filter(None, notes):
            await self.output.say(f"{now()} {note}")
        if self.output.show:
            await self.output.show([row.status for row in review.rows])
        return Trigger.SUPERVISED

    async def _act_on(self, finding: Finding, review: Review, notes: list[str | None]) -> None:
        (member, seen, _), (_, alert, pings) = finding.row, finding.decision
        if pings and (await pane_input.ping(self.db, member)).result is not Result.SENT:
            await self.supervisor.note_failed_ping(finding)
        if alert and member.kind is Role.DIRECTOR:
            view = seen.view or next((row.seen.view for row in review.rows if row.seen.view), None)
            if not await notifications.call_person(member, seen.activity, alert.evidence, view):
                notes.append(
                    f"CAFLEET_NOTIFY_COMMAND failed, or took over {notifications.COMMAND_SECONDS}s"
                )

    async def sleeping(self) -> Literal[Trigger.TICK]:
        # Ticks keep to their grid, however long each one's work takes.
        if (late := trio.current_time() - self.next_tick) >= 0:
            self.next_tick += (late // self.settings.tick + 1) * self.settings.tick
        with trio.move_on_at(self.next_tick):
            if warning := self.warning:
                self.warning = None
                await self.output.warn(warning)
            await ring_of(self.bell)
        return Trigger.TICK

    async def clearing(self) -> Literal[Trigger.CLEARED]:
        async with writing(self.db):
            monitors.clear(self.db, self.fleet_id)
        return Trigger.CLEARED

    def supervises(self) -> bool:
        return self.settings.supervise

    def is_wake_due(self) -> bool:
        return self.runtime.is_due()

    def keeps_missing(self) -> bool:
        return self.missed >= MOST_MISSED_BEATS

    def moved(self, transition: Transition) -> None:
        source, _, target = transition
        if target is State.SLEEPING and source in AT_WORK and source in self.faults:
            self.warning = f"{source} failed, and is tried again: {self.faults.pop(source)}"
        if target in (State.SLEEPING, State.STOPPED) and self.member:
            self.leave_trail(folder_of(self.db.real_path, self.member.member_id))
