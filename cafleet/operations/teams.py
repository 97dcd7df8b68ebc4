"""Whole fleets: `up` and `down`, and the contract's `fleet create` and `fleet delete`."""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cafleet import agents, panes, settings
from cafleet.actors.creation import Creation, Order
from cafleet.actors.removal import Removal, Scope
from cafleet.actors.team import Team
from cafleet.errors import CafleetError, MultiplexerError, UsageError
from cafleet.members import (
    approvals,
    bindings,
    launcher,
    launching,
    observation,
    projects,
    registration,
    specs,
    teamfile,
)
from cafleet.members.approvals import Pending
from cafleet.members.teamfile import TeamFile
from cafleet.members.waiting import writing
from cafleet.members.worktrees.setup import left_behind
from cafleet.operations import setup
from cafleet.operations.caller import Caller
from cafleet.operations.staffing import read_unhurried
from cafleet.store import fleets, members
from cafleet.store.private import callers, hosts
from cafleet.store.private.project import Approval
from cafleet.store.records import Fleet, Member
from cafleet.system.files import repository_root
from cafleet.system.output import Say


class NewMonitor(NamedTuple):
    """The monitor that a fleet is to be created with."""

    read_prompt: Callable[[], str] | None = None  # None for the built-in one
    model: str | None = None


class Running(NamedTuple):
    """A fleet, and its roster."""

    fleet: Fleet
    roster: list[Member]


class Ended(NamedTuple):
    """What `down` did."""

    deregistered: int
    kept_worktrees: list[str]


def _running(caller: Caller, fleet_id: int) -> Running:
    return Running(
        fleet=fleets.get(caller.db, fleet_id), roster=members.roster(caller.db, fleet_id)
    )


async def create_fleet(
    caller: Caller, name: str, agent: str, monitor: NewMonitor | None
) -> Running:
    """Create a fleet whose Director is the agent in the calling pane."""
    caller.require("fleet create")
    db = caller.db
    try:
        location = await panes.own_location()
    except MultiplexerError as error:
        where = "cafleet fleet create must be run inside a tmux or herdr session"
        raise CafleetError(where) from error
    if monitor:
        prompt = await read_unhurried(monitor.read_prompt) if monitor.read_prompt else None
        spec = specs.for_monitor(agent, settings.working_directory(), prompt, monitor.model)
        agents.named(agent).check_options(spec.model, None)
        await launching.check_startable(spec)
        register = registration.as_monitor_of_new_fleet(name, location)
        order = Order(spec=spec, register=register, site=panes.Site.beside(location))
        fleet_id = (await Creation(db, order).create()).fleet_id
    else:
        async with writing(db):
            fleet_id = registration.create_fleet_around(db, name, location, agent).fleet_id
    if director := fleets.director(db, fleet_id):
        launcher.start_actor(db.real_path, director.member_id)
    return _running(caller, fleet_id)


async def delete_fleet(caller: Caller, fleet_id: int) -> int:
    """Deregister a fleet's members, leaving their panes open. Returns how many there were."""
    caller.require_fleet("fleet delete", fleet_id)
    fleets.get(caller.db, fleet_id)
    return len((await Removal(caller.db, Scope.FLEET, fleet_id).remove()).members)


def read_team(caller: Caller, given: str | None, say: Callable[[str], None]) -> TeamFile:
    """Find and read the team that `up` means, and then run `setup` if that is needed."""
    caller.require("up")
    database = os.path.realpath(settings.database_path())
    team = teamfile.read(projects.locate(database, given), given)
    if setup.ensure({spec.agent for spec in (team.director, *team.members)}, say):
        # It may have converted records that were unreadable a moment ago.
        team = teamfile.read(projects.locate(database, given), given)
    approval = team.place.records.approval.read()
    for refusal in teamfile.refusals(team):
        # A team that an earlier release ran from this very file has to come back whole.
        if not (approval and approval.digest == team.digest):
            raise UsageError(refusal)
        say(f"{refusal}. It has no effect.")
    return team


def _approval(team: TeamFile) -> Approval:
    """The permissions count too, because a link can change what the same text means."""
    return Approval(digest=team.digest, extra_permissions=team.extra_permissions)


