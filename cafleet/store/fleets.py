"""Fleets."""

from typing import Any

from cafleet.errors import CafleetError
from cafleet.store import doorbell, members
from cafleet.store.connection import Database
from cafleet.store.records import Fleet, Member, Placement, now


def find(db: Database, fleet_id: int) -> Fleet | None:
    rows = db.run("SELECT * FROM fleets WHERE fleet_id = ?", fleet_id)
    return Fleet(*rows[0]) if rows else None


def get(db: Database, fleet_id: int) -> Fleet:
    """A fleet, deleted or not."""
    if not (fleet := find(db, fleet_id)):
        raise CafleetError(f"fleet '{fleet_id}' not found.")
    return fleet


def live(db: Database, fleet_id: int) -> Fleet:
    fleet = find(db, fleet_id)
    if not fleet or fleet.deleted_at:
        raise CafleetError(f"fleet {fleet_id} not found")
    return fleet


def listing(db: Database) -> list[dict[str, Any]]:
    keys = ("fleet_id", "name", "created_at", "director_member_id", "member_count")
    rows = db.run(
        """SELECT fleet_id, name, created_at, director_member_id,
               (SELECT count(*) FROM members m WHERE m.fleet_id = f.fleet_id AND status = 'active')
           FROM fleets f WHERE deleted_at IS NULL ORDER BY created_at DESC, fleet_id DESC"""
    )
    return [dict(zip(keys, row, strict=True)) for row in rows]


def create(db: Database, name: str, placement: Placement) -> tuple[Fleet, Member]:
    """A fleet and its Director."""
    with db.transaction():
        sql = "INSERT INTO fleets (name, created_at) VALUES (?, ?) RETURNING fleet_id"
        fleet_id = db.value(sql, name, now())
        about = "Root Director for this fleet"
        director_id = members.register(db, fleet_id, "Director", about, placement)
        db.run("UPDATE fleets SET director_member_id = ? WHERE fleet_id = ?", director_id, fleet_id)
        return get(db, fleet_id), members.active(db, director_id)


def delete(db: Database, fleet_id: int) -> int:
    """Deregister everyone and keep their messages. Returns how many were active."""
    with db.transaction():
        roster = members.roster(db, fleet_id)
        for member in roster:
            members.deregister(db, member.member_id)
        sql = "UPDATE fleets SET deleted_at = coalesce(deleted_at, ?) WHERE fleet_id = ?"
        db.run(sql, now(), fleet_id)
        db.run("DELETE FROM side_monitor_runtime WHERE fleet_id = ?", fleet_id)
        db.ring(doorbell.monitor(fleet_id))
    return len(roster)
