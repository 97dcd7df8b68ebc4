"""Comparing a team's file and folder with the members that it has."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from cafleet.errors import CafleetError
from cafleet.members import bindings, projects, specs
from cafleet.members.teamfile import TeamFile
from cafleet.members.worktrees import records, restoring
from cafleet.roles import Role
from cafleet.store.connection import Database
from cafleet.store.private.member import MemberSpec, folder_of
from cafleet.store.private.project import Project

FIXED_KEYS = ("agent", "cwd", "worktree", "host")


class Difference(NamedTuple):
    """How a team file differs from the members that exist."""

    missing: list[MemberSpec]
    edited: dict[int, MemberSpec]
    remarks: list[str]


def compare(team: TeamFile, existing: Mapping[int, MemberSpec]) -> Difference:
    """Match members to the file by role and name. This changes nothing."""
    wanted = {(spec.role, spec.name): spec for spec in (team.director, *team.members)}
    edits: dict[int, MemberSpec] = {}
    remarks = []
    for member_id, spec in sorted(existing.items(), key=lambda item: not item[1].in_team_file):
        edited, who = wanted.pop((spec.role, spec.name), None), f"{spec.name} (member {member_id})"
        if not spec.in_team_file:
            if edited:
                remarks.append(
                    f"{spec.name} was started by hand, as member {member_id}, and stays so."
                )
            continue
        if not edited:
            remarks.append(f"{who} is no longer in the file: cafleet member delete {member_id}")
            continue
        if any(getattr(edited, key) != getattr(spec, key) for key in FIXED_KEYS):
            remarks.append(f"{who} keeps its agent and its place until it is deleted.")
            edited = spec._replace(allow=edited.allow, dirs=edited.dirs, network=edited.network)
        if edited != spec:
            edits[member_id] = edited
        if edited._replace(prompt=spec.prompt) != spec:
            remarks.append(f"{who} changes at its next start: cafleet member restart {member_id}")
    missing = [spec for spec in wanted.values() if spec.role is Role.MEMBER]
    return Difference(missing=missing, edited=edits, remarks=remarks)


def check_in_place(db: Database, known: Project) -> None:
    """Fail if a fleet's folder has been renamed, and another has taken its name."""
    launched = bindings.launched_in(db, known.fleet_id).items()
    directors = (member_id for member_id, role in launched if role is Role.DIRECTOR)
    now = next(filter(None, (bindings.working_folder(db, one) for one in directors)), None)
    if now and os.stat(now).st_ino == known.inode and now != known.folder:
        raise CafleetError(
            f"the project of fleet {known.fleet_id} is no longer at {known.folder}; first run"
            f" 'cafleet up' in {now}"
        )


async def follow_move(db: Database, fleet_id: int, old: str, new: str) -> None:
    """Point a fleet's specs, grants and worktrees at a project that has moved."""

    def moved(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(projects.moved_path(path, old, new) for path in paths)

    for member_id in bindings.launched_in(db, fleet_id):
        spec, grants = (
            specs.load(db, fleet_id, member_id),
            folder_of(db.real_path, member_id).grants,
        )
        if not spec or spec.host:
            continue
        (cwd,) = moved((spec.cwd,))
        specs.save(db, fleet_id, member_id, spec._replace(cwd=cwd, dirs=moved(spec.dirs)))
        if granted := grants.read():
            grants.write(granted._replace(dirs=moved(granted.dirs)))
    for member_id, tree in records.of_fleet(db, fleet_id).items():
        project, common = moved((tree.project, tree.common))
        await restoring.reattach(db, member_id, tree._replace(project=project, common=common))
