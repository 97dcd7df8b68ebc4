"""Looking at members: is the pane still theirs, what is the agent doing, may a line go in?"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from cafleet import agents, panes
from cafleet.activity import Activity
from cafleet.agents import reading
from cafleet.agents.reading import Reading
from cafleet.errors import CafleetError
from cafleet.members import bindings
from cafleet.panes.base import Survey, View
from cafleet.screen import Screen
from cafleet.store.connection import Database
from cafleet.store.private.member import Binding, Occupant, RemoteState, folder_of
from cafleet.store.records import Member
from cafleet.system import processes
from cafleet.system.identity import identify

# For this long, a terminal that still echoes by itself belongs to an agent that is starting.
START_SECONDS = 10
# What an agent says of itself beats these readings of its screen.
OUTRANKS = {
    Activity.BLOCKED: (Activity.UNKNOWN, Activity.IDLE, Activity.FAILED, Activity.WORKING),
    Activity.WORKING: (Activity.UNKNOWN, Activity.IDLE, Activity.FAILED),
    Activity.IDLE: (Activity.UNKNOWN,),
}
AGENT_ENDED = "its agent has ended"
LINK_CLOSED = "the pane with its link has closed; its agent may still be running"


class Observation(NamedTuple):
    """What one look at a member found."""

    activity: Activity
    detail: str  # the evidence
    obstacle: str | None = None  # why nothing may be typed now, apart from a draft
    binding: Binding | None = None
    view: View | None = None  # only of a pane that is the member's own
    reading: Reading | None = None
    progress: int | None = None  # a checksum of the conversation, where a screen could be read

    @property
    def is_lost(self) -> bool:
        """Whether the agent is no longer there."""
        return self.activity.is_lost

    @property
    def has_started(self) -> bool:
        """Whether the agent has been seen to get past its start-up."""
        is_unseen = self.activity is Activity.UNKNOWN and self.progress is None
        return self.activity is not Activity.STARTING and not is_unseen


UNBOUND = Observation(Activity.GONE, "its agent is not in the pane that its placement names")
_last_read: dict[int, tuple[object, Reading]] = {}


async def look(db: Database, binding: Binding) -> Observation:
    """Look at a bound pane."""
    return _classify(db, binding, await panes.owner(binding.pane).look([binding.pane.id]))


async def look_at(db: Database, member: Member) -> Observation:
    """Look at a member. Raises if its multiplexer cannot be asked."""
    binding = await bindings.find(db, member)
    return await look(db, binding) if binding else UNBOUND


async def look_at_all(
    db: Database, members: Sequence[Member], history: int = 0
) -> dict[int, Observation]:
    """Look at members with one call to each multiplexer. Not being able to ask proves none dead."""
    seen: dict[int, Observation] = {}
    by_server: dict[tuple[str, str], list[Binding]] = {}
    for member in members:
        try:
            if not member.placement:
                seen[member.member_id] = Observation(Activity.UNKNOWN, "it has no placement")
            elif not member.pane_id:
                seen[member.member_id] = Observation(Activity.STARTING, "it has no pane yet")
            elif binding := await bindings.find(db, member):
                server = binding.pane.backend, binding.pane.socket
                by_server.setdefault(server, []).append(binding)
            else:
                seen[member.member_id] = UNBOUND
        except CafleetError as error:
            seen[member.member_id] = Observation(Activity.UNKNOWN, str(error))
    for group in by_server.values():
        try:
            survey = await panes.owner(group[0].pane).look([b.pane.id for b in group], history)
            seen |= {binding.member_id: _classify(db, binding, survey) for binding in group}
        except CafleetError as error:
            seen |= {b.member_id: Observation(Activity.UNKNOWN, str(error)) for b in group}
    return seen


def _classify(db: Database, binding: Binding, survey: Survey) -> Observation:
    def lost(activity: Activity, detail: str, view: View | None = None) -> Observation:
        return Observation(activity, detail, binding=binding, view=view)

    pane = binding.pane
    view = survey.views.get(pane.id)
    if survey.server_of(pane) != pane.server:
        fate = "was restarted" if survey.server else "is no longer running"
        return lost(Activity.GONE, f"its {pane.backend} server {fate}")
    if not view and binding.occupant is Occupant.LINK:
        remote = _remote_state(db, binding)
        return lost(Activity.EXITED, remote.detail if remote.activity.is_lost else LINK_CLOSED)
    if not view:
        return lost(Activity.EXITED, f"{AGENT_ENDED} and pane {pane.id} has closed")
    if view.location.pane != pane:
        return lost(Activity.GONE, f"pane {pane.id} now runs something else")
    try:
        return _classify_occupant(db, binding, view)._replace(binding=binding, view=view)
    except (psutil.NoSuchProcess, FileNotFoundError):
        return lost(Activity.EXITED, AGENT_ENDED, view)


def _unusable(activity: Activity, why: str) -> Observation:
    return Observation(activity, why, obstacle=why)


def _classify_occupant(db: Database, binding: Binding, view: View) -> Observation:
    known = bindings.agent_process(db, binding)
    if view.dead:
        process = None
    elif known:
        process = processes.find(known)
    elif not (root := processes.running(binding.pane.pid)):
        process = None
    elif binding.token:  # the pane's own process is the agent, or wraps it
        process = processes.agent_under(root)
    elif not (process := processes.named(root, binding.agent)):
        return _unusable(Activity.UNKNOWN, f"{binding.agent} is not running in its pane")
    if not process:
        return _unusable(Activity.EXITED, AGENT_ENDED)
    if process.status() == psutil.STATUS_STOPPED:
        return _unusable(Activity.BLOCKED, "its agent is suspended")
    if not processes.has_terminal(process, view.foreground, binding.pane.pid):
        return _unusable(Activity.EXITED, "a shell has its pane")

    if binding.occupant is Occupant.SUPERVISOR:
        detail = "supervising, in plain code"
        return Observation(Activity.WORKING, detail, obstacle="it has no agent")
    if binding.occupant is Occupant.LINK:
        activity, detail, progress = _remote_state(db, binding)
        return Observation(activity, detail, obstacle="its link is starting", progress=progress)
    found = _read(binding, view.screen)
    if not known:
        has_taken_over = not processes.echoes_by_itself(view.tty)
        if found.activity is not Activity.STARTING and has_taken_over:
            if identity := identify(process.pid):
                bindings.note_agent_process(db, binding, identity)
        elif (
            found.activity is Activity.UNKNOWN and abs(time.time() - binding.since) < START_SECONDS
        ):
            found = Reading(Activity.STARTING, "its agent has not taken the terminal yet")
    return _classify_agent(binding, view, process, found)


def _classify_agent(
    binding: Binding, view: View, process: psutil.Process, found: Reading
) -> Observation:
    if found.composer is None and processes.is_editing(process):
        return _unusable(Activity.BLOCKED, "an editor is open")
    activity, detail = found.activity, found.detail
    published = agents.named(binding.agent).published_activity(process.pid)
    if published and activity in OUTRANKS[published]:
        activity, detail = published, f"its agent says that it is {published}"
    obstacle = view.obstacle
    if activity is Activity.BLOCKED:
        obstacle = detail
    elif activity is Activity.STARTING:
        obstacle = "its agent is still starting"
    elif not found.focused:
        obstacle = obstacle or "a menu has the cursor"
    return Observation(activity, detail, obstacle=obstacle, reading=found, progress=found.progress)


def _remote_state(db: Database, binding: Binding) -> RemoteState:
    heard = folder_of(db.real_path, binding.member_id).remote_state.read()
    return heard or RemoteState(Activity.STARTING, "its link is starting")


def _read(binding: Binding, screen: Screen) -> Reading:
    """Apply the agent's rules, unless the screen is as it was at the last look."""
    key = binding.agent, screen.ansi, screen.title, screen.cursor, screen.cursor_shown
    last = _last_read.get(binding.member_id)
    if not last or last[0] != key:
        last = key, reading.read(agents.named(binding.agent).rules, screen)
        _last_read[binding.member_id] = last
    return last[1]
