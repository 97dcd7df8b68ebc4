"""Binding members to panes.

The placement in the database is only a label, because members can write it. The binding lies in
the private folder, and names one pane for all time.
"""

import os
import time
from contextlib import suppress

import psutil

from cafleet import panes
from cafleet.errors import CafleetError
from cafleet.members import exposure, tokens
from cafleet.members.scratch import Scratch
from cafleet.panes.base import Location
from cafleet.roles import Role
from cafleet.settings import LAUNCH_VARIABLE
from cafleet.store.connection import Database
from cafleet.store.private import callers
from cafleet.store.private.callers import Membership, Reach
from cafleet.store.private.database import DatabaseFolder
from cafleet.store.private.member import AgentProcess, Binding, MemberSpec, Occupant, folder_of
from cafleet.store.records import Member, Placement
from cafleet.system import processes
from cafleet.system.clock import now
from cafleet.system.identity import ProcessIdentity, identify


def load(db: Database, member_id: int) -> Binding | None:
    """A member's binding, if it has a whole one."""
    return folder_of(db.real_path, member_id).binding.read()


def agent_process(db: Database, binding: Binding) -> ProcessIdentity | None:
    """The agent's own process, once it has been seen to have the pane's terminal."""
    noted = folder_of(db.real_path, binding.member_id).agent_process.read()
    return noted.process if noted and noted.pane == binding.pane else None


def working_folder(db: Database, member_id: int) -> str | None:
    """Where a member's agent runs, under the name that this folder has now."""
    binding = load(db, member_id)
    known = binding and agent_process(db, binding)
    process = known and processes.find(known)
    with suppress(psutil.Error):
        return process.cwd() if process and os.path.isdir(process.cwd()) else None
    return None


def note_agent_process(db: Database, binding: Binding, process: ProcessIdentity) -> None:
    """Record which process is the agent, so that whatever follows it in its pane is not."""
    record = AgentProcess(pane=binding.pane, process=process)
    folder_of(db.real_path, binding.member_id).agent_process.write_if_possible(record)


def placement(location: Location, agent: str) -> Placement:
    """The label for a pane."""
    return Placement(
        backend=location.pane.backend,
        mux_session=location.session,
        mux_window_id=location.window,
        mux_pane_id=location.pane.id,
        coding_agent=agent,
        created_at=now(),
    )


def occupant_of(spec: MemberSpec) -> Occupant:
    """What cafleet runs in the pane of a member with this spec."""
    if spec.host:
        return Occupant.LINK
    return Occupant.SUPERVISOR if spec.built_in else Occupant.AGENT


def _membership(db: Database, binding: Binding) -> Membership:
    return Membership(
        database=db.real_path,
        fleet_id=binding.fleet_id,
        member_id=binding.member_id,
        role=binding.role,
    )


def bind_launched(db: Database, binding: Binding, reach: Reach) -> None:
    """Bind a pane that cafleet opened. Whatever runs in it is the member."""
    membership = _membership(db, binding)._replace(reach=reach)
    callers.save(membership, identify(binding.pane.pid), binding.token)
    folder_of(db.real_path, binding.member_id).binding.write(binding)


def bind_director(db: Database, director: Member, location: Location, agent: str) -> None:
    """Bind the calling pane. Whatever its agent runs is the Director."""
    binding = Binding(
        fleet_id=director.fleet_id,
        member_id=director.member_id,
        role=Role.DIRECTOR,
        pane=location.pane,
        agent=agent,
        occupant=Occupant.AGENT,
        since=time.time(),
        token=None,
    )
    names = panes.owner(location.pane).pane_variables
    membership = _membership(db, binding)._replace(
        pane_variables={name: os.environ.get(name, "") for name in names},
        pane_process=identify(location.pane.pid),
    )
    _bind_found(db, binding, membership, _calling_agent(location.pane.pid, agent))


def _bind_found(
    db: Database, binding: Binding, membership: Membership, agent: psutil.Process | None
) -> None:
    process = identify(agent.pid) if agent else None
    callers.save(membership, process, binding.token)
    folder_of(db.real_path, binding.member_id).binding.write(binding)
    if process:
        note_agent_process(db, binding, process)


