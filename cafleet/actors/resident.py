"""The member's actor: a small process that lives as long as its agent does."""

import gc
import sys
from contextlib import suppress
from functools import partial

import trio

from cafleet import actors
from cafleet.actors import alerts, delivery, seats, sight
from cafleet.actors.runner import Actor
from cafleet.actors.waiting import acquire, first_of, holding, ring_of
from cafleet.errors import CafleetError
from cafleet.machines.member import MEMBER
from cafleet.machines.table import FAILED
from cafleet.panes import processes
from cafleet.store import deliveries, doorbell, events, locks, members, monitors, private
from cafleet.store.connection import Database
from cafleet.store.format import connect

# Waking to find nothing to do is not an event.
ROUTINE = ("woken", "timeout", "quiet", "mail")


class Resident(Actor):
    table = MEMBER

    def __init__(self, db: Database, seat: seats.Seat, bell: doorbell.Bell) -> None:
        super().__init__()
        self.db, self.seat, self.bell = db, seat, bell
        self.member_id = seat.member_id
        self.holds = 0
        self.reason: str | None = None
        self._last_event: tuple[str, str | None] | None = None

    async def starting(self) -> str:
        """Seeing the agent once tells its process from a wrapper's, before either can exit."""
        pause = 0.05
        while not self.seat.process and not self._has_mail():
            seen = await sight.look(self.db, self.seat)
            if seen.state != "starting":
                break
            with trio.move_on_after(pause):
                await ring_of(self.bell)
            pause = min(pause * 1.5, 1)
        return "woken"

    async def checking(self) -> str:
        self.bell.silence()
        seat = seats.load(self.db, self.member_id)
        if not (seat and seat.pane == self.seat.pane):
            return "deleted"
        if not (member := members.find_active(self.db, self.member_id)):
            return "deleted"
        self.seat = seat
        if not (processes.find(seat.process) if seat.process else processes.running(seat.pane.pid)):
            self.reason = "its agent has ended"
            return "lost"
        if member.kind == "monitor" and (pid := monitors.died(self.db, member.fleet_id)):
            alerts.monitor_ended(self.db, member.fleet_id, f"its loop (pid {pid}) died")
        if self._has_mail() or private.of_member(self.db.real_path, self.member_id).read("note"):
            return "mail"
        self.holds = 0
        return "quiet"

    async def waiting(self) -> str:
        pid = self.seat.process.pid if self.seat.process else self.seat.pane.pid
        await first_of(partial(ring_of, self.bell), partial(processes.wait_for_exit, pid))
        return "woken"

    holding = parked = waiting

    async def delivering(self) -> str:
        outcome = await delivery.deliver_next(self.db, self.member_id)
        self.reason = outcome.reason or None
        if outcome.kind == "failed":
            raise CafleetError(outcome.reason)
        self.holds = self.holds + 1 if outcome.kind == "held" else 0
        return outcome.kind if outcome.kind in ("held", "lost") else "delivered"

    async def ending(self) -> str:
        if self._has_mail():
            newest = deliveries.waiting(self.db, self.member_id)[-1]
            deliveries.record_hold(self.db, self.member_id, self.reason or "", True, newest)
        member = members.find_active(self.db, self.member_id)
        # When the whole server has gone, so has the Director, and `up` brings both back.
        if (
            member
            and member.kind == "monitor"
            and member.placement
            and (await sight.look(self.db, self.seat)).state != "gone"
        ):
            # Whoever is deleting or restarting it holds this lock until that shows.
            async with holding(locks.pane_lock(self.db.real_path, member.placement)):
                if members.find_active(self.db, self.member_id) == member:
                    alerts.monitor_ended(self.db, member.fleet_id, "its pane has closed")
        return "recorded"

    def moved(self, source: str, trigger: str, target: str) -> None:
        if target not in ("checking", "delivering"):  # which are on a message's way in
            self.leave_trail(private.of_member(self.db.real_path, self.member_id))
        reason = str(self.faults[source]) if trigger == FAILED else self.reason
        repeated = (trigger, reason) == self._last_event and trigger != "delivered"
        if source != "starting" and (trigger in ROUTINE or repeated):
            return
        self._last_event = trigger, reason
        with suppress(CafleetError):  # a full disk must not end the actor
            events.record(self.db, self.member_id, MEMBER.name, (source, trigger, target), reason)

    def _has_mail(self) -> bool:
        reads_mail = self.seat.agent != seats.BUILT_IN
        return reads_mail and bool(deliveries.waiting(self.db, self.member_id))


async def live(database: str, member_id: int) -> None:
    only_one = private.of_member(database, member_id).lock("actor.lock")
    # The actor of an agent that was just replaced needs a moment to notice.
    with trio.move_on_after(2) as taken:
        await acquire(only_one)
    if taken.cancelled_caught:
        return
    db = connect(database)
    if (seat := seats.load(db, member_id)) and seat.agent != seats.LINK:
        with doorbell.listen(database, doorbell.actor(member_id)) as bell:
            await Resident(db, seat, bell).run()


if __name__ == "__main__":
    gc.freeze()
    actors.run(partial(live, sys.argv[1], int(sys.argv[2])))
