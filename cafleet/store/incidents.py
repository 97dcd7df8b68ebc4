"""What supervision reads of the conversation, and what it remembers between ticks."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from cafleet.store.connection import Database
from cafleet.store.messages import UNREAD
from cafleet.system.clock import age

REPORT = r"(?i)\W*(completed?|blocked)\b"
# So many messages each way, with nobody else written to, is two agents answering each other.
REPLY_LOOP_MESSAGES = 25
# A Director may have just one member to write to, so there only this pace shows it.
REPLY_LOOP_SECONDS = 300
MEMORY_COLUMNS = (
    *("activity", "progress", "since", "held_since", "due_since", "pinged", "reported"),
    *("incident", "occasion", "resume_at"),
)


class Mail(NamedTuple):
    """Where a member stands in the conversation. Each number is a message's id, or 0."""

    newest_unread: int
    newest_told: int  # the last message that the member has seen
    owed: int  # the Director's last message, unless a report has followed it
    reply_loop_with: int | None


def mail(db: Database, member_ids: list[int], director_id: int | None) -> dict[int, Mail]:
    """Where each of these members stands."""
    rows = db.run(
        f"""SELECT value, (SELECT max(message_id) {UNREAD} AND to_member_id = value),
               (SELECT message_id FROM messages INDEXED BY side_received WHERE to_member_id = value
                AND (notified_at IS NOT NULL OR status_state = 'completed')
                ORDER BY created_at DESC LIMIT 1),
               (SELECT max(message_id) FROM messages INDEXED BY side_pairs
                WHERE from_member_id = ?2 AND to_member_id = value AND value != ?2),
               (SELECT 1 FROM messages INDEXED BY side_sent WHERE from_member_id = value
                LIMIT 1 OFFSET {REPLY_LOOP_MESSAGES - 1})
            FROM json_each(?1)""",
        *(str(member_ids), director_id),
    )
    return {
        member_id: Mail(
            newest_unread=unread or 0,
            newest_told=told or 0,
            owed=task if task and not _reported(db, member_id, director_id, task) else 0,
            reply_loop_with=_reply_loop(db, member_id, director_id) if talkative else None,
        )
        for member_id, unread, told, task, talkative in rows
    }


def _reported(db: Database, member_id: int, director_id: int | None, since: int) -> bool:
    answers = db.run(
        """SELECT substr(text, 1, 40) FROM messages INDEXED BY side_pairs
           WHERE from_member_id = ? AND to_member_id = ? AND message_id > ?""",
        *(member_id, director_id, since),
    )
    return any(re.match(REPORT, str(start)) for (start,) in answers)


def _reply_loop(db: Database, member_id: int, director_id: int | None) -> int | None:
    def last_sent(sender: int) -> list[Any]:
        sql = "SELECT to_member_id, created_at FROM messages INDEXED BY side_sent"
        order = f"ORDER BY created_at DESC LIMIT {REPLY_LOOP_MESSAGES}"
        return db.run(f"{sql} WHERE from_member_id = ? {order}", sender)

    sent = last_sent(member_id)
    peer: int = sent[0][0] if sent else 0
    # Of the two, the one with the higher id is named.
    if peer >= member_id or [to for to, _ in sent] != [peer] * REPLY_LOOP_MESSAGES:
        return None
    answers = last_sent(peer)
    mutual = [to for to, _ in answers] == [member_id] * REPLY_LOOP_MESSAGES
    return (
        peer if mutual and (peer != director_id or age(sent[-1][1]) < REPLY_LOOP_SECONDS) else None
    )


def memories(db: Database, fleet_id: int) -> dict[int, dict[str, Any]]:
    """What supervision remembers of each member of a fleet, by column."""
    sql = f"SELECT member_id, {', '.join(MEMORY_COLUMNS)} FROM members"
    rows = db.run(f"{sql} JOIN side_incidents USING (member_id) WHERE fleet_id = ?", fleet_id)
    return {member_id: dict(zip(MEMORY_COLUMNS, row, strict=True)) for member_id, *row in rows}


def remember(db: Database, member_id: int, memory: Mapping[str, Any]) -> None:
    """Store what supervision remembers of a member."""
    with db.transaction():
        sql = f"REPLACE INTO side_incidents (member_id, {', '.join(memory)})"
        db.run(f"{sql} VALUES (?{', ?' * len(memory)})", member_id, *memory.values())


def forget(db: Database, member_id: int) -> None:
    """Drop what is remembered of a member, so that the same trouble is news again."""
    db.run("DELETE FROM side_incidents WHERE member_id = ?", member_id)


def has_finished(db: Database, member_id: int, director_id: int | None) -> bool:
    """Whether it has reported on all that it was given, its first prompt included."""
    owed = mail(db, [member_id], director_id)[member_id].owed
    return not owed and _reported(db, member_id, director_id, 0)
