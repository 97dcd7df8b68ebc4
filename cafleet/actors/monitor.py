"""The monitor loop's actor."""

import os
from collections.abc import Callable
from typing import NamedTuple

import trio

from cafleet import panes
from cafleet.actors import pings
from cafleet.actors.runner import Actor
from cafleet.actors.supervisor import Supervisor
from cafleet.actors.typist import Typist
from cafleet.actors.waiting import ring_of
from cafleet.errors import CafleetError
from cafleet.machines.monitor import MONITOR
from cafleet.machines.table import FAULTS
from cafleet.panes import processes
from cafleet.store import doorbell, fleets, members, monitors, private
from cafleet.store.connection import Database


class Cadence(NamedTuple):
    tick: int
    interval: int


class Monitor(Actor):
    table = MONITOR

    def __init__(
        self,
        db: Database,
        fleet_id: int,
        cadence: Cadence,
        say: Callable[[str], None],
        warn: Callable[[str], None],
        supervisor: Supervisor | None = None,
    ) -> None:
        super().__init__()
        self.db, self.fleet_id, self.cadence = db, fleet_id, cadence
        self.say, self.warn, self.supervisor = say, warn, supervisor
        self.member = monitors.member(db, fleet_id)
        self.missed = 0
        self.runtime = monitors.Runtime()
        self.next_tick = 0.0
        self.bell: doorbell.Bell

    async def watch(self) -> None:
        fleets.live(self.db, self.fleet_id)
        panes.from_environment()
        with doorbell.listen(self.db.real_path, doorbell.monitor(self.fleet_id)) as self.bell:
            try:
                await self.run()
            finally:
                if fault := self.faults.get("clearing"):
                    self.faults["clearing"] = CafleetError(f"monitor runtime clear failed: {fault}")
                if self.faults:
                    raise CafleetError("\n".join(map(str, self.faults.values())))

    async def claiming(self) -> str:
        monitors.claim(self.db, self.fleet_id, *self.cadence, processes.running)
        self.next_tick = trio.current_time()
        return "claimed"

    async def announcing(self) -> str:
        facts = f"fleet {self.fleet_id}, tick {self.cadence.tick}s, pid {os.getpid()}"
        self.say(f"monitor loop started ({facts})")
        return "announced"

    async def beating(self) -> str:
        self.missed += 1
        runtime = monitors.beat(self.db, self.fleet_id)
        self.missed = 0
        if fleets.get(self.db, self.fleet_id).deleted_at:
            return "deleted"
        self.runtime = runtime or self.runtime
        return "beaten" if runtime else "displaced"

    async def waking(self) -> str:
        monitor = monitors.member(self.db, self.fleet_id)
        if not (monitor and monitor.pane_id):
            return "skipped"
        director_id = fleets.get(self.db, self.fleet_id).director_member_id or 0
        team = [m for m in members.roster(self.db, self.fleet_id) if m.kind == "member"]
        line = pings.wake_line(self.db, self.fleet_id, members.active(self.db, director_id), team)
        if (await Typist(self.db, monitor, line).type()).kind != "sent":
            return "skipped"
        at = monitors.stamp_wake(self.db, self.fleet_id)
        wake = "forced wake" if self.runtime.wake_requested_at else "wake"
        self.say(f"{at} tick -> {wake} monitor {monitor.member_id} ({len(team)} members)")
        return "woken"

    async def supervising(self) -> str:
        assert self.supervisor
        await self.supervisor.tick()
        if self.runtime.wake_requested_at:
            monitors.stamp_wake(self.db, self.fleet_id)
        return "supervised"

    async def sleeping(self) -> str:
        # Ticks keep to their grid, however long each one's work takes.
        if (late := trio.current_time() - self.next_tick) >= 0:
            self.next_tick += (late // self.cadence.tick + 1) * self.cadence.tick
        with trio.move_on_at(self.next_tick):
            await ring_of(self.bell)
        return "tick"

    async def clearing(self) -> str:
        monitors.clear(self.db, self.fleet_id)
        return "cleared"

    def moved(self, source: str, trigger: str, target: str) -> None:
        if target in ("sleeping", "stopped") and self.member:
            self.leave_trail(private.of_member(self.db.real_path, self.member.member_id))
        if trigger in FAULTS and target == "sleeping":
            self.warn(f"{source} failed, and is tried again: {self.faults.pop(source)}")
