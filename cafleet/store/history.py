"""A fleet's conversation, a page at a time. A page costs the same however much is stored."""

import heapq
import re
from itertools import groupby, islice

from cafleet.errors import CafleetError
from cafleet.store import fleets, messages
from cafleet.store.connection import Database
from cafleet.store.records import Message

# Small enough that indexing never keeps a sender from the write lock for long.
INDEX_BATCH_BYTES = 500_000
# The index splits at spaces and punctuation, so it cannot find words in scripts that have none.
INDEXABLE = r"[ -\u0dff]*[^\W_\u0e00-\U0010ffff][ -\u0dff]*"
SIDES = {"to_member_id": "side_received", "from_member_id": "side_sent"}


def page(
    db: Database,
    fleet_id: int,
    member_id: int | None = None,
    search: str | None = None,
    limit: int = 50,
    before: int | None = None,
) -> list[Message]:
    """The newest messages first, starting just before a given one."""
    fleets.get(db, fleet_id)
    everyone = [r[0] for r in db.run("SELECT member_id FROM members WHERE fleet_id = ?", fleet_id)]
    if member_id is not None and member_id not in everyone:
        raise CafleetError(f"Member {member_id} not found")
    start = messages.get(db, before) if before is not None else None
    if search and search.strip():
        found = _search(db, fleet_id, member_id, search.split(), limit, start)
    else:
        lanes = [("to_member_id", member) for member in everyone]
        lanes = lanes if member_id is None else [(side, member_id) for side in SIDES]
        found = _latest(db, lanes, limit, start)
    return [messages.get(db, message_id) for message_id in found]


def _latest(
    db: Database, lanes: list[tuple[str, int]], limit: int, start: Message | None
) -> list[int]:
    """Messages name no fleet, so this merges its members' indexes, reading only what it keeps."""
    position = (start.created_at, start.message_id) if start else ("~", 0)
    cursors = [
        db.each(
            f"""SELECT created_at, message_id FROM messages INDEXED BY {SIDES[side]}
                WHERE {side} = ? AND (created_at, message_id) < (?, ?)
                ORDER BY created_at DESC, message_id DESC""",
            *(member_id, *position),
        )
        for side, member_id in lanes
    ]
    # A note to oneself is in two lanes.
    distinct = groupby(heapq.merge(*cursors, reverse=True))
    return [message_id for (_, message_id), _ in islice(distinct, limit)]


def _search(
    db: Database,
    fleet_id: int,
    member_id: int | None,
    words: list[str],
    limit: int,
    start: Message | None,
) -> list[int]:
    indexed = [word for word in words if re.fullmatch(INDEXABLE, word)]
    scanned = [word for word in words if word not in indexed]
    source, key, match = "messages m", "m.message_id", []
    if indexed:
        catch_up(db)
        # Quoted, a word is never query syntax.
        match = [" ".join('"{}"*'.format(word.replace('"', '""')) for word in indexed)]
        source, key = "side_search(?) s CROSS JOIN messages m ON m.message_id = s.rowid", "s.rowid"
    rows = db.run(
        f"""SELECT {key} FROM {source} CROSS JOIN members r ON r.member_id = m.to_member_id
            WHERE {key} < ? AND r.fleet_id = ?
                AND coalesce(?, m.to_member_id) IN (m.from_member_id, m.to_member_id)
                {"AND instr(m.text, ?) " * len(scanned)}
            ORDER BY {key} DESC LIMIT ?""",
        *(*match, start.message_id if start else 2**63 - 1, fleet_id, member_id, *scanned, limit),
    )
    return [row[0] for row in rows]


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
