"""A fleet's conversation, a page at a time. A page costs the same however much is stored."""

import heapq
import re
from itertools import groupby, islice
from typing import NamedTuple

from cafleet.errors import CafleetError
from cafleet.store import fleets, members, messages
from cafleet.store.connection import Database
from cafleet.store.records import Message

# Small enough that indexing never keeps a sender from the write lock for long.
INDEX_BATCH_BYTES = 500_000
# The index splits at spaces and punctuation, so it cannot find words in scripts that have none.
INDEXABLE = r"[ -\u0dff]*[^\W_\u0e00-\U0010ffff][ -\u0dff]*"
SIDES = ("to_member_id", "from_member_id")
INDEXES = {
    ("to_member_id", "created_at"): "side_received",
    ("from_member_id", "created_at"): "side_sent",
    ("to_member_id", "status_timestamp"): "idx_messages_to_member_status_ts",
    ("from_member_id", "status_timestamp"): "idx_messages_from_member_status_ts",
}


class Query(NamedTuple):
    """Which page of a fleet's conversation is wanted."""

    fleet_id: int
    member_id: int | None = None
    search: str | None = None
    limit: int = 50
    before: int | None = None  # the last message of the page before
    sides: tuple[str, ...] = SIDES  # of the member's messages
    order: str = "created_at"
    at: str | None = None  # that message's time when it was read, which an ACK changes


def page(db: Database, query: Query) -> list[int]:
    """The ids of a page's messages, the newest first."""
    fleets.get(db, query.fleet_id)
    everyone = [member.member_id for member in members.ever_in(db, query.fleet_id)]
    member = members.find(db, query.member_id)
    if query.member_id is not None and not (member and member.fleet_id == query.fleet_id):
        raise CafleetError(f"Member {query.member_id} not found")
    start = messages.get(db, query.before) if query.before is not None else None
    if words := (query.search or "").split():
        return _search(db, query, words)
    lanes = [("to_member_id", member) for member in everyone]
    if query.member_id is not None:
        lanes = [(side, query.member_id) for side in query.sides]
    # Messages name no fleet, so this merges its members' indexes, reading only what it keeps.
    order = query.order
    position = (query.at or getattr(start, order), start.message_id) if start else ("~", 0)
    cursors = [
        db.each(
            f"""SELECT {order}, message_id FROM messages INDEXED BY {INDEXES[side, order]}
                WHERE {side} = ? AND ({order}, message_id) < (?, ?)
                ORDER BY {order} DESC, message_id DESC""",
            *(member_id, *position),
        )
        for side, member_id in lanes
    ]
    # A note to oneself is in two lanes.
    distinct = groupby(heapq.merge(*cursors, reverse=True))
    return [message_id for (_, message_id), _ in islice(distinct, query.limit)]


class Row(NamedTuple):
    """A message, and how it was sent."""

    message: Message
    notified: bool
    broadcast_id: int | None


def rows(db: Database, message_ids: list[int], characters: int | None = None) -> list[Row]:
    """These messages in the order given, with their bodies cut to so many characters."""
    columns = messages.COLUMNS.replace(
        "text", f"substr(text, 1, {characters})" if characters else "text"
    )
    found = db.run(
        f"""SELECT {columns}, notified_at IS NOT NULL, broadcast_id
            FROM json_each(?) CROSS JOIN messages ON messages.message_id = value
            LEFT JOIN side_broadcasts USING (message_id)""",
        str(message_ids),
    )
    return [
        Row(message=messages.decode(row), notified=bool(notified), broadcast_id=broadcast_id)
        for *row, notified, broadcast_id in found
    ]


def _search(db: Database, query: Query, words: list[str]) -> list[int]:
    indexed = [word for word in words if re.fullmatch(INDEXABLE, word)]
    scanned = [word for word in words if word not in indexed]
    source, key, match = "messages m", "m.message_id", []
    if indexed:
        catch_up(db)
        # Quoted, a word is never query syntax.
        match = [" ".join('"{}"*'.format(word.replace('"', '""')) for word in indexed)]
        source, key = "side_search(?) s CROSS JOIN messages m ON m.message_id = s.rowid", "s.rowid"
    found = db.run(
        f"""SELECT {key} FROM {source} CROSS JOIN members r ON r.member_id = m.to_member_id
            WHERE {key} < ? AND r.fleet_id = ?
                AND coalesce(?, m.to_member_id) IN (m.from_member_id, m.to_member_id)
                {"AND instr(m.text, ?) " * len(scanned)}
            ORDER BY {key} DESC LIMIT ?""",
        *(
            *match,
            query.before or 2**63 - 1,
            query.fleet_id,
            query.member_id,
            *scanned,
            query.limit,
        ),
    )
    return [row[0] for row in found]


def catch_up(db: Database) -> None:
    """Index the messages that have come since the last search."""
    progress = "SELECT coalesce(max(through_message_id), 0) FROM side_search_progress"
    newest = db.value("SELECT max(message_id) FROM messages") or 0
    while db.value(progress) < newest:
        with db.transaction():
            through = done = db.value(progress)
            size = 0
            sizes = "SELECT message_id, octet_length(text) FROM messages WHERE message_id > ?"
            for message_id, length in db.run(f"{sizes} LIMIT 5000", done):
                through, size = message_id, size + length
                if size > INDEX_BATCH_BYTES:
                    break
            db.run(
                """INSERT INTO side_search (rowid, text)
                   SELECT message_id, text FROM messages
                   WHERE message_id > ? AND message_id <= ?""",
                *(done, through),
            )
            db.run("REPLACE INTO side_search_progress VALUES (1, ?)", through)
