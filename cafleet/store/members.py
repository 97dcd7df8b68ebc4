"""Members and their placements."""

from collections.abc import Collection
from typing import Any, NamedTuple

from cafleet.errors import CafleetError
from cafleet.roles import Role
from cafleet.store import doorbell, ids
from cafleet.store.connection import Database
from cafleet.store.records import Member, MemberStatus, Placement, stored_enum
from cafleet.system.clock import age, now

SELECT = """
    SELECT m.member_id, m.name, m.description, m.status, m.registered_at,
        CASE WHEN f.director_member_id = m.member_id THEN 'director'
            WHEN w.member_id IS NOT NULL THEN 'monitor' ELSE 'member' END,
        m.fleet_id, w.built_in, p.backend, p.mux_session, p.mux_window_id, p.mux_pane_id,
        p.coding_agent, p.created_at
    FROM members m JOIN fleets f USING (fleet_id) LEFT JOIN member_placements p USING (member_id)
        LEFT JOIN side_monitors w USING (member_id)
"""


class Traffic(NamedTuple):
    """When a member last sent, got and acknowledged a message, and the seconds since any."""

    last_sent: str | None
    last_recv: str | None
    last_ack: str | None
    idle: int | None


def _member(row: Any) -> Member:
    member_id, name, description, status, registered_at, kind, fleet_id, built_in, *place = row
    return Member(
        member_id=member_id,
        name=name,
        description=description,
        status=stored_enum(MemberStatus, "members.status", status),
        registered_at=registered_at,
        kind=Role(kind),
        placement=None if place[0] is None else Placement._make(place),
        fleet_id=fleet_id,
        built_in=bool(built_in),
    )


def find(db: Database, member_id: int | None) -> Member | None:
    """A member, deregistered or not."""
    rows = db.run(f"{SELECT} WHERE m.member_id = ?", member_id)
    return _member(rows[0]) if rows else None


def find_active(db: Database, member_id: int | None) -> Member | None:
    """A member that is on a roster."""
    member = find(db, member_id)
    return member if member and member.is_active else None


def active(db: Database, member_id: int) -> Member:
    """As `find_active`, but a missing member is an error."""
    if not (member := find_active(db, member_id)):
        raise CafleetError(f"Member {member_id} not found")
    return member


def roster(db: Database, fleet_id: int) -> list[Member]:
    """A fleet's active members, oldest first."""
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


def of_fleets(db: Database, fleet_ids: Collection[int]) -> list[Member]:
    """All members of these fleets, deregistered or not."""
    sql = f"{SELECT} WHERE m.fleet_id IN (SELECT value FROM json_each(?)) ORDER BY m.member_id"
    return list(map(_member, db.run(sql, str(list(fleet_ids)))))


def traffic(db: Database, member_id: int) -> Traffic:
    """When a member last had to do with a message."""
    ((sent, received, acked),) = db.run(
        """SELECT (SELECT max(created_at) FROM messages WHERE from_member_id = ?1),
               (SELECT max(created_at) FROM messages WHERE to_member_id = ?1),
               (SELECT max(status_timestamp) FROM messages INDEXED BY side_acked
                WHERE to_member_id = ?1 AND status_state = 'completed')""",
        member_id,
    )
    seconds = min(map(age, filter(None, (sent, received, acked))), default=float("inf"))
    idle = None if seconds == float("inf") else max(0, int(seconds))
    return Traffic(last_sent=sent, last_recv=received, last_ack=acked, idle=idle)


def register(db: Database, fleet_id: int, name: str, description: str, place: Placement) -> int:
    """Add a member to a roster, and return its id."""
    with db.transaction():
        ids.skip_used(db, "members")
        member_id: int = db.value(
            """INSERT INTO members (fleet_id, name, description, status, registered_at)
               VALUES (?, ?, ?, 'active', ?) RETURNING member_id""",
            *(fleet_id, name, description, now()),
        )
        set_placement(db, member_id, place)
        ids.note_used(db)
    return member_id


def set_placement(db: Database, member_id: int, placement: Placement) -> None:
    """Give a member its placement row, in place of any that it had."""
    columns = ", ".join(Placement._fields)
    sql = f"REPLACE INTO member_placements (member_id, {columns}) VALUES (?, ?, ?, ?, ?, ?, ?)"
    db.run(sql, member_id, *placement)


def move(db: Database, member_id: int, placement: Placement) -> bool:
    """Record where a member's pane now is. False when its placement row has gone."""
    with db.transaction():
        db.ring(doorbell.life(member_id))
        return bool(
            db.run(
                """UPDATE member_placements
                   SET backend = ?, mux_session = ?, mux_window_id = ?, mux_pane_id = ?
                   WHERE member_id = ? RETURNING 1""",
                placement.backend,
                placement.mux_session,
                placement.mux_window_id,
                placement.mux_pane_id,
                member_id,
            )
        )


def deregister(db: Database, member_id: int) -> None:
    """Take a member off its roster, and wake whoever waits for it."""
    with db.transaction():
        db.run(
            """UPDATE members SET status = 'deregistered', deregistered_at = ?
               WHERE member_id = ? AND status = 'active'""",
            *(now(), member_id),
        )
        for table in ("member_placements", "side_holds", "side_incidents", "side_receipts"):
            db.run(f"DELETE FROM {table} WHERE member_id = ?", member_id)
        db.run("UPDATE side_monitors SET active = 0 WHERE member_id = ?", member_id)
        topics = doorbell.life, doorbell.delivery, doorbell.inbox, doorbell.verdict
        db.ring(*(topic(member_id) for topic in topics))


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
