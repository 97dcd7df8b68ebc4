"""Looking at members: is the pane still theirs, what is the agent doing, may a line go in?"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from cafleet import agents, panes
from cafleet.actors import seats
from cafleet.actors.seats import Seat
from cafleet.agents import reading
from cafleet.agents.reading import Reading
from cafleet.errors import CafleetError
from cafleet.panes import processes
from cafleet.panes.base import Survey, View
from cafleet.screen import Screen
from cafleet.store import private
from cafleet.store.connection import Database
from cafleet.store.records import Member

# For this long, a terminal that still echoes by itself belongs to an agent that is starting.
START_SECONDS = 10
# What an agent says of itself beats these readings of its screen.
OUTRANKED_BY = {
    "blocked": ("unknown", "idle", "failed", "working"),
    "working": ("unknown", "idle", "failed"),
    "idle": ("unknown",),
}


class Sight(NamedTuple):
    state: str  # starting, idle, working, blocked, failed, exited, gone or unknown
    detail: str
    obstacle: str | None = None  # why nothing may be typed now, apart from a draft
    seat: Seat | None = None
    view: View | None = None  # only of a pane that is the member's own
    reading: Reading | None = None
    progress: int | None = None  # a checksum of the conversation, where a screen could be read

    @property
    def lost(self) -> bool:
        return self.state in ("exited", "gone")


LINK_CLOSED = "the pane with its link has closed; its agent may still be running"
UNSEATED = Sight("gone", "its agent is not in the pane that its placement names")
_last_read: dict[int, tuple[object, Reading]] = {}


async def look(db: Database, seat: Seat, history: int = 0) -> Sight:
    return judge(db, seat, await panes.owner(seat.pane).look([seat.pane.id], history))


async def look_at(db: Database, member: Member, history: int = 0) -> Sight:
    seat = await seats.find(db, member)
    return await look(db, seat, history) if seat else UNSEATED


async def look_at_all(
    db: Database, members: Sequence[Member], history: int = 0
) -> dict[int, Sight]:
    """One call to each multiplexer, however many members there are."""
    sights: dict[int, Sight] = {}
    by_server: dict[tuple[str, str], list[Seat]] = {}
    for member in members:
        try:
            if not member.placement:
                sights[member.member_id] = Sight("unknown", "it has no placement")
            elif not member.pane_id:
                sights[member.member_id] = Sight("starting", "it has no pane yet")
            elif seat := await seats.find(db, member):
                by_server.setdefault(seat.pane[:2], []).append(seat)
            else:
                sights[member.member_id] = UNSEATED
        except CafleetError as error:
            sights[member.member_id] = Sight("unknown", str(error))
    for group in by_server.values():
        try:
            survey = await panes.owner(group[0].pane).look([s.pane.id for s in group], history)
            sights |= {seat.member_id: judge(db, seat, survey) for seat in group}
        except CafleetError as error:
            # Not being able to ask proves nobody dead.
            sights |= {seat.member_id: Sight("unknown", str(error)) for seat in group}
    return sights


def judge(db: Database, seat: Seat, survey: Survey) -> Sight:
    pane = seat.pane
    view = survey.views.get(pane.id)
    if survey.server_of(pane) != pane.server:
        fate = "was restarted" if survey.server else "is no longer running"
        return Sight("gone", f"its {pane.backend} server {fate}", seat=seat)
    if not view and seat.agent == seats.LINK:
        state, detail, _ = _reported(db, seat)
        return Sight("exited", detail if state == "exited" else LINK_CLOSED, seat=seat)
    if not view:
        return Sight("exited", f"its agent has ended and pane {pane.id} has closed", seat=seat)
    if view.location.pane != pane:
        return Sight("gone", f"pane {pane.id} now runs something else", seat=seat)
    try:
        return _judge_occupant(db, seat, view)
    except (psutil.NoSuchProcess, FileNotFoundError):
        return Sight("exited", "its agent has ended", None, seat, view)


def _judge_occupant(db: Database, seat: Seat, view: View) -> Sight:
    def unusable(state: str, why: str) -> Sight:
        return Sight(state, why, why, seat, view)

    if view.dead:
        process = None
    elif seat.process:
        process = processes.find(seat.process)
    elif not (root := processes.running(seat.pane.pid)):
        process = None
    elif seat.launched:
        process = processes.agent_under(root)
    elif not (process := processes.named(root, seat.agent)):
        return unusable("unknown", f"{seat.agent} is not running in its pane")
    if not process:
        return unusable("exited", "its agent has ended")
    if process.status() == psutil.STATUS_STOPPED:
        return unusable("blocked", "its agent is suspended")
    if not processes.has_terminal(process, view.foreground):
        return unusable("exited", "a shell has its pane")

    if seat.agent == seats.BUILT_IN:
        return Sight("working", "supervising, in plain code", "it has no agent", seat, view)
    if seat.agent == seats.LINK:
        state, detail, progress = _reported(db, seat)
        return Sight(state, detail, "its link is starting", seat, view, None, progress)
    agent = agents.named(seat.agent)
    found = _read(seat, view.screen)
    if not seat.process:
        if found.state != "starting" and not processes.echoes_by_itself(view.tty):
            seat = seats.save(db, seat._replace(process=processes.identify(process)))
        elif found.state == "unknown" and abs(time.time() - seat.since) < START_SECONDS:
            found = Reading("starting", "its agent has not taken the terminal yet")
    if found.composer is None and processes.is_editing(process):
        return unusable("blocked", "an editor is open")

    state, detail = found.state, found.detail
    published = agent.published_state(process.pid)
    if published and state in OUTRANKED_BY[published]:
        state, detail = published, f"its agent says that it is {published}"
    obstacle = view.obstacle
    if state in ("blocked", "starting"):
        obstacle = detail if state == "blocked" else "its agent is still starting"
    elif not found.focused:
        obstacle = obstacle or "a menu has the cursor"
    return Sight(state, detail, obstacle, seat, view, found, found.progress)


def _reported(db: Database, seat: Seat) -> tuple[str, str, int | None]:
    """What the link last heard from the member's own machine."""
    report = private.of_member(db.real_path, seat.member_id).read("sight")
    return tuple(report) if report else ("starting", "its link is starting", None)


def _read(seat: Seat, screen: Screen) -> Reading:
    """Most screens have not changed since the last look."""
    key = seat.agent, screen.ansi, screen.title, screen.cursor, screen.cursor_shown
    if _last_read.get(seat.member_id, (None,))[0] != key:
        _last_read[seat.member_id] = key, reading.read(agents.named(seat.agent).rules, screen)
    return _last_read[seat.member_id][1]
