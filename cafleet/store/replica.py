"""The database beside a member on another machine: its roster, its own mail, and an outbox.

Ids are those of the home database. The member's actor and its reading verbs run on this unchanged.
"""

import json
import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from cafleet.roles import Role
from cafleet.store import doorbell, members, messages
from cafleet.store.connection import Database
from cafleet.store.records import Fleet, Member, Message
from cafleet.system import codec
from cafleet.system.clock import now


class Outgoing(NamedTuple):
    """A message that waits to go home. Its token makes a second try store nothing."""

    token: str
    to_member_id: int
    text: str


class Answer(NamedTuple):
    """What home made of an outgoing message: the stored message, or the reason for a refusal."""

    token: str
    message: Message | None = None
    notified: bool = False
    remark: str | None = None


def owner(db: Database) -> int | None:
    """The member whose replica this is. None for a database that is no replica."""
    member_id: int | None = db.value("SELECT member_id FROM side_replica")
    return member_id


def take_roster(db: Database, member_id: int, fleet: Fleet, roster: Sequence[Member]) -> None:
    """Store the fleet and its members as home has them."""
    with db.transaction():
        db.run("PRAGMA defer_foreign_keys = ON")
        db.run("INSERT OR IGNORE INTO side_replica VALUES (?)", member_id)
        db.run("INSERT OR IGNORE INTO fleets VALUES (?, ?, ?, ?, ?)", *fleet)
        for member in roster:
            db.run(
                """INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, NULL)
                   ON CONFLICT DO UPDATE SET status = excluded.status""",
                *(member.member_id, fleet.fleet_id, member.name, member.description),
                *(member.status, member.registered_at),
            )
            if member.kind is Role.MONITOR:
                sql = "INSERT OR IGNORE INTO side_monitors VALUES (?, ?, 0, 0, 0)"
                db.run(sql, member.member_id, fleet.fleet_id)
            if member.kind is Role.DIRECTOR and member.placement:
                members.set_placement(db, member.member_id, member.placement)


def take_message(db: Database, message: Message, notified: bool) -> None:
    """Store a message, unless it is here already.

    A home that was restored from a backup can use an id again, so its time must match too.
    """
    with db.transaction():
        sql = "DELETE FROM messages WHERE message_id = ? AND created_at != ?"
        db.run(sql, message.message_id, message.created_at)
        sql = f"INSERT OR IGNORE INTO messages ({messages.COLUMNS}, notified_at)"
        db.run(f"{sql} VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *message, now() if notified else None)
        db.ring(doorbell.delivery(message.to_member_id), doorbell.inbox(message.to_member_id))


def keep_unread(db: Database, member_id: int, unread: Collection[int]) -> None:
    """Acknowledge whatever home no longer has as unread."""
    with db.transaction():
        messages.ack_all(db, sorted(set(messages.unread_ids(db, member_id)) - set(unread)))


def progress(db: Database, message_ids: Collection[int]) -> tuple[list[int], list[int]]:
    """Which of these the member has been told of, and which it has acknowledged."""
    rows = db.run(
        """SELECT message_id, notified_at, status_state = 'completed'
           FROM json_each(?) CROSS JOIN messages ON message_id = value""",
        str(list(message_ids)),
    )
    return [i for i, notified, _ in rows if notified], [i for i, _, acked in rows if acked]


def enqueue(db: Database, to_id: int, text: str) -> str:
    """Put a message in the outbox, and return its token."""
    with db.transaction():
        row = (token := os.urandom(12).hex()), to_id, text
        db.run("INSERT INTO side_outbox (token, to_member_id, text) VALUES (?, ?, ?)", *row)
    return token


def next_outgoing(db: Database, after: int) -> tuple[int, Outgoing] | None:
    """The oldest unanswered message after a serial number, with its own."""
    sql = "SELECT serial, token, to_member_id, text FROM side_outbox WHERE answer IS NULL"
    rows = db.run(f"{sql} AND serial > ? ORDER BY serial LIMIT 1", after)
    return (rows[0][0], Outgoing._make(rows[0][1:])) if rows else None


def take_answer(db: Database, member_id: int, answer: Answer) -> bool:
    """Store home's answer, and return whether the sender is still waiting to hear it."""
    with db.transaction():
        if answer.message and answer.message.to_member_id != member_id:
            take_message(db, answer.message, notified=True)
        sql = "UPDATE side_outbox SET answer = ?, text = '' WHERE token = ?"
        db.run(sql, json.dumps(codec.encode(answer)), answer.token)
        db.ring(doorbell.verdict(member_id))
        sql = "DELETE FROM side_outbox WHERE token = ? AND NOT awaited RETURNING 1"
        return not db.run(sql, answer.token)


def collect(db: Database, token: str, *, last_time: bool) -> Answer | None:
    """Take home's answer out of the outbox. After the last time, nobody is waiting for it."""
    answered = "FROM side_outbox WHERE token = ? AND answer IS NOT NULL"
    if not (last_time or db.value(f"SELECT 1 {answered}", token)):
        return None
    with db.transaction():
        db.run("UPDATE side_outbox SET awaited = 0 WHERE token = ?", token)
        stored = db.value(f"DELETE {answered} RETURNING answer", token)
    return codec.decode(Answer, json.loads(stored)) if stored else None
