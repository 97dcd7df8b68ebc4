"""What a sender is told became of its message: it waits briefly for the recipient's actor.

With that actor alive, this needs neither an event loop nor the multiplexer.
"""

import time
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from cafleet.errors import CafleetError
from cafleet.store import deliveries, doorbell, members
from cafleet.store.connection import Database
from cafleet.store.records import Message

VERDICT_SECONDS = 4.0

# Does the work of these members' actors, until a time on the monotonic clock.
DeliverInline = Callable[[Database, list[int], float], None]


class Verdict(NamedTuple):
    """Whether a message has been typed into its recipient's pane."""

    notified: bool
    remark: str | None = None  # for the sender, on stderr


def not_notified(message_id: int, member_id: int, cause: object) -> str:
    """The contract's words for a delivery that failed."""
    return (
        f"message {message_id} was not notified to member {member_id}: {cause}; the next send to"
        f" member {member_id} or the next message wait retries it."
    )


def without_actor(db: Database, member_ids: Collection[int]) -> list[int]:
    """Those of these members whose mail nobody is passing on."""
    alive = doorbell.with_listeners(db.real_path, set(map(doorbell.delivery, member_ids)))
    return [member_id for member_id in member_ids if doorbell.delivery(member_id) not in alive]


def await_all(
    db: Database, sent: Sequence[Message], deliver_inline: DeliverInline
) -> list[Verdict]:
    """The verdicts on messages that were just committed. Nothing here can fail the send."""
    found: dict[int, Verdict] = {}
    try:
        _gather(db, sent, found, deliver_inline)
    except (CafleetError, OSError) as error:
        found = {message.message_id: _failed(message, error) for message in sent} | found
    slow = "the pane is slow to take it"
    return [found.get(message.message_id) or _held(message, slow) for message in sent]


def _gather(
    db: Database, sent: Sequence[Message], found: dict[int, Verdict], deliver_inline: DeliverInline
) -> None:
    def undecided() -> list[Message]:
        return [message for message in sent if message.message_id not in found]

    deadline = time.monotonic() + VERDICT_SECONDS
    for message in sent:
        member = members.find_active(db, message.to_member_id)
        if not (member and member.gets_mail_typed) or member.member_id == message.from_member_id:
            found[message.message_id] = Verdict(notified=False)
        elif not member.pane_id:
            found[message.message_id] = _held(message, "the member has no pane yet")
    if not (topics := [doorbell.verdict(message.to_member_id) for message in undecided()]):
        return
    with doorbell.listen(db.real_path, *topics) as bell:
        while True:
            for message in undecided():
                if verdict := _verdict(db, message):
                    found[message.message_id] = verdict
            recipients = [message.to_member_id for message in undecided()]
            if not recipients or time.monotonic() >= deadline:
                return
            if unserved := without_actor(db, recipients):
                deliver_inline(db, unserved, deadline)
            # The short wait also notices an actor that dies on the way.
            bell.wait(min(0.5, deadline - time.monotonic()))


def _verdict(db: Database, message: Message) -> Verdict | None:
    if deliveries.arrived(db, message.message_id):
        return Verdict(notified=True)
    hold = deliveries.hold(db, message.to_member_id)
    if hold and hold.through_message_id >= message.message_id:
        return (_failed if hold.failed else _held)(message, hold.reason)
    return None if members.find_active(db, message.to_member_id) else Verdict(notified=False)


def _held(message: Message, reason: object) -> Verdict:
    text = f"Message {message.message_id} is held: {reason}; it will be delivered, do not resend."
    return Verdict(notified=False, remark=text)


def _failed(message: Message, cause: object) -> Verdict:
    diagnostic = not_notified(message.message_id, message.to_member_id, cause)
    remark = f"Message {message.message_id} was persisted. {diagnostic}"
    return Verdict(notified=False, remark=remark)
