"""Watching a fleet: its status, its monitor loop, and that loop's settings."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

import trio

from cafleet import panes
from cafleet.actors.monitor import LoopOutput as LoopOutput
from cafleet.actors.monitor import LoopSettings as LoopSettings
from cafleet.actors.monitor import Monitor
from cafleet.errors import CafleetError
from cafleet.members import status
from cafleet.members.status import Status as Status
from cafleet.members.status import by_urgency as by_urgency
from cafleet.members.waiting import ring_of
from cafleet.operations.caller import Caller
from cafleet.roles import Role
from cafleet.store import doorbell, fleets, members, messages, monitors
from cafleet.store.monitors import Runtime
from cafleet.store.records import Member
from cafleet.system import processes
from cafleet.system.clock import now

LOOK_SECONDS = 1


class Backlog(NamedTuple):
    """A member's unread mail."""

    member: Member
    unread: int
    oldest_at: str | None


class LoopState(NamedTuple):
    """A fleet's monitor loop, and the mail that it watches."""

    runtime: Runtime | None  # None if no loop has ever run
    is_running: bool
    backlogs: list[Backlog]


async def fleet_status(caller: Caller, fleet_id: int) -> list[Status]:
    """What each member is doing."""
    caller.require_fleet("fleet status", fleet_id)
    return await status.of_fleet(caller.db, fleet_id)


async def watch_status(
    caller: Caller, fleet_id: int, show: Callable[[list[Status]], Awaitable[None]]
) -> None:
    """Show the fleet whenever it differs, until it is deleted. Panes have to be polled."""
    shown = await fleet_status(caller, fleet_id)
    await show(by_urgency(shown))
    while True:
        await trio.sleep(LOOK_SECONDS)
        if fleets.get(caller.db, fleet_id).deleted_at:
            return
        if shown != (shown := await status.of_fleet(caller.db, fleet_id)):
            await show(by_urgency(shown))


async def watch_commits(caller: Caller, changed: Callable[[], None]) -> None:
    """Call back after each commit of another connection, until cancelled."""
    caller.require("server")
    db, version = caller.db, None
    with doorbell.listen(db.real_path, doorbell.ANY_CHANGE) as bell:
        while True:
            with trio.move_on_after(LOOK_SECONDS):  # another tool rings no bell
                await ring_of(bell)
            try:
                if version != (version := db.value("PRAGMA data_version")):
                    changed()
            except CafleetError:
                version = None


async def run_loop(
    caller: Caller, fleet_id: int, settings: LoopSettings, output: LoopOutput
) -> None:
    """Run a fleet's one monitor loop, until it is cancelled or displaced, or the fleet goes."""
    caller.require_fleet("monitor", fleet_id)
    fleets.live(caller.db, fleet_id)
    panes.from_environment()
    with doorbell.listen(caller.db.real_path, doorbell.monitor(fleet_id)) as bell:
        await Monitor(caller.db, fleet_id, bell, settings, output).watch()


def loop_state(caller: Caller, fleet_id: int) -> LoopState:
    """The state of a fleet's loop."""
    caller.require_fleet("monitor", fleet_id)
    db, runtime = caller.db, monitors.runtime(caller.db, fleet_id)
    backlogs = [
        Backlog(
            member=member,
            unread=messages.unread_count(db, member.member_id),
            oldest_at=messages.oldest_unread_at(db, member.member_id),
        )
        for member in members.roster(db, fleet_id)
        if member.kind is Role.MEMBER
    ]
    is_running = bool(runtime and runtime.is_live(processes.running))
    return LoopState(runtime=runtime, is_running=is_running, backlogs=backlogs)


def set_wake_interval(caller: Caller, fleet_id: int, seconds: int) -> bool:
    """Change the interval. False if no loop has ever run."""
    caller.require_fleet("monitor", fleet_id)
    return monitors.steer(caller.db, fleet_id, wake_interval_seconds=seconds)


def request_wake(caller: Caller, fleet_id: int) -> str | None:
    """Ask the loop for a wake now, and return when. None if it is not running."""
    if not loop_state(caller, fleet_id).is_running:
        return None
    monitors.steer(caller.db, fleet_id, wake_requested_at=(at := now()))
    return at
