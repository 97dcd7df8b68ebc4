"""Converting a database's private folder from format 1.

A new record is written before the old one that it comes from is removed, so a run that is killed
can be run again. A record that cannot be converted is logged and left where it is.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from glob import escape, glob
from typing import Any

from cafleet import settings
from cafleet.roles import Role
from cafleet.store import fleets
from cafleet.store.connection import Database
from cafleet.store.private import callers, member, project
from cafleet.store.private.database import DashboardToken, DatabaseFolder, RemoteLaunch
from cafleet.store.private.member import MemberFolder
from cafleet.store.private.project import TeamFolder
from cafleet.store.private.record import RecordFile, version_of
from cafleet.system import codec, log
from cafleet.system.files import Folder
from cafleet.system.identity import Pane, ProcessIdentity

OCCUPANTS = {"cafleet": member.Occupant.SUPERVISOR, "ssh": member.Occupant.LINK}
# Names a team's folder, given its file and its project.
TeamKey = Callable[[str, str], str]
# Gives the folder that a member's agent runs in, if it runs.
WorkingFolder = Callable[[int], str | None]


def migrate(db: Database, team_key: TeamKey, working_folder: WorkingFolder) -> None:
    """Convert whatever is still in format 1. Nothing may be using it meanwhile."""
    root = DatabaseFolder(db.real_path)
    for member_id in root.members.numbers():
        _convert_member(db, member_id, member.folder_of(db.real_path, member_id))
    for member_id in root.worktrees.numbers():
        file = project.worktree_file(db.real_path, member_id)
        _convert(root.worktrees, str(member_id), file, lambda old: project.Worktree(*old))
    for key in root.teams.names():
        _convert_team(db, project.team_folder(db.real_path, key), team_key, working_folder)
    _convert(root, "dashboard-token", root.dashboard_token, lambda old: DashboardToken(token=old))
    _convert(root, "launch", root.remote_launch, lambda old: RemoteLaunch(launch_id=old))


def _old(folder: Folder, name: str) -> Any:
    """A record of format 1, or None."""
    with suppress(OSError, ValueError), open(folder.file(f"{name}.json"), "rb") as file:
        data = json.load(file)
        return data if version_of(data) == 1 else None
    return None


@contextmanager
def _converting(folder: Folder, name: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        log.note(f"cannot convert {folder.file(name)}.json: {error!r}")


def _convert(folder: Folder, name: str, new: RecordFile[Any], make: Callable[[Any], Any]) -> None:
    with _converting(folder, name):
        if (old := _old(folder, name)) is not None and (record := make(old)):
            new.write(record)
        if new.path != folder.file(f"{name}.json"):
            folder.unlink(f"{name}.json")


def _spec(plan: dict[str, Any]) -> member.MemberSpec:
    return codec.decode(member.MemberSpec, plan | {"in_team_file": plan["listed"]})


def _convert_member(db: Database, member_id: int, folder: MemberFolder) -> None:
    def spec(old: Any) -> member.StoredSpec:
        return member.StoredSpec(fleet_id=old["fleet_id"], spec=_spec(old["plan"]))

    def assignment(old: Any) -> member.RemoteAssignment:
        return member.RemoteAssignment(
            host=old["host"],
            key=old["key"],
            fleet_id=old["fleet_id"],
            member_id=member_id,
            spec=_spec(old["plan"]),
            launch_id=old["launch"],
            mode=member.StartMode(old["how"]),
        )

    _convert(folder, "plan", folder.spec, spec)
    _convert(folder, "post", folder.assignment, assignment)
    _convert(folder, "seat", folder.binding, lambda old: _bind(db, member_id, folder, old))
    _convert(folder, "grants", folder.grants, lambda old: member.Grants(*old))
    _convert(folder, "opening", folder.conversation, member.ConversationStart._make)
    _convert(folder, "attempt", folder.attempt, member.Attempt._make)
    _convert(folder, "unclear", folder.maybe_delivered, member.MaybeDelivered)
    _convert(folder, "note", folder.notice, member.Notice)
    _convert(folder, "founding", folder.new_fleet, member.NewFleet)
    if _old(folder, "launch"):
        folder.launch.forget()
    for name in folder.names():
        if name == "sight.json" or name.startswith("trail-"):
            folder.unlink(name)


def _bind(db: Database, member_id: int, folder: MemberFolder, seat: Any) -> member.Binding | None:
    """Format 1 kept the token in the launch, and the role and the fleet in the plan."""
    stored = folder.spec.read_if_whole()
    found = db.run(
        """SELECT fleet_id, director_member_id = member_id
           FROM members JOIN fleets USING (fleet_id) WHERE member_id = ? AND status = 'active'""",
        member_id,
    )
    if stored:
        fleet_id, role = stored.fleet_id, stored.spec.role
    elif found:
        fleet_id, role = found[0][0], Role.DIRECTOR if found[0][1] else Role.MEMBER
    else:
        return None
    environment = (_old(folder, "launch") or {}).get("environment", {})
    token, pane = environment.get(settings.LAUNCH_VARIABLE), Pane._make(seat["pane"])
    process = ProcessIdentity._make(seat["process"]) if seat["process"] else None
    if process:
        folder.agent_process.write(member.AgentProcess(pane=pane, process=process))
    membership = callers.Membership(
        database=db.real_path,
        fleet_id=fleet_id,
        member_id=member_id,
        role=role,
        reach=callers.Reach(readable=tuple(environment.get("CAFLEET_REACH", "").splitlines())),
    )
    callers.save(membership, process, token)
    return member.Binding(
        fleet_id=fleet_id,
        member_id=member_id,
        role=role,
        pane=pane,
        agent=stored.spec.agent if stored else seat["agent"],
        occupant=OCCUPANTS.get(seat["agent"], member.Occupant.AGENT),
        since=seat["since"],
        token=token if seat["launched"] else None,
    )


def _convert_team(
    db: Database, folder: TeamFolder, team_key: TeamKey, working_folder: WorkingFolder
) -> None:
    def approval(old: Any) -> project.Approval:
        return project.Approval(digest=old[0], extra_permissions=tuple(old[1:]))

    def place(old: Any) -> project.Project | None:
        """Format 1 kept only a hash of the file's path, so the likely paths are tried."""
        fleet = fleets.find(db, old[0])
        if not (fleet and fleet.created_at == old[1] and fleet.director_member_id):
            return None
        director = member.folder_of(db.real_path, fleet.director_member_id).spec.read_if_whole()
        if not director:
            return None
        cwd, key = director.spec.cwd, os.path.basename(folder.path)
        files = [os.path.join(cwd, "cafleet.toml"), *glob(os.path.join(escape(cwd), "*.toml"))]
        known = (file for file in map(os.path.realpath, files) if team_key(file, cwd) == key)
        record = project.Project(
            fleet_id=fleet.fleet_id, folder=cwd, by_up=True, team_file=next(known, None)
        )
        # The project may have been renamed under its running Director.
        return record.seen_at(working_folder(fleet.director_member_id) or cwd)._replace(folder=cwd)

    _convert(folder, "approved", folder.approval, approval)
    _convert(folder, "fleet", folder.project, place)
