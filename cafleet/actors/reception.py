"""Receiving: `wait`, `listen` and `receive`. Each sleeps on the doorbell, with no event loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from cafleet import actors, agents, limits
from cafleet.actors import alerts, mail
from cafleet.errors import BusyError, CafleetError
from cafleet.store import deliveries, doorbell, fleets, members, messages
from cafleet.store.connection import Database
from cafleet.store.records import Member, Message
from cafleet.text import compact_json

# A tool that shares the database rings no bell.
CHECK_SECONDS = 1.0
OUTPUT_SECONDS = 5.0
MAX_NOTICES = 3


class Failure(NamedTuple):
    member_id: int
    message_id: int
    error: str


class Wait:
    """Waits for one member's mail. Meanwhile it stands in for the fleet's dead actors."""

    def __init__(self, db: Database, member_id: int) -> None:
        self.db, self.member_id = db, member_id
        self.failures: list[Failure] = []
        self._tried: dict[int, int] = {}  # by member, the newest message that has had its try

    def until_mail(self, seconds: float) -> list[Message]:
        deadline = time.monotonic() + seconds
        next_try = 0.0
        with doorbell.listen(self.db.real_path, doorbell.inbox(self.member_id)) as bell:
            while True:
                with suppress(BusyError):
                    with self.db.snapshot(max(deadline, time.monotonic() + 0.1)):
                        self.failures = self._failures()
                        fleet_id = members.active(self.db, self.member_id).fleet_id
                        fleets.live(self.db, fleet_id)
                        if unread := messages.poll(self.db, self.member_id):
                            return unread
                    alerts.check_monitor(self.db, fleet_id)
                    if next_try <= time.monotonic() < deadline and self._retry_one(fleet_id):
                        next_try = time.monotonic() + CHECK_SECONDS
                        continue
                if time.monotonic() >= deadline:
                    return []
                bell.wait(min(CHECK_SECONDS, deadline - time.monotonic()))

    def _retry_one(self, fleet_id: int) -> bool:
        roster = members.roster(self.db, fleet_id)
        for member in sorted(roster, key=lambda member: self._tried.get(member.member_id, 0)):
            recipient = member.member_id
            if recipient == self.member_id or not (mail.is_typed_into(member) and member.pane_id):
                continue
            newest = max(deliveries.waiting(self.db, recipient), default=0)
            if newest > self._tried.get(recipient, 0):
                self._tried[recipient] = newest
                if doorbell.without_actor(self.db.real_path, [recipient]):
                    from cafleet.actors.delivery import stand_in

                    actors.run(partial(stand_in, self.db, [recipient], time.monotonic() + 1))
                return True
        return False

    def _failures(self) -> list[Failure]:
        found = [
            Failure(member_id, message_id, mail.not_notified(message_id, member_id, hold.reason))
            for member_id in self._tried
            if (hold := deliveries.hold(self.db, member_id)) and hold.failed
            for message_id in deliveries.waiting(self.db, member_id)
            if message_id <= hold.through_message_id
        ]
        return sorted(found, key=lambda failure: failure.message_id)


def stream(
    db: Database, member_id: int, lease: float | None
) -> Iterator[tuple[dict[str, Any], float]]:
    """`listen`'s records, each with the time by which it has to be written."""
    expiry = time.monotonic() + (lease or math.inf)

    def due() -> float:
        return min(expiry, time.monotonic() + OUTPUT_SECONDS)

    with db.snapshot(expiry):
        subject = members.active(db, member_id)
        fleets.live(db, subject.fleet_id)
        _closure(db, subject)
    emitted: set[int] = set()
    reason = None
    with doorbell.listen(db.real_path, doorbell.inbox(member_id)) as bell:
        yield {"event": "ready", "member_id": member_id, "fleet_id": subject.fleet_id}, due()
        while time.monotonic() < expiry:
            try:
                with db.snapshot(expiry):
                    if reason := _closure(db, subject):
                        break
                    unread = messages.unread_ids(db, member_id)
            except BusyError:
                if time.monotonic() < expiry:
                    raise
                break
            # One body at a time, so a slow reader holds back the reading too.
            for message_id in (i for i in unread if i not in emitted and time.monotonic() < expiry):
                message = messages.get(db, message_id)
                if message.status_state == "input_required":
                    yield {"event": "message", "message": message._asdict()}, due()
            emitted = set(unread)
            with suppress(BusyError):
                alerts.check_monitor(db, subject.fleet_id)
            bell.wait(min(CHECK_SECONDS, expiry - time.monotonic()))
    closed = {"event": "closed", "member_id": member_id, "reason": reason or "timeout"}
    yield closed, time.monotonic() + OUTPUT_SECONDS


def _closure(db: Database, subject: Member) -> str | None:
    """Why a listener should close in the ordinary way. Any other change is an error."""
    fleet, member = fleets.get(db, subject.fleet_id), members.find(db, subject.member_id)
    if fleet.deleted_at:
        return "fleet_deleted"
    if not member or member.fleet_id != fleet.fleet_id:
        raise CafleetError(f"member {subject.member_id} is no longer in fleet {fleet.fleet_id}")
    if member.status != "active":
        return "member_inactive"
    director = members.find_active(db, fleet.director_member_id or 0)
    if not (director and director.fleet_id == fleet.fleet_id and director.pane_id):
        raise CafleetError(f"fleet {fleet.fleet_id} has no active root Director with a placement")
    return None


class TooLong(NamedTuple):
    message_id: int
    parts: int


class Batch(NamedTuple):
    messages: list[Message]
    too_long: list[TooLong]
    remaining: int  # unread after this batch, the too long included


def receive(db: Database, member_id: int, seconds: float, show: Callable[[Batch], None]) -> None:
    """Show as much as the member's agent will pass on uncut, and only then acknowledge it."""
    placement = members.active(db, member_id).placement
    if seconds:
        Wait(db, member_id).until_mail(seconds)
    most = agents.named(placement.coding_agent).output_bytes if placement else limits.PART_BYTES
    most -= 150 * MAX_NOTICES
    unread = messages.unread_ids(db, member_id)
    shown: list[Message] = []
    too_long: list[TooLong] = []
    size = lines = 0
    for message in map(partial(messages.get, db), unread):
        # JSON is the longer of the two forms.
        needs = len(compact_json(message._asdict()).encode()), message.text.count("\n") + 3
        if needs[0] > most or needs[1] > limits.OUTPUT_LINES:
            if len(too_long) < MAX_NOTICES:
                too_long.append(TooLong(message.message_id, len(limits.parts(message.text))))
            continue
        size, lines = size + needs[0], lines + needs[1]
        if size > most or lines > limits.OUTPUT_LINES:
            break
        shown.append(message)
    show(Batch(shown, too_long, len(unread) - len(shown)))
    if shown:
        messages.ack_all(db, [message.message_id for message in shown])
