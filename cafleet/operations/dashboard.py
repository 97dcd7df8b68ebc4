"""What only the dashboard needs: its database, its token, and the machines' trails."""

import secrets

from cafleet import settings
from cafleet.operations import names
from cafleet.operations.caller import Caller
from cafleet.operations.diagrams import TABLES
from cafleet.store import format
from cafleet.store.private.database import DashboardToken, DatabaseFolder
from cafleet.store.private.member import TrailStep, folder_of


def visitor(caller: Caller) -> Caller:
    """Whoever has the dashboard's token: the person, on a connection of their own."""
    caller.require("server")
    return Caller.person(format.connect(settings.database_path()))


def token(caller: Caller) -> str:
    """The dashboard's token. It is the same at every start, so an open page outlives the server."""
    caller.require("server")
    file = DatabaseFolder(caller.db.real_path).dashboard_token
    if not (stored := file.read()):
        file.write(stored := DashboardToken(token=secrets.token_hex(20)))
    return stored.token


def trails(caller: Caller, member_id: int) -> dict[str, tuple[TrailStep, ...]]:
    """A member's latest transitions in each machine."""
    folder = folder_of(caller.db.real_path, names.teammate(caller, "member events", member_id))
    return {name: trail.steps if (trail := folder.trail(name).read()) else () for name in TABLES}
