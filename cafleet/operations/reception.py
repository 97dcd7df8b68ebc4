"""Waiting for mail: `wait`, `listen` and `receive`. Each sleeps on the doorbell, with no loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum, auto
from functools import partial
from typing import NamedTuple

from cafleet import agents, limits
from cafleet.errors import BusyError, CafleetError
from cafleet.members import alerts, verdicts
from cafleet.operations import mail, names
from cafleet.operations.caller import Caller
from cafleet.operations.names import MemberRef
from cafleet.store import deliveries, doorbell, fleets, locks, members, messages
from cafleet.store.connection import Database
from cafleet.store.records import Member, Message
from cafleet.system.backoff import Backoff
from cafleet.text import compact_json

# A tool that shares the database rings no bell.
CHECK_SECONDS = 1.0
OUTPUT_SECONDS = 5.0
MAX_NOTICES = 3
NOTICE_BYTES = 150


class Failure(NamedTuple):
    """A teammate's message that could not be typed in."""

    member_id: int
    message_id: int
    error: str


class Wait:
    """Waits for one member's mail. Meanwhile it delivers for the fleet's dead actors."""

    def __init__(self, db: Database, member_id: int) -> None:
        self.db, self.member_id = db, member_id
        self.failures: list[Failure] = []
        self._tried: dict[int, int] = {}  # by member, the newest message that has had its try

    def until_mail(self, seconds: float) -> list[Message]:
        """The unread mail as soon as there is any, or nothing after so long."""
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
                    alerts.report_dead_loop(self.db, fleet_id)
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
            if recipient == self.member_id or not (member.gets_mail_typed and member.pane_id):
                continue
            newest = max(deliveries.waiting(self.db, recipient), default=0)
            if newest > self._tried.get(recipient, 0):
                self._tried[recipient] = newest
                if verdicts.without_actor(self.db, [recipient]):
                    mail.deliver_inline(self.db, [recipient], time.monotonic() + 1)
                return True
        return False

    def _failures(self) -> list[Failure]:
        found = [
            Failure(
                member_id=member_id,
                message_id=message_id,
                error=verdicts.not_notified(message_id, member_id, hold.reason),
            )
            for member_id in self._tried
            if (hold := deliveries.hold(self.db, member_id)) and hold.failed
            for message_id in deliveries.waiting(self.db, member_id)
            if message_id <= hold.through_message_id
        ]
        return sorted(found, key=lambda failure: failure.message_id)


def wait(caller: Caller, member: MemberRef) -> Wait:
    """A wait for a member's mail. Its failures can be read even after it has raised."""
    return Wait(caller.db, names.reader(caller, "message wait", member))


class Closure(StrEnum):
    """Why a listener closed in the ordinary way."""

    TIMEOUT = auto()
    MEMBER_INACTIVE = auto()
    FLEET_DELETED = auto()


class Ready(NamedTuple):
    """A listener's first event."""

    member_id: int
    fleet_id: int


class Closed(NamedTuple):
    """A listener's last event."""

    member_id: int
    reason: Closure


def listen(
    caller: Caller, member: MemberRef, lease: float | None
) -> Iterator[tuple[Ready | Message | Closed, float]]:
    """A member's unread mail as it comes. Each event has the time by which it must be written."""
    db, member_id = caller.db, names.reader(caller, "message listen", member)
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
        yield Ready(member_id=member_id, fleet_id=subject.fleet_id), due()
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
                if (message := messages.get(db, message_id)).is_unread:
                    yield message, due()
            emitted = set(unread)
            with suppress(BusyError):
                alerts.report_dead_loop(db, subject.fleet_id)
            bell.wait(min(CHECK_SECONDS, expiry - time.monotonic()))
    closed = Closed(member_id=member_id, reason=reason or Closure.TIMEOUT)
    yield closed, time.monotonic() + OUTPUT_SECONDS


def _closure(db: Database, subject: Member) -> Closure | None:
    """Why a listener should close in the ordinary way. Any other change is an error."""
    fleet, member = fleets.get(db, subject.fleet_id), members.find(db, subject.member_id)
    if fleet.deleted_at:
        return Closure.FLEET_DELETED
    if not member or member.fleet_id != fleet.fleet_id:
        raise CafleetError(f"member {subject.member_id} is no longer in fleet {fleet.fleet_id}")
    if not member.is_active:
        return Closure.MEMBER_INACTIVE
    if not ((director := fleets.director(db, fleet.fleet_id)) and director.pane_id):
        raise CafleetError(f"fleet {fleet.fleet_id} has no active root Director with a placement")
    return None


class TooLong(NamedTuple):
    """A message that has to be read in parts."""

    message_id: int
    parts: int


class Batch(NamedTuple):
    """What one `receive` shows."""

    member_id: int
    messages: list[Message]
    too_long: list[TooLong]
    remaining: int  # unread after this batch, the too long included


def receive(
    caller: Caller, member: MemberRef, seconds: float, show: Callable[[Batch], None]
) -> None:
    """Show as much unread mail as the agent passes on uncut, and only then acknowledge it.

    Of several commands that wait for one message, one shows it and the others go on waiting.
    """
    db, member_id = caller.db, names.reader(caller, "message receive", member)
    deadline, waiting = time.monotonic() + seconds, Wait(db, member_id)
    while True:
        if seconds:
            waiting.until_mail(deadline - time.monotonic())
        with _sole_reader(db, member_id, max(deadline, time.monotonic() + OUTPUT_SECONDS)):
            batch = _next_batch(db, members.active(db, member_id))
            if batch.messages or batch.remaining or time.monotonic() >= deadline:
                show(batch)
                if batch.messages:
                    messages.ack_all(db, [message.message_id for message in batch.messages])
                return


@contextmanager
def _sole_reader(db: Database, member_id: int, deadline: float) -> Iterator[None]:
    lock, pauses = locks.inbox_lock(db.real_path, member_id), Backoff(0.002, 0.05)
    while not lock.take():
        if time.monotonic() >= deadline:
            raise CafleetError(
                f"another 'message receive' is still printing member {member_id}'s mail"
            )
        time.sleep(pauses.next())
    try:
        yield
    finally:
        lock.discard()


def _next_batch(db: Database, member: Member) -> Batch:
    agent = member.placement and agents.named(member.placement.coding_agent)
    most = (agent.output_bytes if agent else limits.PART_BYTES) - NOTICE_BYTES * MAX_NOTICES
    unread = messages.unread_ids(db, member.member_id)
    shown: list[Message] = []
    too_long: list[TooLong] = []
    size = lines = 0
    for message in map(partial(messages.get, db), unread):
        # JSON is the longer of the two forms.
        its_size = len(compact_json(message._asdict()).encode())
        its_lines = message.text.count("\n") + 3
        if its_size > most or its_lines > limits.OUTPUT_LINES:
            if len(too_long) < MAX_NOTICES:
                parts = len(limits.parts(message.text))
                too_long.append(TooLong(message_id=message.message_id, parts=parts))
            continue
        size, lines = size + its_size, lines + its_lines
        if size > most or lines > limits.OUTPUT_LINES:
            break
        shown.append(message)
    remaining = len(unread) - len(shown)
    return Batch(member_id=member.member_id, messages=shown, too_long=too_long, remaining=remaining)