def _calling_agent(pane_pid: int, agent: str) -> psutil.Process | None:
    if not (root := processes.running(pane_pid)):
        return None
    if named := processes.named(root, agent):
        return named
    # Under another name, it is what runs this command, or else all that the pane runs.
    caller, eldest = psutil.Process(), processes.agent_under(root)
    runs_us = eldest != caller and eldest in (root, *caller.parents())
    return eldest if runs_us and not processes.is_shell(eldest.name()) else None


async def find(db: Database, member: Member) -> Binding | None:
    """A member's binding. One is made if the pane that its placement names has its agent.

    That adopts the members of another tool, and mends a binding that was lost or damaged.
    """
    if binding := load(db, member.member_id):
        return binding
    if not (member.placement and member.pane_id):
        return None
    stored = folder_of(db.real_path, member.member_id).spec.read_if_whole()
    if stored and not tokens.carriers_of_member(db.real_path, member.member_id):
        return None  # which needs no multiplexer to tell
    multiplexer = panes.from_environment()
    if multiplexer.name != member.placement.backend:
        panes.named(member.placement.backend)
        raise CafleetError(f"member {member.member_id} is placed in {member.placement.backend}")
    view = (await multiplexer.look([member.pane_id])).views.get(member.pane_id)
    if not view or view.location.session != member.placement.mux_session:
        return None
    if not (root := processes.running(view.location.pane.pid)):
        return None
    binding = Binding(
        fleet_id=member.fleet_id,
        member_id=member.member_id,
        role=member.kind,
        pane=view.location.pane,
        agent=member.placement.coding_agent,
        occupant=Occupant.SUPERVISOR if member.built_in else Occupant.AGENT,
        since=time.time(),
        token=processes.variable_of(root, LAUNCH_VARIABLE),
    )
    if binding.token:
        return _rebind_launched(db, binding, stored.spec if stored else None)
    agent = processes.named(root, binding.agent)
    if not agent or not processes.has_terminal(agent, view.foreground, root.pid):
        return None
    _bind_found(db, binding, _membership(db, binding), agent)
    return binding


def _rebind_launched(db: Database, binding: Binding, spec: MemberSpec | None) -> Binding | None:
    """Bind a pane that cafleet opened, if its token says that it is this member's."""
    whose = tokens.owner(db.real_path, binding.token or "")
    if not whose or whose.member_id != binding.member_id:
        return None
    # Without its spec, only the database could say that it is more than a member.
    binding = binding._replace(fleet_id=whose.fleet_id, role=spec.role if spec else Role.MEMBER)
    if spec:
        binding = binding._replace(occupant=occupant_of(spec))
    if not callers.of_member(db.real_path, binding.member_id):
        bind_launched(db, binding, Reach())
    folder_of(db.real_path, binding.member_id).binding.write(binding)
    return binding


def forget(db: Database, member_id: int) -> None:
    """Remove a member's binding, with all its other records but that of its worktree."""
    callers.forget(db.real_path, member_id)
    exposure.release(callers.member_key(db.real_path, member_id))
    Scratch.remove_of(db.real_path, member_id)
    folder_of(db.real_path, member_id).remove()


def launched_in(db: Database, fleet_id: int) -> dict[int, Role]:
    """The members that cafleet started in a fleet and has not removed, with their roles.

    Either of two records is enough, and so is a running process that has the member's token.
    """
    running = tokens.carriers_by_owner(db.real_path)
    found = {whose.member_id: Role.MEMBER for whose in running if whose.fleet_id == fleet_id}
    for member_id in DatabaseFolder(db.real_path).members.numbers():
        stored, binding = (
            folder_of(db.real_path, member_id).spec.read_if_whole(),
            load(db, member_id),
        )
        if stored and stored.fleet_id == fleet_id:
            found[member_id] = stored.spec.role
        elif binding and binding.token and binding.fleet_id == fleet_id:
            found[member_id] = binding.role
        elif stored or binding:
            found.pop(member_id, None)  # records outrank a token, which any process can show
    return dict(sorted(found.items()))
