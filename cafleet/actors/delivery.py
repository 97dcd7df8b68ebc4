"""The delivery machine's actor, and the same work done by a sender when that actor is dead."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal

import trio

from cafleet.actors.pane_input import Outcome, PaneInput, Result
from cafleet.actors.runner import Actor, Transition
from cafleet.machines.delivery import ASLEEP, DELIVERY, State, Trigger
from cafleet.machines.table import FAILED
from cafleet.members import bindings, launcher
from cafleet.members.waiting import ring_of, writing
from cafleet.store import deliveries, members
from cafleet.store.connection import Database
from cafleet.store.doorbell import Bell
from cafleet.store.private.member import folder_of
from cafleet.system import event_loop
from cafleet.system.concurrency import bare_errors

LONG_HOLD = 50

# Stores one of a machine's transitions, with its reason, for `member events`.
RecordEvent = Callable[[str, Transition, str | None], None]


class Delivery(Actor, table=DELIVERY):
    """Delivers one member's mail until it is cancelled."""

    logs_every_step = False

    def __init__(self, db: Database, member_id: int, bell: Bell, record: RecordEvent) -> None:
        super().__init__(f"member {member_id}")
        self.db, self.member_id, self.bell, self.record = db, member_id, bell, record
        self.folder = folder_of(db.real_path, member_id)
        self.holds = 0
        self.reason: str | None = None
        self._last_event: tuple[str, str | None] | None = None

    def checking(self) -> Literal[Trigger.QUIET, Trigger.MAIL]:
        self.bell.silence()
        member = members.find_active(self.db, self.member_id)
        if member and member.pane_id and _has_work(self.db, self.member_id, member.gets_mail_typed):
            return Trigger.MAIL
        self.holds = 0
        return Trigger.QUIET

    async def waiting(self) -> Literal[Trigger.WOKEN]:
        await ring_of(self.bell)
        return Trigger.WOKEN

    holding = parked = waiting

    async def delivering(self) -> Literal[Trigger.DELIVERED, Trigger.HELD, Trigger.REFUSED]:
        outcome = await deliver_next(self.db, self.member_id)
        self.reason = outcome.reason or None
        is_held = outcome.result in (Result.HELD, Result.MOVED)
        self.holds = self.holds + 1 if is_held else 0
        if outcome.is_fault:
            return Trigger.REFUSED
        return Trigger.HELD if is_held else Trigger.DELIVERED

    def has_held_long(self) -> bool:
        return self.holds >= LONG_HOLD

    def moved(self, transition: Transition) -> None:
        source, trigger, target = transition
        if target in ASLEEP:  # and so not on a message's way in
            self.leave_trail(self.folder)
        if target is State.STOPPED or not (source is State.DELIVERING or trigger is FAILED):
            return
        reason = self.reason if isinstance(trigger, Trigger) else str(self.faults[source])
        if trigger is Trigger.DELIVERED or (trigger, reason) != self._last_event:
            self._last_event = trigger, reason
            self.record(DELIVERY.name, transition, reason)


def _has_work(db: Database, member_id: int, gets_mail: bool) -> bool:
    has_mail = gets_mail and deliveries.waiting(db, member_id)
    return bool(has_mail or folder_of(db.real_path, member_id).notice.read())


async def deliver_next(db: Database, member_id: int) -> Outcome:
    """Type the line for a member's oldest waiting mail, or else a notice that waits for it."""
    member = members.find_active(db, member_id)
    if not (member and member.pane_id):
        return Outcome(Result.NOTHING)
    if member.gets_mail_typed and (waiting := deliveries.waiting(db, member_id)):
        outcome = await PaneInput(db, member).type()
        if outcome.result not in (Result.SENT, Result.NOTHING):
            async with writing(db):
                deliveries.record_hold(db, member_id, outcome.reason, outcome.is_fault, waiting[-1])
        return outcome
    pending = folder_of(db.real_path, member_id).notice
    if not (notice := pending.read()):
        return Outcome(Result.NOTHING)
    if (outcome := await PaneInput(db, member, notice.text).type()).result is Result.SENT:
        pending.forget()
    return outcome


def deliver_inline(db: Database, member_ids: Iterable[int], until: float) -> None:
    """Do the work of actors that are not running, and start them again for what comes later."""

    async def drain(member_id: int) -> None:
        outcome = await deliver_next(db, member_id)
        while outcome.result is Result.SENT and time.monotonic() < until:
            outcome = await deliver_next(db, member_id)
        if not outcome.is_fault and bindings.load(db, member_id):
            launcher.start_actor(db.real_path, member_id)

    async def drain_all() -> None:
        with bare_errors(), trio.move_on_after(max(0, until - time.monotonic()) + 10):
            async with trio.open_nursery() as nursery:
                for member_id in member_ids:
                    nursery.start_soon(partial(drain, member_id))

    event_loop.run(drain_all)
