"""Taking over running teams from another installation of cafleet, without touching an agent.

What has to go are the other installation's own processes: monitor loops, actors and links. Once
they have stopped, their records are converted and this installation's take their places.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil
import trio

from cafleet.actors.restart import Restart
from cafleet.errors import CafleetError
from cafleet.machines.delivery import DELIVERY
from cafleet.machines.member import MEMBER
from cafleet.members import alerts, bindings, commands, observation, projects, specs, status
from cafleet.members.waiting import writing
from cafleet.store import events, fleets, members, monitors
from cafleet.store.connection import Database
from cafleet.store.private import migration
from cafleet.store.private.database import DatabaseFolder
from cafleet.store.private.member import Occupant, StartMode, folder_of
from cafleet.system import processes
from cafleet.system.concurrency import holding

# Each of them first finishes the line that it is typing.
STOP_SECONDS = 15


async def take_over(db: Database, say: Callable[[str], None]) -> None:
    """Replace the processes, convert the records, and point each member's `cafleet` here."""
    folder = DatabaseFolder(db.real_path)
    async with holding(folder.lock("upgrade.lock")):
        fleet_ids = [fleet.fleet_id for fleet in fleets.listing(db)]
        await _stop_loops(db, fleet_ids, say)
        await processes.end(_actors_and_links(db.real_path), grace=STOP_SECONDS)
        migration.migrate(db, projects.team_key, partial(bindings.working_folder, db))
        async with writing(db):
            events.rename_machine(db, MEMBER.name, DELIVERY.name, keeping=map(str, MEMBER.states))
        for member_id in folder.members.numbers():
            if (binding := bindings.load(db, member_id)) and binding.token:
                commands.write_cafleet_script(folder_of(db.real_path, member_id))
        for fleet_id in fleet_ids:
            await _resume(db, fleet_id, say)


async def _stop_loops(db: Database, fleet_ids: list[int], say: Callable[[str], None]) -> None:
    """Displace each monitor loop. Its pid is in the database, and so is never signalled."""
    running = [fleet_id for fleet_id in fleet_ids if monitors.is_listening(db, fleet_id)]
    for fleet_id in running:
        monitor = monitors.member(db, fleet_id)
        news = f"An upgrade has stopped the monitor loop of fleet {fleet_id}. Start it again."
        async with writing(db):
            monitors.displace(db, fleet_id)
            if not (monitor and monitor.built_in):
                alerts.tell_director(db, fleet_id, news)
        if not (monitor and monitor.built_in):
            say(news)
    with trio.move_on_after(STOP_SECONDS):
        while any(monitors.is_listening(db, fleet_id) for fleet_id in running):
            await trio.sleep(0.02)


def _actors_and_links(database: str) -> list[psutil.Process]:
    """Every release runs them as `python -P -m cafleet.actors.NAME DATABASE MEMBER_ID`."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            match process.cmdline():
                case [_, "-P", "-m", module, path, _] if path == database:
                    found += [process] if module.startswith("cafleet.actors.") else []
    return found


async def _resume(db: Database, fleet_id: int, say: Callable[[str], None]) -> None:
    """Give a running fleet its actors, its links and its built-in monitor back."""
    roster = members.roster(db, fleet_id)
    observations = await observation.look_at_all(db, roster)
    agents_running = [
        seen
        for seen in observations.values()
        if seen.binding and seen.binding.occupant is Occupant.AGENT and not seen.is_lost
    ]
    if not agents_running:
        return  # as after a reboot, where `up` brings everything back
    status.start_missing_actors(db, agents_running)
    for member in sorted(roster, key=lambda member: member.built_in):  # the monitor last
        try:
            spec = specs.load(db, fleet_id, member.member_id)
            if spec and bindings.occupant_of(spec) is not Occupant.AGENT:
                await Restart(db, member, spec, StartMode.REJOIN).restart()
        except CafleetError as error:
            say(f"Could not start {member.name} (member {member.member_id}) again: {error}")
    say(f"Fleet {fleet_id} is running, and now uses this cafleet.")
