"""Creating, deleting and restarting members, and granting them more."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import trio

from cafleet import agents, panes, settings
from cafleet.actors.creation import Creation, Order
from cafleet.actors.removal import Removal, Removed, Scope
from cafleet.actors.restart import Restart, Restarted
from cafleet.errors import CafleetError
from cafleet.members import bindings, launching, observation, registration, specs
from cafleet.operations import names
from cafleet.operations.caller import Caller
from cafleet.operations.names import MemberRef
from cafleet.roles import Role
from cafleet.store import fleets, members, monitors
from cafleet.store.connection import Database
from cafleet.store.private.member import Grants, MemberSpec, StartMode, folder_of
from cafleet.store.records import Fleet, Member


class NewMember(NamedTuple):
    """What `member create` is asked for."""

    name: str
    description: str
    role: Role
    read_prompt: Callable[[], str] | None  # None for the built-in monitor
    agent: str | None = None  # the default is the Director's
    model: str | None = None
    effort: str | None = None
    cwd: str | None = None
    host: str | None = None
    worktree: bool = False


async def read_unhurried(read: Callable[[], str]) -> str:
    """Read a prompt, which may come from a stdin that never ends, so that a signal still counts."""
    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


async def create(caller: Caller, fleet_id: int, new: NewMember) -> Member:
    """Create a member. The checks come in the contract's order, and so does reading the prompt."""
    caller.require_fleet("member create", fleet_id)
    db, cwd = caller.db, (new.cwd or "") if new.host else specs.project_folder(new.cwd)
    fleet = registration.joinable(db, fleet_id)
    agent = agents.named(new.agent or _inherited_agent(db, fleet))
    agent.check_options(new.model, new.effort)
    monitors.check_room(db, fleet_id, new.role)
    spec = MemberSpec(
        name=new.name,
        description=new.description,
        agent=agent.name,
        prompt=await read_unhurried(new.read_prompt) if new.read_prompt else "",
        cwd=cwd,
        model=new.model,
        effort=new.effort,
        role=new.role,
        built_in=new.read_prompt is None,
        worktree=new.worktree,
        host=new.host,
    )
    site = panes.Site.beside(await panes.own_location())
    await launching.check_startable(spec)
    return await Creation(
        db, Order(spec=spec, register=registration.in_fleet(fleet_id), site=site)
    ).create()


def _inherited_agent(db: Database, fleet: Fleet) -> str:
    director = fleets.director(db, fleet.fleet_id)
    if director and director.placement:
        return director.placement.coding_agent
    why = "has no placement row recording its backend"
    why = why if director else f"not found in fleet {fleet.fleet_id}"
    raise CafleetError(
        f"cannot resolve the member's coding agent: Director {fleet.director_member_id} {why}."
        " Re-run with an explicit --coding-agent."
    )


async def delete(caller: Caller, ref: MemberRef) -> Removed:
    """Close a member's pane, end what it started, and take it off the roster."""
    member_id = names.teammate(caller, "member delete", ref)
    if binding := bindings.load(caller.db, member_id):  # a member can write the roster
        caller.require_fleet("member delete", binding.fleet_id)
    return await Removal(caller.db, Scope.MEMBER, member_id).remove()


def _restartable(caller: Caller, verb: str, ref: MemberRef) -> tuple[Member, MemberSpec]:
    member = members.active(caller.db, member_id := names.teammate(caller, verb, ref))
    if not (spec := specs.load(caller.db, member.fleet_id, member_id)):
        raise CafleetError(f"member {member_id} was not started by cafleet, so it cannot restart")
    if member_id in caller.member_ids:
        raise CafleetError(f"member {member_id} cannot restart itself; run this in another pane")
    return member, spec


async def restart(caller: Caller, ref: MemberRef, *, fresh: bool = False) -> Restarted:
    """Start a member's agent again. If only its link has closed, the agent is left running."""
    db, (member, spec) = caller.db, _restartable(caller, "member restart", ref)
    await launching.check_startable(spec._replace(worktree=False))
    mode = StartMode.FRESH if fresh else StartMode.RESUME
    if (
        spec.host
        and not fresh
        and (await observation.look_at_all(db, [member]))[member.member_id].is_lost
    ):
        mode = StartMode.REJOIN
    return await Restart(db, member, spec, mode, awaited=True).restart()


async def grant(
    caller: Caller, ref: MemberRef, allow: Sequence[str], dirs: Sequence[str]
) -> Restarted:
    """Add permissions and restart the member, since agents read them only at start-up."""
    db, (member, spec) = caller.db, _restartable(caller, "member grant", ref)
    if not spec.host:
        dirs = [specs.folder_at(path, settings.working_directory()) for path in dirs]
    before = folder_of(db.real_path, member.member_id).grants.read() or Grants()
    grants = Grants(
        allow=tuple(sorted({*before.allow, *allow})), dirs=tuple(sorted({*before.dirs, *dirs}))
    )
    await launching.check_startable(specs.with_grants(spec, grants)._replace(worktree=False))
    return await Restart(db, member, spec, StartMode.RESUME, grants=grants, awaited=True).restart()
