"""A member's seat: exactly which pane and which process are its own.

The placement in the database is only a label, because members can write it. The seat lies in the
private folder, and nothing is typed into or killed unless it matches.
"""

import os
import time
from typing import NamedTuple

from cafleet import panes
from cafleet.errors import CafleetError
from cafleet.panes import processes
from cafleet.panes.base import Location, Pane
from cafleet.panes.processes import Identity
from cafleet.store import private
from cafleet.store.connection import Database
from cafleet.store.records import Member, Placement, now

BUILT_IN = "cafleet"  # the "agent" of a monitor that is plain code
LINK = "ssh"  # and of the pane that shows a member on another machine


class Seat(NamedTuple):
    member_id: int
    pane: Pane
    agent: str
    launched: bool  # cafleet started the agent, so the pane's own process is it, or wraps it
    since: float
    process: Identity | None = None  # known once the agent has been seen to have the terminal


def load(db: Database, member_id: int) -> Seat | None:
    if not (record := private.of_member(db.real_path, member_id).read("seat")):
        return None
    seat = Seat(**record)
    process = Identity(*record["process"]) if record["process"] else None
    return seat._replace(pane=Pane(*record["pane"]), process=process)


def save(db: Database, seat: Seat) -> Seat:
    private.of_member(db.real_path, seat.member_id).write("seat", seat._asdict(), durable=True)
    return seat


def placement(location: Location, agent: str) -> Placement:
    pane = location.pane
    return Placement(pane.backend, location.session, location.window, pane.id, agent, now())


def for_caller(member_id: int, location: Location, agent: str) -> Seat:
    """The seat of the agent that is running this command."""
    process = None
    if root := processes.running(location.pane.pid):
        process = processes.named(root, agent)
        caller = processes.running(os.getpid())
        eldest = processes.agent_under(root)
        # Under another name, it is what runs this command, or else all that the pane runs.
        if not process and caller and eldest != caller and eldest in (root, *caller.parents()):
            process = None if processes.is_shell(eldest.name()) else eldest
    identity = processes.identify(process) if process else None
    return Seat(member_id, location.pane, agent, False, time.time(), identity)


async def find(db: Database, member: Member) -> Seat | None:
    """A member's seat. A placement that another tool wrote gets one, if its agent is there."""
    if seat := load(db, member.member_id):
        return seat
    if not (member.placement and member.pane_id):
        return None
    multiplexer = panes.from_environment()
    if multiplexer.name != member.placement.backend:
        raise CafleetError(f"member {member.member_id} is placed in {member.placement.backend}")
    view = (await multiplexer.look([member.pane_id])).views.get(member.pane_id)
    if not view or view.location.session != member.placement.mux_session:
        return None
    root = processes.running(view.location.pane.pid)
    agent = member.placement.coding_agent
    process = processes.named(root, agent) if root else None
    if not process or not processes.has_terminal(process, view.foreground):
        return None
    identity = processes.identify(process)
    return save(db, Seat(member.member_id, view.location.pane, agent, False, time.time(), identity))
