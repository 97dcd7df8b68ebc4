"""Members and their placements."""

from typing import Any, NamedTuple

from cafleet.errors import CafleetError
from cafleet.store import doorbell
from cafleet.store.connection import Database
from cafleet.store.records import Member, Placement, age, check_enum, now

SELECT = """
    SELECT m.member_id, m.name, m.description, m.status, m.registered_at,
        CASE WHEN f.director_member_id = m.member_id THEN 'director'
            WHEN w.member_id IS NOT NULL THEN 'monitor' ELSE 'member' END,
        m.fleet_id, w.built_in, p.backend, p.mux_session, p.mux_window_id, p.mux_pane_id,
        p.coding_agent, p.created_at
    FROM members m JOIN fleets f USING (fleet_id) LEFT JOIN member_placements p USING (member_id)
        LEFT JOIN side_monitors w USING (member_id)
"""


class Activity(NamedTuple):
    last_sent: str | None
    last_recv: str | None
    last_ack: str | None
    idle: int | None


def _member(row: Any) -> Member:
    member_id, name, description, status, registered_at, kind, fleet_id, built_in, *place = row
    check_enum("members.status", status, "active", "deregistered")
    placement = None if place[0] is None else Placement(*place)
    if placement:
        check_enum("member_placements.backend", placement.backend, "tmux", "herdr")
    about = member_id, name, description, status, registered_at, kind
    return Member(*about, placement, fleet_id, bool(built_in))


def find(db: Database, member_id: int) -> Member | None:
    """A member, deregistered or not."""
    rows = db.run(f"{SELECT} WHERE m.member_id = ?", member_id)
    return _member(rows[0]) if rows else None


def find_active(db: Database, member_id: int) -> Member | None:
    member = find(db, member_id)
    return member if member and member.status == "active" else None


def active(db: Database, member_id: int) -> Member:
    if not (member := find_active(db, member_id)):
        raise CafleetError(f"Member {member_id} not found")
    return member


def roster(db: Database, fleet_id: int) -> list[Member]:
    sql = f"{SELECT} WHERE m.fleet_id = ? AND m.status = 'active' ORDER BY m.member_id"
    return [_member(row) for row in db.run(sql, fleet_id)]


def ever_in(db: Database, fleet_id: int) -> list[Member]:
    """The active members, and the others that have sent or been sent anything."""
    rows = db.run(
        f"""{SELECT} WHERE m.fleet_id = ? AND (m.status = 'active'
                OR EXISTS (SELECT 1 FROM messages WHERE to_member_id = m.member_id)
                OR EXISTS (SELECT 1 FROM messages WHERE from_member_id = m.member_id))
            ORDER BY m.member_id""",
        fleet_id,
    )
    return list(map(_member, rows))


def activity(db: Database, member_id: int) -> Activity:
    (row,) = db.run(
        """SELECT (SELECT max(created_at) FROM messages WHERE from_member_id = ?1),
               (SELECT max(created_at) FROM messages WHERE to_member_id = ?1),
               (SELECT max(status_timestamp) FROM messages INDEXED BY side_acked
                WHERE to_member_id = ?1 AND status_state = 'completed')""",
        member_id,
    )
    idle = min(map(age, filter(None, row)), default=float("inf"))
    return Activity(row[0], row[1], row[2], None if idle == float("inf") else max(0, int(idle)))


def register(db: Database, fleet_id: int, name: str, description: str, place: Placement) -> int:
    with db.transaction():
        member_id: int = db.value(
            """INSERT INTO members (fleet_id, name, description, status, registered_at)
               VALUES (?, ?, ?, 'active', ?) RETURNING member_id""",
            *(fleet_id, name, description, now()),
        )
        db.run(
            """INSERT INTO member_placements (member_id, backend, mux_session, mux_window_id,
                   mux_pane_id, coding_agent, created_at) VALUES (?, ?, ?, ?, ?, ?, ?)""",
            *(member_id, *place),
        )
    return member_id


def place(db: Database, member_id: int, placement: Placement) -> bool:
    """Record where a member's pane is. False when its placement row has gone."""
    with db.transaction():
        return bool(
            db.run(
                """UPDATE member_placements
                   SET backend = ?, mux_session = ?, mux_window_id = ?, mux_pane_id = ?
                   WHERE member_id = ? RETURNING 1""",
                *(*placement[:4], member_id),
            )
        )


def deregister(db: Database, member_id: int) -> None:
    with db.transaction():
        db.run(
            """UPDATE members SET status = 'deregistered', deregistered_at = ?
               WHERE member_id = ? AND status = 'active'""",
            *(now(), member_id),
        )
        for table in ("member_placements", "side_holds", "side_episodes", "side_receipts"):
            db.run(f"DELETE FROM {table} WHERE member_id = ?", member_id)
        db.run("UPDATE side_monitors SET active = 0 WHERE member_id = ?", member_id)
        db.ring(doorbell.actor(member_id), doorbell.inbox(member_id), doorbell.verdict(member_id))


def in_pane(db: Database, pane_id: str) -> list[Member]:
    """Members whose placement names a pane id, on whichever server; the newest first."""
    sql = f"{SELECT} WHERE p.mux_pane_id = ? AND m.status = 'active' ORDER BY m.member_id DESC"
    return [_member(row) for row in db.run(sql, pane_id)]


def placed(db: Database, member_id: int, action: str) -> Member:
    """A member that has a pane to do something to."""
    member = active(db, member_id)
    if not member.placement:
        raise CafleetError(
            f"member {member_id} has no placement row; it was not spawned via"
            " `cafleet member create`."
        )
    if not member.pane_id:
        raise CafleetError(
            f"member {member_id} has no pane yet (pending placement) — nothing to {action}."
        )
    return member
