"""Each member's recent transitions."""

from typing import NamedTuple

from cafleet.store.connection import Database
from cafleet.store.records import now

KEPT = 200


class Event(NamedTuple):
    at: str
    machine: str
    source: str
    trigger: str
    state: str
    reason: str | None


def record(
    db: Database, member_id: int, machine: str, edge: tuple[str, str, str], reason: str | None
) -> None:
    with db.transaction():
        row = (member_id, now(), machine, *edge, reason)
        db.run("INSERT INTO side_events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", *row)
        db.run(
            """DELETE FROM side_events WHERE member_id = ?1 AND event_id <= (
                   SELECT event_id FROM side_events WHERE member_id = ?1
                   ORDER BY event_id DESC LIMIT 1 OFFSET ?2)""",
            *(member_id, KEPT),
        )


def recent(db: Database, member_id: int) -> list[Event]:
    sql = (
        f"SELECT {', '.join(Event._fields)} FROM side_events WHERE member_id = ? ORDER BY event_id"
    )
    return [Event(*row) for row in db.run(sql, member_id)]
