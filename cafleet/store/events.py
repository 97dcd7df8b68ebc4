"""Each member's recent transitions."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from cafleet.store.connection import Database

KEPT = 200  # of each machine


class Event(NamedTuple):
    """One transition of one of a member's machines."""

    at: str
    machine: str
    source: str
    trigger: str
    state: str
    reason: str | None


COLUMNS = ", ".join(Event._fields)


def record(db: Database, member_id: int, event: Event) -> None:
    """Store an event, and drop the oldest beyond those kept."""
    with db.transaction():
        sql = f"INSERT INTO side_events (member_id, {COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
        db.run(sql, member_id, *event)
        db.run(
            """DELETE FROM side_events WHERE member_id = ?1 AND machine = ?2 AND event_id <= (
                   SELECT event_id FROM side_events WHERE member_id = ?1 AND machine = ?2
                   ORDER BY event_id DESC LIMIT 1 OFFSET ?3)""",
            *(member_id, event.machine, KEPT),
        )


def rename_machine(db: Database, old: str, new: str, *, keeping: Iterable[str]) -> None:
    """Refile what an earlier release's actors wrote as they stopped, after the tables' migration.

    `keeping` are the states of the machine that has the old name now.
    """
    db.run(
        """UPDATE side_events SET machine = ? WHERE machine = ?
           AND state NOT IN (SELECT value FROM json_each(?))""",
        *(new, old, json.dumps(list(keeping))),
    )


def recent(db: Database, member_id: int) -> list[Event]:
    """A member's events, oldest first."""
    sql = f"SELECT {COLUMNS} FROM side_events WHERE member_id = ? ORDER BY event_id"
    return list(map(Event._make, db.run(sql, member_id)))


def last_state(db: Database, member_id: int, machine: str) -> str | None:
    """The state that one of a member's machines was last recorded in."""
    sql = "SELECT state FROM side_events WHERE member_id = ? AND machine = ?"
    state: str | None = db.value(f"{sql} ORDER BY event_id DESC LIMIT 1", member_id, machine)
    return state
