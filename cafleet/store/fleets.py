"""Fleets."""

from typing import NamedTuple

from cafleet.errors import CafleetError
from cafleet.store import doorbell, ids, members
from cafleet.store.connection import Database
from cafleet.store.records import Fleet, Member, Placement
from cafleet.system.clock import now


class ListedFleet(NamedTuple):
    """A row of `fleet list`."""

    fleet_id: int
    name: str | None
    created_at: str
    director_member_id: int | None
    member_count: int


def find(db: Database, fleet_id: int) -> Fleet | None:
    """A fleet, deleted or not."""
    rows = db.run("SELECT * FROM fleets WHERE fleet_id = ?", fleet_id)
    return Fleet._make(rows[0]) if rows else None


def get(db: Database, fleet_id: int) -> Fleet:
    """As `find`, but a missing fleet is an error."""
    if not (fleet := find(db, fleet_id)):
        raise CafleetError(f"fleet '{fleet_id}' not found.")
    return fleet


def live(db: Database, fleet_id: int) -> Fleet:
    """As `get`, but a deleted fleet is an error too."""
    fleet = find(db, fleet_id)
    if not fleet or fleet.deleted_at:
        raise CafleetError(f"fleet {fleet_id} not found")
    return fleet


def director(db: Database, fleet_id: int) -> Member | None:
    """A fleet's Director, if it has one on its roster."""
    sql = "SELECT director_member_id FROM fleets WHERE fleet_id = ?"
    found = members.find_active(db, db.value(sql, fleet_id))
    return found if found and found.fleet_id == fleet_id else None


def listing(db: Database) -> list[ListedFleet]:
    """The fleets that are not deleted, newest first."""
    rows = db.run(
        """SELECT fleet_id, name, created_at, director_member_id,
               (SELECT count(*) FROM members m WHERE m.fleet_id = f.fleet_id AND status = 'active')
           FROM fleets f WHERE deleted_at IS NULL ORDER BY created_at DESC, fleet_id DESC"""
    )
    return list(map(ListedFleet._make, rows))


def create(db: Database, name: str, placement: Placement) -> Member:
    """Create a fleet, and return its Director."""
    with db.transaction():
        ids.skip_used(db, "fleets")
        sql = "INSERT INTO fleets (name, created_at) VALUES (?, ?) RETURNING fleet_id"
        fleet_id = db.value(sql, name, now())
        about = "Root Director for this fleet"
        director_id = members.register(db, fleet_id, "Director", about, placement)
        db.run("UPDATE fleets SET director_member_id = ? WHERE fleet_id = ?", director_id, fleet_id)
        return members.active(db, director_id)


def delete(db: Database, fleet_id: int) -> None:
    """Deregister everyone, and keep their messages."""
    with db.transaction():
        for member in members.roster(db, fleet_id):
            members.deregister(db, member.member_id)
        sql = "UPDATE fleets SET deleted_at = coalesce(deleted_at, ?) WHERE fleet_id = ?"
        db.run(sql, now(), fleet_id)
        db.run("DELETE FROM side_monitor_runtime WHERE fleet_id = ?", fleet_id)
        db.ring(doorbell.monitor(fleet_id))
