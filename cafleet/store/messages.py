"""Messages: storing, reading and acknowledging them."""

from typing import Any

from cafleet import limits
from cafleet.errors import CafleetError
from cafleet.store import doorbell, ids, members
from cafleet.store.connection import Database
from cafleet.store.records import Member, Message, MessageState, stored_enum
from cafleet.system.clock import now

COLUMNS = ", ".join(Message._fields)
UNREAD = "FROM messages INDEXED BY side_unread WHERE status_state = 'input_required'"


def decode(row: Any) -> Message:
    """A row of `COLUMNS` as a message."""
    message = Message._make(row)
    state = stored_enum(MessageState, "messages.status_state", message.status_state)
    return message._replace(status_state=state)


def get(db: Database, message_id: int) -> Message:
    """A message, read or not."""
    rows = db.run(f"SELECT {COLUMNS} FROM messages WHERE message_id = ?", message_id)
    if not rows:
        raise CafleetError(f"Message {message_id} not found")
    return decode(rows[0])


def sender(db: Database, member_id: int) -> Member:
    """A member that can send."""
    if not (member := members.find_active(db, member_id)):
        raise CafleetError(f"Sender member not found or not active: {member_id}")
    return member


def send(db: Database, from_id: int, to_id: int, text: str) -> Message:
    """Store a message, and ring for its recipient."""
    limits.body(text)
    with db.transaction():
        fleet_id = sender(db, from_id).fleet_id
        if not (recipient := members.find_active(db, to_id)):
            raise CafleetError(f"Destination member not found: {to_id}")
        if recipient.fleet_id != fleet_id:
            raise CafleetError(f"members {from_id} and {to_id} are not in the same fleet.")
        ids.skip_used(db, "messages")
        at = now()
        # Nobody needs telling of a note to themselves.
        notified_at = at if from_id == to_id else None
        message_id = db.value(
            f"""INSERT INTO messages ({COLUMNS}, notified_at)
                VALUES (NULL, ?, ?, ?, 'input_required', ?, ?, ?) RETURNING message_id""",
            *(from_id, to_id, at, at, text, notified_at),
        )
        db.ring(doorbell.delivery(to_id), doorbell.inbox(to_id))
    return Message(
        message_id=message_id,
        from_member_id=from_id,
        to_member_id=to_id,
        created_at=at,
        status_state=MessageState.UNREAD,
        status_timestamp=at,
        text=text,
    )


def send_once(db: Database, from_id: int, to_id: int, text: str, token: str) -> Message:
    """As `send`, unless this sender has sent with this token before."""
    with db.transaction():
        sql = "SELECT message_id FROM side_receipts WHERE member_id = ? AND token = ?"
        if message_id := db.value(sql, from_id, token):
            return get(db, message_id)
        sent = send(db, from_id, to_id, text)
        db.run("INSERT INTO side_receipts VALUES (?, ?, ?)", from_id, token, sent.message_id)
    return sent


def broadcast(db: Database, from_id: int, text: str) -> list[Message]:
    """One message for every other member that can read it."""
    with db.transaction():
        roster = members.roster(db, sender(db, from_id).fleet_id)
        readers = (m.member_id for m in roster if m.member_id != from_id and not m.built_in)
        sent = [send(db, from_id, reader, text) for reader in readers]
        for message in sent:
            row = message.message_id, sent[0].message_id
            db.run("REPLACE INTO side_broadcasts VALUES (?, ?)", *row)
    return sent


def poll(db: Database, member_id: int) -> list[Message]:
    """Unread mail, newest first."""
    with db.transaction("DEFERRED"):
        members.active(db, member_id)
        order = "ORDER BY status_timestamp DESC, message_id DESC"
        rows = db.run(f"SELECT {COLUMNS} {UNREAD} AND to_member_id = ? {order}", member_id)
    return list(map(Message._make, rows))


def unread_ids(db: Database, member_id: int) -> list[int]:
    """The ids of a member's unread mail, in the order of sending, whatever the clock said."""
    sql = f"SELECT message_id {UNREAD} AND to_member_id = ? ORDER BY message_id"
    return [row[0] for row in db.run(sql, member_id)]


def unread_times(db: Database, member_id: int) -> dict[int, str]:
    """When each unread message was sent, by its id and in that order."""
    sql = f"SELECT message_id, created_at {UNREAD} AND to_member_id = ? ORDER BY message_id"
    return dict(db.run(sql, member_id))


def unread_count(db: Database, member_id: int) -> int:
    """How many messages a member has not acknowledged."""
    count: int = db.value(f"SELECT count(*) {UNREAD} AND to_member_id = ?", member_id)
    return count


def oldest_unread_at(db: Database, member_id: int) -> str | None:
    """When the oldest of those was sent."""
    at: str | None = db.value(f"SELECT min(created_at) {UNREAD} AND to_member_id = ?", member_id)
    return at


def ack(db: Database, message_id: int) -> Message:
    """Mark a message as read."""
    with db.transaction():
        message = get(db, message_id)
        if not message.is_unread:
            raise CafleetError(f"Cannot ACK message in state {message.status_state}")
        message = message._replace(status_state=MessageState.READ, status_timestamp=now())
        db.run(
            "UPDATE messages SET status_state = ?, status_timestamp = ? WHERE message_id = ?",
            *(message.status_state, message.status_timestamp, message_id),
        )
        db.ring(doorbell.verdict(message.to_member_id))
    return message


def ack_all(db: Database, message_ids: list[int]) -> None:
    """Acknowledge those that nobody else has meanwhile."""
    with db.transaction():
        for message_id in message_ids:
            if get(db, message_id).is_unread:
                ack(db, message_id)
