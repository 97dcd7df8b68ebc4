"""The database beside a member on another machine: its roster, its own mail, and an outbox.

Ids are those of the home database. The member's actor and its reading verbs run on this unchanged.
"""

import json
import os
from collections.abc import Sequence
from typing import Any

from cafleet.errors import CafleetError
from cafleet.store import doorbell, messages
from cafleet.store.connection import Database
from cafleet.store.records import Fleet, Member, Message, Placement, now


def owner(db: Database) -> int | None:
    """None for a database that is no mirror."""
    member_id: int | None = db.value("SELECT member_id FROM side_mirror")
    return member_id


def check_self(db: Database, member_id: int) -> None:
    """For a clear error. What enforces it is that home sends and takes nothing else."""
    if (own := owner(db)) not in (None, member_id):
        raise CafleetError(f"member {own} is on another machine, and can act only as itself")


def take_roster(db: Database, member_id: int, fleet: Fleet, roster: Sequence[Member]) -> None:
    with db.transaction():
        db.run("PRAGMA defer_foreign_keys = ON")
        db.run("INSERT OR IGNORE INTO side_mirror VALUES (?)", member_id)
        db.run("INSERT OR IGNORE INTO fleets VALUES (?, ?, ?, ?, ?)", *fleet)
        for member in roster:
            row = member.member_id, fleet.fleet_id, *member[1:5]
            sql = "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, NULL)"
            db.run(f"{sql} ON CONFLICT DO UPDATE SET status = excluded.status", *row)
            if member.kind == "monitor":
                db.run("INSERT OR IGNORE INTO side_monitors VALUES (?, ?, 0, 0, 0)", *row[:2])
            if member.kind == "director" and member.placement:
                place(db, member.member_id, Placement(*member.placement))


def place(db: Database, member_id: int, placement: Placement) -> None:
    columns = ", ".join(Placement._fields)
    sql = f"REPLACE INTO member_placements (member_id, {columns}) VALUES (?, ?, ?, ?, ?, ?, ?)"
    db.run(sql, member_id, *placement)


def _keep(db: Database, message: Message, notified: bool) -> None:
    sql = f"INSERT OR IGNORE INTO messages ({messages.COLUMNS}, notified_at)"
    db.run(f"{sql} VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *message, now() if notified else None)


def take_mail(
    db: Database, member_id: int, new: Sequence[tuple[Message, bool]], unread: Sequence[int]
) -> None:
    """Each new message with whether the member has been told of it, and all that is unread."""
    with db.transaction():
        for message, notified in new:
            _keep(db, Message(*message), notified)
        messages.ack_all(db, sorted({*messages.unread_ids(db, member_id)} - {*unread}))
        db.ring(doorbell.actor(member_id), doorbell.inbox(member_id))


def progress(db: Database, message_ids: Sequence[int]) -> tuple[list[int], list[int]]:
    """Which of these the member has been told of, and which it has acknowledged."""
    rows = db.run(
        """SELECT message_id, notified_at, status_state = 'completed'
           FROM json_each(?) CROSS JOIN messages ON message_id = value""",
        str(list(message_ids)),
    )
    return [row[0] for row in rows if row[1]], [row[0] for row in rows if row[2]]


def post(db: Database, to_id: int, text: str) -> str:
    with db.transaction():
        row = (token := os.urandom(12).hex()), to_id, text
        db.run("INSERT INTO side_outbox (token, to_member_id, text) VALUES (?, ?, ?)", *row)
    return token


def unanswered(db: Database, after: int) -> list[tuple[int, str, int, str]]:
    """In the order that they were posted."""
    sql = "SELECT serial, token, to_member_id, text FROM side_outbox WHERE answer IS NULL"
    return db.run(f"{sql} AND serial > ? ORDER BY serial", after)


def answer(db: Database, member_id: int, token: str, reply: dict[str, Any]) -> bool:
    """Whether the sender is still waiting to hear it."""
    with db.transaction():
        if "message" in reply and reply["message"][2] != member_id:
            _keep(db, Message(*reply["message"]), notified=True)
        sql = "UPDATE side_outbox SET answer = ?, text = '' WHERE token = ?"
        db.run(sql, json.dumps(reply), token)
        db.ring(doorbell.verdict(member_id))
        return not db.run(
            "DELETE FROM side_outbox WHERE token = ? AND NOT awaited RETURNING 1", token
        )


def collect(db: Database, token: str, *, last_time: bool) -> dict[str, Any] | None:
    answered = "FROM side_outbox WHERE token = ? AND answer IS NOT NULL"
    if not (last_time or db.value(f"SELECT 1 {answered}", token)):
        return None
    with db.transaction():
        db.run("UPDATE side_outbox SET awaited = 0 WHERE token = ?", token)
        reply = db.value(f"DELETE {answered} RETURNING answer", token)
    return json.loads(reply) if reply else None
