"""Creating, deleting and restarting members, and granting them more."""

import os
from collections.abc import Callable
from typing import NamedTuple

import trio

from cafleet import agents, panes, settings
from cafleet.actors.creation import Creation, Order
from cafleet.actors.removal import Removal, Removed, Scope
from cafleet.actors.restart import Restart, Restarted
from cafleet.errors import CafleetError, UsageError
from cafleet.members import bindings, launching, observation, projects, registration, specs
from cafleet.members.worktrees import fetching, records
from cafleet.operations import names
from cafleet.operations.caller import Caller
from cafleet.operations.names import MemberRef
from cafleet.roles import Role
from cafleet.store import fleets, members, monitors
from cafleet.store.connection import Database
from cafleet.store.private.member import Grants as Grants
from cafleet.store.private.member import MemberSpec, StartMode, folder_of
from cafleet.store.records import Fleet, Member
from cafleet.system import git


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
    worktree: bool | None = None  # the default is the team file's
    base: str | None = None  # a member's name, or anything that git takes for a commit


async def read_unhurried(read: Callable[[], str]) -> str:
    """Read a prompt, which may come from a stdin that never ends, so that a signal still counts."""
    return await trio.to_thread.run_sync(read, abandon_on_cancel=True)


async def create(caller: Caller, fleet_id: int, new: NewMember) -> Member:
    """Create a member. The checks come in the contract's order, and so does reading the prompt."""
    caller.require_fleet("member create", fleet_id)
    db, defaults = caller.db, _defaults(caller.db, fleet_id, new)
    host = new.host or defaults.host
    if host:
        cwd = new.cwd or (defaults.cwd if host == defaults.host else "")
    else:
        cwd = specs.project_folder(new.cwd) if new.cwd or not defaults.cwd else defaults.cwd
    fleet = registration.joinable(db, fleet_id)
    agent = agents.named(new.agent or defaults.agent or _inherited_agent(db, fleet))
    model, effort = new.model, new.effort
    if agent.name == defaults.agent:
        model, effort = model or defaults.model, effort or defaults.effort
    agent.check_options(model, effort)
    agent.check_allow(defaults.allow)
    monitors.check_room(db, fleet_id, new.role)
    spec = defaults._replace(
        name=new.name,
        description=new.description,
        agent=agent.name,
        prompt=await read_unhurried(new.read_prompt) if new.read_prompt else "",
        cwd=cwd,
        model=model,
        effort=effort,
        role=new.role,
        built_in=new.read_prompt is None,
        worktree=bool(new.base) or (defaults.worktree if new.worktree is None else new.worktree),
        host=host,
        dirs=defaults.dirs if host == defaults.host else (),
    )
    if new.base:
        spec = spec._replace(base=await _base_commit(caller, fleet_id, spec, new.base))
    site = panes.Site.beside(await panes.own_location())
    await launching.check_startable(spec)
    return await Creation(
        db, Order(spec=spec, register=registration.in_fleet(fleet_id), site=site)
    ).create()


def _defaults(db: Database, fleet_id: int, new: NewMember) -> MemberSpec:
    """What the team file gives a new member. A monitor, or a fleet with no file, gets nothing."""
    stored = projects.records_of(db.real_path, fleet_id).defaults.read()
    if stored and new.role is Role.MEMBER:
        return stored
    return MemberSpec(name="", description="", agent="", prompt="", cwd="")


async def _base_commit(caller: Caller, fleet_id: int, spec: MemberSpec, base: str) -> str:
    """The commit that a member's branch is at, or else the one that git takes the text for."""
    if spec.host:
        raise UsageError("--base is for a member on this machine")
    revision = base
    for member_id, tree in records.of_fleet(caller.db, fleet_id).items():
        member = members.find(caller.db, member_id)
        if member and base.casefold() in (member.name.casefold(), str(member_id)):
            await fetching.fetch_member(caller.db, member_id)
            revision = f"refs/heads/{tree.branch}"
    await records.project_of(spec.cwd)
    asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not (commit := await git.ask(spec.cwd, *asked)):
        raise CafleetError(f"--base {base} is neither a member with a checkout nor a commit")
    return commit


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


async def grant(caller: Caller, ref: MemberRef, more: Grants) -> Restarted:
    """Add permissions and restart the member, since agents read them only at start-up."""
    member, spec = _restartable(caller, "member grant", ref)
    agents.named(spec.agent).check_allow(more.allow)
    before = folder_of(caller.db.real_path, member.member_id).grants.read() or Grants()
    here = settings.working_directory()
    dirs = more.dirs if spec.host else [specs.folder_at(path, here) for path in more.dirs]
    grants = Grants(
        allow=tuple(sorted({*before.allow, *more.allow})),
        dirs=tuple(sorted({*before.dirs, *dirs})),
        network=before.network or more.network,
    )
    return await _restart_with(caller.db, member, spec, grants)


async def revoke(caller: Caller, ref: MemberRef, less: Grants | None) -> Restarted:
    """Take back these grants, or with None all of them, and restart the member."""
    member, spec = _restartable(caller, "member revoke", ref)
    before = folder_of(caller.db.real_path, member.member_id).grants.read() or Grants()
    less = before if less is None else less
    dirs = [path if spec.host else os.path.realpath(os.path.expanduser(path)) for path in less.dirs]
    unknown = [*set(less.allow) - set(before.allow), *set(dirs) - set(before.dirs)]
    if unknown := unknown + (["the network"] if less.network and not before.network else []):
        raise CafleetError(
            f"member {member.member_id} was not granted {unknown[0]}; what a team file gives is"
            " taken back there"
        )
    grants = Grants(
        allow=tuple(one for one in before.allow if one not in less.allow),
        dirs=tuple(one for one in before.dirs if one not in dirs),
        network=before.network and not less.network,
    )
    return await _restart_with(caller.db, member, spec, grants)


async def _restart_with(
    db: Database, member: Member, spec: MemberSpec, grants: Grants
) -> Restarted:
    await launching.check_startable(specs.with_grants(spec, grants)._replace(worktree=False))
    return await Restart(db, member, spec, StartMode.RESUME, grants=grants, awaited=True).restart()
