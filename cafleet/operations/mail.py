"""Sending messages, and reading or acknowledging those that are there."""

import time
from typing import NamedTuple

from cafleet import limits
from cafleet.errors import AccessError, CafleetError
from cafleet.members import verdicts
from cafleet.members.verdicts import Verdict
from cafleet.operations import names
from cafleet.operations.caller import Caller
from cafleet.operations.names import MemberRef
from cafleet.store import doorbell, members, messages, replica
from cafleet.store.connection import Database
from cafleet.store.records import Message
from cafleet.text import plural

LINK_SECONDS = 25.0


class Sent(NamedTuple):
    """A message, and whether it has been typed in."""

    message: Message | None  # None while a member on another machine cannot reach home
    verdict: Verdict


def deliver_inline(db: Database, member_ids: list[int], until: float) -> None:
    """Do the work of dead actors. Only then does a sender pay for importing the event loop."""
    from cafleet.actors import delivery

    delivery.deliver_inline(db, member_ids, until)


def send(caller: Caller, sender: MemberRef, recipient: MemberRef, text: str) -> Sent:
    """Store a message, and wait briefly to hear whether it was typed in."""
    caller.require("message send")
    from_id, to_id = names.resolve_pair(caller, sender, recipient)
    caller.check_acts_as(from_id)
    return _send(caller.db, from_id, to_id, text)


def reply(caller: Caller, message_id: int, text: str) -> Sent:
    """Answer a message and acknowledge it. An agent can answer only what was sent to it."""
    caller.require("message send")
    answered = messages.get(caller.db, message_id)
    if caller.role and answered.to_member_id not in caller.member_ids:
        whose = "your own" if answered.from_member_id in caller.member_ids else "not for you"
        raise AccessError(f"message {message_id} is {whose}; reply only to one that you were sent")
    sender = None if caller.role else members.find_active(caller.db, answered.from_member_id)
    if sender and sender.fleet_id not in names.nearby_fleets(caller):
        raise AccessError(
            f"message {message_id} is of fleet {sender.fleet_id}, and this folder has another"
        )
    return _send(caller.db, answered.to_member_id, answered.from_member_id, text, message_id)


def _send(db: Database, from_id: int, to_id: int, text: str, answers: int | None = None) -> Sent:
    acknowledged = [] if answers is None else [answers]
    if replica.owner(db) is not None:
        return _send_home(db, from_id, to_id, text, acknowledged)
    with db.transaction():
        message = messages.send(db, from_id, to_id, text)
        messages.ack_all(db, acknowledged)
    return Sent(message=message, verdict=verdicts.await_all(db, [message], deliver_inline)[0])


def _send_home(db: Database, from_id: int, to_id: int, text: str, acknowledged: list[int]) -> Sent:
    """Send from another machine: through the outbox, waiting a while for home's answer."""
    deadline = time.monotonic() + LINK_SECONDS
    with doorbell.listen(db.real_path, doorbell.verdict(from_id)) as bell:
        token = replica.enqueue(db, to_id, text)
        while True:
            is_late = time.monotonic() >= deadline
            if (answer := replica.collect(db, token, last_time=is_late)) or is_late:
                break
            bell.wait(1)
    if answer and not answer.message:
        raise CafleetError(answer.remark)
    if acknowledged:
        messages.ack_all(db, acknowledged)
    if not answer:
        remark = "The link home is down; it will be sent, do not resend."
        return Sent(message=None, verdict=Verdict(notified=False, remark=remark))
    return Sent(message=answer.message, verdict=Verdict(answer.notified, answer.remark))


def broadcast(caller: Caller, sender: MemberRef, text: str) -> list[Sent]:
    """Send one message to every other member of the sender's fleet."""
    sent = messages.broadcast(caller.db, names.reader(caller, "message broadcast", sender), text)
    return list(map(Sent, sent, verdicts.await_all(caller.db, sent, deliver_inline)))


def poll(caller: Caller, member: MemberRef) -> list[Message]:
    """A member's unread mail, newest first."""
    return messages.poll(caller.db, names.reader(caller, "message poll", member))


def ack(caller: Caller, message_id: int) -> Message:
    """Mark a message as read, as its recipient."""
    caller.require("message ack")
    if caller.role:
        _check_party(caller, message_id, messages.get(caller.db, message_id).to_member_id)
    return messages.ack(caller.db, message_id)


def show(caller: Caller, message_id: int, part: int | None = None) -> Message:
    """A message that the caller sent or was sent, or one part of its body."""
    caller.require("message show")
    message = messages.get(caller.db, message_id)
    if message.from_member_id not in caller.member_ids:
        _check_party(caller, message_id, message.to_member_id)
    if part is None:
        return message
    pieces = limits.parts(message.text)
    if part > len(pieces):
        raise CafleetError(f"Message {message_id} has only {plural(len(pieces), 'part')}")
    return message._replace(text=pieces[part - 1])


def _check_party(caller: Caller, message_id: int, recipient_id: int) -> None:
    try:
        caller.check_acts_as(recipient_id)
    except AccessError as error:
        raise AccessError(f"message {message_id} is not for you") from error
