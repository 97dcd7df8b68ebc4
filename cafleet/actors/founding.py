"""Creating a fleet around the calling pane, alone or together with its monitor."""

from collections.abc import Callable

from cafleet import agents, panes
from cafleet.actors import seats
from cafleet.actors.creation import Creation
from cafleet.actors.plans import Plan
from cafleet.errors import CafleetError, MultiplexerError
from cafleet.panes.base import Location
from cafleet.store import fleets, private
from cafleet.store.connection import Database
from cafleet.store.records import Fleet


class MonitoredFounding(Creation):
    """The fleet is committed with its monitor's rows, and goes if the monitor cannot start."""

    founds = True

    def __init__(self, db: Database, name: str, monitor: Plan, near: Location) -> None:
        super().__init__(db, 0, monitor, panes.Site.beside(near))
        self.name, self.near = name, near
        self.director = seats.for_caller(0, near, monitor.agent)

    def register(self) -> int:
        self.fleet_id = _found(self.db, self.name, self.director, self.near).fleet_id
        return super().register()


def _found(db: Database, name: str, seat: seats.Seat, location: Location) -> Fleet:
    with db.transaction():
        fleet, director = fleets.create(db, name, seats.placement(location, seat.agent))
        private.of_member(db.real_path, director.member_id).remove()
        seats.save(db, seat._replace(member_id=director.member_id))
    return fleet


async def create_fleet(
    db: Database, name: str, agent: str, read_monitor: Callable[[], Plan | None]
) -> Fleet:
    """The calling pane becomes the Director's."""
    try:
        location = await panes.own_location()
    except MultiplexerError as error:
        where = "cafleet fleet create must be run inside a tmux or herdr session"
        raise CafleetError(where) from error
    if not (monitor := read_monitor()):
        return _found(db, name, seats.for_caller(0, location, agent), location)
    if not monitor.built_in:
        agents.named(agent).check_options(monitor.model, None)
        agents.named(agent).check_installed()
    made = await MonitoredFounding(db, name, monitor, location).create()
    return fleets.get(db, made.fleet_id)
