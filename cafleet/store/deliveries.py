"""How far each message has come on its way into a pane."""

from collections.abc import Iterable
from typing import NamedTuple

from cafleet.store import doorbell, ids
from cafleet.store.connection import Database
from cafleet.store.messages import UNREAD
from cafleet.system.clock import now

WAITING = (
    f"{UNREAD} AND to_member_id = ? AND notified_at IS NULL AND from_member_id != to_member_id"
)


class Hold(NamedTuple):
    """Why a member's mail is not going in."""

    reason: str
    failed: bool  # a fault, rather than a pane that is in use
    through_message_id: int  # the newest message that this verdict has taken into account
    since: str


def waiting(db: Database, member_id: int) -> list[int]:
    """Unread messages that the member has not been told of, oldest first."""
    return [row[0] for row in db.run(f"SELECT message_id {WAITING} ORDER BY 1", member_id)]


def arrived(db: Database, message_id: int) -> bool:
    """Whether a message has been typed. An ACK that comes before the line counts too."""
    sql = "SELECT notified_at IS NOT NULL OR status_state = 'completed' FROM messages"
    return bool(db.value(f"{sql} WHERE message_id = ?", message_id))


def stamp(db: Database, member_id: int, message_ids: Iterable[int]) -> None:
    """Record that a member has been told of these messages."""
    with db.transaction():
        for message_id in message_ids:
            sql = "UPDATE messages SET notified_at = ? WHERE message_id = ? AND notified_at IS NULL"
            db.run(sql, now(), message_id)
        db.run("DELETE FROM side_holds WHERE member_id = ?", member_id)
        db.ring(doorbell.verdict(member_id))
        ids.note_used(db)


def hold(db: Database, member_id: int) -> Hold | None:
    """Why the member's mail is waiting. A hold ends with the mail that it held."""
    rows = db.run(
        f"""SELECT reason, failed, through_message_id, since FROM side_holds WHERE member_id = ?
            AND EXISTS (SELECT 1 {WAITING} AND message_id <= through_message_id)""",
        *(member_id, member_id),
    )
    return Hold._make(rows[0]) if rows else None


def record_hold(db: Database, member_id: int, reason: str, failed: bool, through: int) -> None:
    """Record why mail is waiting, and tell the senders up to a message."""
    old = hold(db, member_id)
    if old and (old.reason, old.failed, old.through_message_id) == (reason, failed, through):
        return
    with db.transaction():
        row = (member_id, reason, failed, through, old.since if old else now())
        db.run("REPLACE INTO side_holds VALUES (?, ?, ?, ?, ?)", *row)
        db.ring(doorbell.verdict(member_id))


def reopen(db: Database, member_id: int) -> list[int]:
    """Make unread mail wait for a line again, and return the ids that had had one."""
    told = f"{UNREAD} AND to_member_id = ?1 AND from_member_id != ?1 AND notified_at IS NOT NULL"
    with db.transaction():
        db.ring(doorbell.delivery(member_id))
        rows = db.run(
            f"""UPDATE messages SET notified_at = NULL
                WHERE message_id IN (SELECT message_id {told}) RETURNING message_id""",
            member_id,
        )
    return [row[0] for row in rows]
