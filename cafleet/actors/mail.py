"""Sending: commit, ring, and wait briefly for the verdict of the recipient's actor.

With that actor alive, a send needs neither an event loop nor the multiplexer.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from cafleet import actors
from cafleet.errors import CafleetError, StorageError
from cafleet.store import deliveries, doorbell, members, messages, mirror
from cafleet.store.connection import Database
from cafleet.store.records import Member, Message

VERDICT_SECONDS = 4.0
LINK_SECONDS = 25.0


class Verdict(NamedTuple):
    notified: bool
    remark: str | None = None  # for the sender, on stderr


def is_typed_into(member: Member) -> bool:
    """The Director reads its inbox itself."""
    return member.kind != "director" and not member.built_in and member.placement is not None


def not_notified(message_id: int, member_id: int, cause: object) -> str:
    return (
        f"message {message_id} was not notified to member {member_id}: {cause}; the next send to"
        f" member {member_id} or the next message wait retries it."
    )


def send(db: Database, from_id: int, to_id: int, text: str) -> tuple[Message | None, Verdict]:
    """There is no message yet where a member on another machine cannot reach home."""
    if mirror.owner(db) is None:
        sent = messages.send(db, from_id, to_id, text)
        return sent, verdicts(db, [sent])[0]
    mirror.check_self(db, from_id)
    deadline = time.monotonic() + LINK_SECONDS
    with doorbell.listen(db.real_path, doorbell.verdict(from_id)) as bell:
        token = mirror.post(db, to_id, text)
        while True:
            late = time.monotonic() >= deadline
            if (reply := mirror.collect(db, token, last_time=late)) or late:
                break
            bell.wait(1)
    if not reply:
        return None, Verdict(False, "The link home is down; it will be sent, do not resend.")
    if "error" in reply:
        raise CafleetError(reply["error"])
    return Message(*reply["message"]), Verdict(*reply["verdict"])


def reply(db: Database, message_id: int, text: str) -> tuple[Message | None, Verdict]:
    answered = messages.get(db, message_id)
    result = send(db, answered.to_member_id, answered.from_member_id, text)
    with suppress(StorageError):  # the answer is stored, so this must not look like a failure
        messages.ack_all(db, [message_id])
    return result


def verdicts(db: Database, sent: Sequence[Message]) -> list[Verdict]:
    """What became of messages that were just committed. Nothing here can fail the send."""
    found: dict[Message, Verdict] = {}
    try:
        _await_verdicts(db, sent, found)
    except (CafleetError, OSError) as error:
        found = {message: _failed(message, error) for message in sent} | found
    slow = "the pane is slow to take it"
    return [found.get(message) or _held(message, slow) for message in sent]


def _await_verdicts(db: Database, sent: Sequence[Message], found: dict[Message, Verdict]) -> None:
    deadline = time.monotonic() + VERDICT_SECONDS
    for message in sent:
        member = members.find_active(db, message.to_member_id)
        if not member or not is_typed_into(member) or member.member_id == message.from_member_id:
            found[message] = Verdict(False)
        elif not member.pane_id:
            found[message] = _held(message, "the member has no pane yet")
    if not (recipients := [m.to_member_id for m in sent if m not in found]):
        return
    with doorbell.listen(db.real_path, *map(doorbell.verdict, recipients)) as bell:
        while True:
            for message in sent:
                if message not in found and (verdict := _verdict(db, message)):
                    found[message] = verdict
            recipients = [m.to_member_id for m in sent if m not in found]
            if not recipients or time.monotonic() >= deadline:
                return
            if orphans := doorbell.without_actor(db.real_path, recipients):
                from cafleet.actors.delivery import stand_in

                actors.run(partial(stand_in, db, orphans, deadline))
            # The short wait also notices an actor that dies on the way.
            bell.wait(min(0.5, deadline - time.monotonic()))


def _verdict(db: Database, message: Message) -> Verdict | None:
    if deliveries.arrived(db, message.message_id):
        return Verdict(True)
    hold = deliveries.hold(db, message.to_member_id)
    if hold and hold.through_message_id >= message.message_id:
        return (_failed if hold.failed else _held)(message, hold.reason)
    return None if members.find_active(db, message.to_member_id) else Verdict(False)


def _held(message: Message, reason: object) -> Verdict:
    text = f"Message {message.message_id} is held: {reason}; it will be delivered, do not resend."
    return Verdict(False, text)


def _failed(message: Message, cause: object) -> Verdict:
    diagnostic = not_notified(message.message_id, message.to_member_id, cause)
    return Verdict(False, f"Message {message.message_id} was persisted. {diagnostic}")