class Request(NamedTuple):
    """What the person is asked to approve."""

    permissions: tuple[str, ...]  # of the team file
    pending: Pending

    @property
    def lines(self) -> list[str]:
        """Each thing, as it is shown."""
        return [*self.permissions, *self.pending.lines]


def request_for(team: TeamFile) -> Request:
    """What a team needs that the person has not approved as it now stands."""
    is_approved = team.place.records.approval.read() == _approval(team)
    return Request(
        permissions=() if is_approved else team.extra_permissions,
        pending=approvals.for_team((team.director, team.defaults, *team.members), team.place.file),
    )


def request_here(caller: Caller) -> Request:
    """What keeps members from starting in the current folder's project, team files apart."""
    caller.require("approve")
    here = settings.working_directory()
    return Request(permissions=(), pending=approvals.near(repository_root(here) or here))


def approve(caller: Caller, request: Request, team: TeamFile | None = None) -> None:
    """Record an approval. That of a team file covers the machines that it names."""
    caller.require("approve")
    approvals.approve(request.pending)
    if team and request.permissions:
        team.place.records.approval.write(_approval(team))
        for host in {spec.host for spec in (team.defaults, *team.members) if spec.host}:
            hosts.set_approval(host, True)


def _shortcomings(team: TeamFile) -> Iterator[str]:
    """What will keep a team's members from doing real work."""
    local = [spec for spec in (team.defaults, *team.members) if not spec.host]
    for name in sorted({spec.agent for spec in local}):
        if fault := agents.named(name).sandbox_fault():
            yield (
                f"{name} members can only edit files and send messages, because {fault.cause}."
                f" To give them a sandbox, {fault.remedy}"
            )
    if lacking := sorted({name for spec in local for name in left_behind(spec)}):
        yield (
            f"A new checkout lacks the project's {' and '.join(lacking)}. Add a [worktree] table"
            ' with a command that makes its own, such as: setup = "uv sync"'
        )


async def up(caller: Caller, team: TeamFile, say: Say) -> Running:
    """Start whatever is missing of a team, and see that it runs."""
    caller.require("up")
    if request_for(team).lines:
        raise CafleetError("nothing was started; the team file has not been approved")
    for spec in (team.director, *team.members):
        if not spec.host:
            await launching.check_startable(spec)
    for line in _shortcomings(team):
        await say(line)
    known = team.place.records.project.read()
    caller_id = caller.member_in(known.fleet_id) if known else None
    actor = Team(caller.db, team.place.records, say, file=team, caller_id=caller_id)
    try:
        await actor.reconcile()
    finally:
        _entitle(caller, actor.fleet_id)
    return _running(caller, actor.fleet_id)


def _entitle(caller: Caller, fleet_id: int) -> None:
    """Let a Director that has brought up another team look after that one too."""
    if caller.memberships and fleet_id and fleet_id not in caller.fleet_ids:
        own = caller.memberships[0]
        for entry in callers.of_member(own.database, own.member_id):
            entry.file.write(own._replace(started_fleets=(*own.started_fleets, fleet_id)))


async def down(caller: Caller, fleet_id: int, say: Say) -> Ended:
    """Stop the monitor, the members and the Director, and delete the fleet."""
    caller.require_fleet("down", fleet_id)
    db = caller.db
    # Agents can outlive their rows, as when the database is restored from a backup.
    if not fleets.find(db, fleet_id) and not bindings.launched_in(db, fleet_id):
        fleets.get(db, fleet_id)
    records = projects.records_of(db.real_path, fleet_id)
    actor = Team(db, records, say, fleet_id=fleet_id, caller_id=caller.member_in(fleet_id))
    await actor.reconcile()
    return Ended(deregistered=actor.deregistered, kept_worktrees=sorted(actor.kept_worktrees))


async def show_director(caller: Caller, fleet: Fleet) -> None:
    """Bring the Director's pane before the person. From outside tmux, this does not return."""
    binding = fleet.director_member_id and bindings.load(caller.db, fleet.director_member_id)
    if binding and (view := (await observation.look(caller.db, binding)).view):
        await panes.owner(binding.pane).show(view.location)
