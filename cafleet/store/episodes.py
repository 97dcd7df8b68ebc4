"""What supervision reads of the conversation, and what it remembers between ticks."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from cafleet.store.connection import Database
from cafleet.store.messages import UNREAD
from cafleet.store.records import age

REPORT = r"(?i)\W*(completed?|blocked)\b"
# So many messages each way, with nobody else written to, is two agents answering each other.
RALLY_MESSAGES = 25
# A Director may have just one member to write to, so there only this pace shows it.
RALLY_SECONDS = 300


class Mail(NamedTuple):
    newest_unread: int
    newest_told: int  # the last message that the member has seen
    owed: int  # the Director's last message, unless a report has followed it
    rally_with: int | None


def mail(db: Database, member_ids: list[int], director_id: int) -> dict[int, Mail]:
    rows = db.run(
        f"""SELECT value, (SELECT max(message_id) {UNREAD} AND to_member_id = value),
               (SELECT message_id FROM messages INDEXED BY side_received WHERE to_member_id = value
                AND (notified_at IS NOT NULL OR status_state = 'completed')
                ORDER BY created_at DESC LIMIT 1),
               (SELECT max(message_id) FROM messages INDEXED BY side_pairs
                WHERE from_member_id = ?2 AND to_member_id = value AND value != ?2),
               (SELECT 1 FROM messages INDEXED BY side_sent WHERE from_member_id = value
                LIMIT 1 OFFSET {RALLY_MESSAGES - 1})
            FROM json_each(?1)""",
        *(str(member_ids), director_id),
    )
    return {
        member_id: Mail(
            *(unread or 0, told or 0),
            task if task and not _reported(db, member_id, director_id, task) else 0,
            _rally(db, member_id, director_id) if talkative else None,
        )
        for member_id, unread, told, task, talkative in rows
    }


def _reported(db: Database, member_id: int, director_id: int, since: int) -> bool:
    answers = db.run(
        """SELECT substr(text, 1, 40) FROM messages INDEXED BY side_pairs
           WHERE from_member_id = ? AND to_member_id = ? AND message_id > ?""",
        *(member_id, director_id, since),
    )
    return any(re.match(REPORT, str(start)) for (start,) in answers)


def _rally(db: Database, member_id: int, director_id: int) -> int | None:
    def last_sent(sender: int) -> list[Any]:
        sql = "SELECT to_member_id, created_at FROM messages INDEXED BY side_sent"
        order = f"ORDER BY created_at DESC LIMIT {RALLY_MESSAGES}"
        return db.run(f"{sql} WHERE from_member_id = ? {order}", sender)

    sent = last_sent(member_id)
    peer: int = sent[0][0] if sent else 0
    # Of the two, the one with the higher id is named.
    if peer >= member_id or [to for to, _ in sent] != [peer] * RALLY_MESSAGES:
        return None
    answers = last_sent(peer)
    mutual = [to for to, _ in answers] == [member_id] * RALLY_MESSAGES
    return peer if mutual and (peer != director_id or age(sent[-1][1]) < RALLY_SECONDS) else None


def recall(db: Database, fleet_id: int) -> dict[int, Sequence[Any]]:
    sql = "SELECT e.* FROM members JOIN side_episodes e USING (member_id) WHERE fleet_id = ?"
    return {row[0]: row[1:] for row in db.run(sql, fleet_id)}


def remember(db: Database, member_id: int, memory: Sequence[Any]) -> None:
    with db.transaction():
        db.run(f"REPLACE INTO side_episodes VALUES (?{', ?' * len(memory)})", member_id, *memory)


def forget(db: Database, member_id: int) -> None:
    db.run("DELETE FROM side_episodes WHERE member_id = ?", member_id)


def has_finished(db: Database, member_id: int, director_id: int) -> bool:
    """Whether it has reported on all that it was given, its first prompt included."""
    owed = mail(db, [member_id], director_id)[member_id].owed
    return not owed and _reported(db, member_id, director_id, 0)
