"""Stopping a member's agent: closing its pane, and ending whatever it left running."""

from typing import NamedTuple

from cafleet import panes
from cafleet.activity import Activity
from cafleet.members import bindings, observation, tokens
from cafleet.panes.base import Location
from cafleet.store.connection import Database
from cafleet.system import processes


class Stopped(NamedTuple):
    """What became of a pane."""

    fate: str  # as `member delete` prints it
    closed: Location | None = None
    remark: str | None = None  # what the user should know


async def stop_agent(db: Database, member_id: int) -> Stopped:
    """Stop it, going by its binding or else by its token. A pane that a person uses is spared."""
    binding = bindings.load(db, member_id)
    seen = await observation.look(db, binding) if binding else observation.UNBOUND
    view = seen.view
    if seen.is_lost and view and not view.dead and processes.running(view.location.pane.pid):
        # What runs there now descends from the launch too, but it is a person's.
        return Stopped(fate=f"left open: {seen.detail}")
    if view:
        await panes.owner(view.location.pane).close(view.location.pane)
    if binding:
        strays = tokens.carriers(binding.token) if binding.token else []
    else:
        strays = tokens.carriers_of_member(db.real_path, member_id)
    was_gone = seen.activity is Activity.GONE and (binding or not strays)
    stopped = Stopped("already gone" if was_gone else "killed", view.location if view else None)
    try:
        await processes.end(strays)
    except processes.SurvivorsError as error:
        return stopped._replace(fate="closed", remark=f"Of member {member_id}, {error}.")
    return stopped
