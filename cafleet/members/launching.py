"""The steps that creating and restarting a member share: checking, opening a pane, placing."""

import time
from collections.abc import Sequence

from cafleet import agents, panes
from cafleet.errors import CafleetError
from cafleet.members import bindings, commands, observation, remote
from cafleet.members.commands import Prepared
from cafleet.members.waiting import writing
from cafleet.members.worktrees import records
from cafleet.panes import Site
from cafleet.panes.base import Location
from cafleet.roles import Role
from cafleet.store import members
from cafleet.store.connection import Database
from cafleet.store.private import hosts
from cafleet.store.private.database import DatabaseFolder
from cafleet.store.private.member import Binding, Launch, MemberSpec, folder_of
from cafleet.store.records import Member
from cafleet.system.concurrency import holding


class VanishedError(CafleetError):
    """The member was deleted while its pane was being opened."""


async def check_startable(spec: MemberSpec) -> None:
    """Fail now if the agent is not installed, or its machine or repository cannot be used."""
    if spec.host:
        hosts.check_approved(spec.host)
        check = remote.Request(action=remote.Action.CHECK, spec=spec._replace(prompt=""))
        await remote.ask(spec.host, check)
    elif not spec.built_in:
        agents.named(spec.agent).check_installed()
        if spec.worktree:
            await records.project_of(spec.cwd)


async def site_among(db: Database, team: Sequence[Member]) -> Site:
    """Where a new pane goes: beside the first of these that is still running, or the caller."""
    observations = await observation.look_at_all(db, team)
    for seen in (observations[member.member_id] for member in team):
        if seen.view and not seen.is_lost:
            return Site.beside(seen.view.location)
    return await panes.own_site()


async def open_pane(db: Database, prepared: Prepared, site: Site, argv: Sequence[str]) -> Location:
    """Open a pane for a launcher. A Director gets a window of its own."""
    group = f"fleet-{prepared.fleet_id}"
    # Creators that measured a window at the same time would all find room in it.
    async with holding(DatabaseFolder(db.real_path).lock("layout.lock")):
        if site.near and prepared.spec.role is not Role.DIRECTOR:
            return await site.multiplexer.open(site.near, group, argv)
        return await site.multiplexer.open_apart(site.near, f"ca{group}", argv)


async def place(db: Database, prepared: Prepared, location: Location) -> None:
    """Make a pane the member's. Its launcher starts the agent once the caller's lock is free."""
    spec, folder = prepared.spec, folder_of(db.real_path, prepared.member_id)
    if prepared.conversation:
        folder.conversation.write(prepared.conversation)
    if prepared.assignment:
        folder.assignment.write(prepared.assignment)
        folder.remote_state.forget()
    binding = Binding(
        fleet_id=prepared.fleet_id,
        member_id=prepared.member_id,
        role=spec.role,
        pane=location.pane,
        agent=spec.agent,
        occupant=bindings.occupant_of(spec),
        since=time.time(),
        token=prepared.token,
    )
    bindings.bind_launched(db, binding, prepared.reach)
    async with writing(db):
        if not members.move(db, prepared.member_id, bindings.placement(location, spec.agent)):
            raise VanishedError("placement row vanished before pane-id patch")
    launch = Launch(
        pane_pid=location.pane.pid,
        argv=tuple(prepared.command.argv),
        cwd=prepared.cwd,
        environment=prepared.command.environment,
        unset=commands.dropped_variables(spec),
        database=db.real_path,
        member_id=prepared.member_id,
    )
    folder.launch.write(launch)
