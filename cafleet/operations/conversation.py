"""A fleet's conversation: as `message history` prints it, and as the dashboard shows it."""

from enum import StrEnum, auto
from typing import NamedTuple

from cafleet.operations import names
from cafleet.operations.caller import Caller
from cafleet.operations.names import MemberRef
from cafleet.store import deliveries, history, members
from cafleet.store.history import Query as Query
from cafleet.store.records import Message

VERB = "message history"


class Progress(StrEnum):
    """How far a message has come."""

    STORED = auto()
    HELD = auto()
    DELIVERED = auto()
    ACKNOWLEDGED = auto()


class Entry(NamedTuple):
    """A message, with what a reader wants to know about it."""

    message: Message
    sender_name: str | None
    recipient_name: str | None
    broadcast_id: int | None
    progress: Progress
    held: str | None  # why


def page(caller: Caller, query: Query, member: MemberRef | None = None) -> list[int]:
    """The ids of one page, newest first. `member` narrows it to what one member sent or got."""
    caller.require_fleet(VERB, query.fleet_id)
    if member is not None:
        query = query._replace(
            member_id=names.resolve(caller, member, query.fleet_id, deleted=True)
        )
    return history.page(caller.db, query)


def latest(caller: Caller, query: Query, member: MemberRef | None = None) -> list[Message]:
    """The messages of one page, oldest first."""
    return [row.message for row in history.rows(caller.db, page(caller, query, member)[::-1])]


def entries(
    caller: Caller, fleet_id: int, message_ids: list[int], characters: int | None = None
) -> list[Entry]:
    """Those of these messages that are the fleet's, with their bodies cut to so many characters."""
    caller.require_fleet(VERB, fleet_id)
    db = caller.db
    everyone = {member.member_id: member for member in members.ever_in(db, fleet_id)}
    holds = {i: deliveries.hold(db, i) for i, member in everyone.items() if member.gets_mail_typed}
    found = []
    for message, notified, broadcast_id in history.rows(db, message_ids, characters):
        sender, recipient = map(everyone.get, (message.from_member_id, message.to_member_id))
        if not recipient:
            continue
        hold = holds.get(recipient.member_id) if message.is_unread and not notified else None
        progress = Progress.DELIVERED if notified else Progress.HELD if hold else Progress.STORED
        entry = Entry(
            message=message,
            sender_name=sender.name if sender else None,
            recipient_name=recipient.name,
            broadcast_id=broadcast_id,
            progress=progress if message.is_unread else Progress.ACKNOWLEDGED,
            held=hold.reason if hold else None,
        )
        found.append(entry)
    return found
