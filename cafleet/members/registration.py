"""The ways in which a new member gets its rows. Each runs inside creation's first transaction."""

from collections.abc import Callable
from typing import NamedTuple

from cafleet import settings
from cafleet.errors import CafleetError, UsageError
from cafleet.members import bindings
from cafleet.panes.base import Location
from cafleet.roles import Role
from cafleet.store import fleets, members, monitors, replica
from cafleet.store.connection import Database
from cafleet.store.private.member import MemberSpec
from cafleet.store.private.project import Project, TeamFolder, team_folder
from cafleet.store.records import Fleet, Member, Placement


class Registered(NamedTuple):
    """A member that has its rows."""

    fleet_id: int
    member_id: int
    creates_fleet: bool = False


Register = Callable[[Database, MemberSpec, Placement], Registered]


def joinable(db: Database, fleet_id: int) -> Fleet:
    """A fleet that members can be created in."""
    if not (fleet := fleets.find(db, fleet_id)):
        raise UsageError(f"Fleet '{fleet_id}' not found.")
    if fleet.deleted_at:
        raise CafleetError(f"fleet {fleet_id} is deleted")
    if fleet.director_member_id is None:
        raise CafleetError(
            f"fleet {fleet_id} has no root Director recorded; re-create the fleet with"
            " 'cafleet fleet create'."
        )
    return fleet


def in_fleet(fleet_id: int, *, is_new: bool = False) -> Register:
    """As one more member of a fleet."""

    def register(db: Database, spec: MemberSpec, pending: Placement) -> Registered:
        director_id = joinable(db, fleet_id).director_member_id
        if not members.find_active(db, director_id):
            raise CafleetError(
                f"fleet {fleet_id}'s root Director (member {director_id}) is not active."
            )
        monitors.check_room(db, fleet_id, spec.role)
        member_id = members.register(db, fleet_id, spec.name, spec.description, pending)
        if spec.role is Role.MONITOR:
            monitors.appoint(db, fleet_id, member_id, built_in=spec.built_in, required=is_new)
        return Registered(fleet_id=fleet_id, member_id=member_id, creates_fleet=is_new)

    return register


def create_fleet_around(db: Database, name: str, location: Location, agent: str) -> Member:
    """Create a fleet whose Director is the agent in the calling pane, and return that Director."""
    with db.transaction():
        director = fleets.create(db, name, bindings.placement(location, agent))
        bindings.bind_director(db, director, location, agent)
        folder = settings.working_directory()
        project = Project(fleet_id=director.fleet_id, folder=folder, by_up=False)
        team_folder(db.real_path, f"fleet-{director.fleet_id}").project.write(project)
    return director


def as_monitor_of_new_fleet(name: str, location: Location) -> Register:
    """As the monitor of a new fleet around the calling pane."""

    def register(db: Database, spec: MemberSpec, pending: Placement) -> Registered:
        director = create_fleet_around(db, name, location, spec.agent)
        return in_fleet(director.fleet_id, is_new=True)(db, spec, pending)

    return register


def as_director_of_new_fleet(name: str, team: TeamFolder, team_file: str) -> Register:
    """As the Director of a team that `up` starts."""

    def register(db: Database, spec: MemberSpec, pending: Placement) -> Registered:
        director = fleets.create(db, name, pending)
        project = Project(fleet_id=director.fleet_id, folder="", by_up=True, team_file=team_file)
        # Before the commit, so that no fleet is ever without its record.
        team.project.write(project.seen_at(spec.cwd))
        return Registered(
            fleet_id=director.fleet_id, member_id=director.member_id, creates_fleet=True
        )

    return register


def as_owner_of_replica(db: Database, spec: MemberSpec, pending: Placement) -> Registered:
    """As the member whose replica this is, which is on the roster already."""
    member = members.find_active(db, replica.owner(db))
    if not member:
        raise CafleetError("the member has been deleted")
    members.set_placement(db, member.member_id, pending)
    return Registered(fleet_id=member.fleet_id, member_id=member.member_id)
