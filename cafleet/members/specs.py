"""Members' specs: making them, finding them, and checking the folders that they name."""

import os

from cafleet import settings
from cafleet.agents.base import SETTINGS_FOLDERS
from cafleet.errors import UsageError
from cafleet.roles import Role
from cafleet.store.connection import Database
from cafleet.store.private.member import Grants, MemberSpec, StoredSpec, folder_of
from cafleet.system.files import is_inside, repository_root


def for_monitor(
    agent: str, cwd: str, prompt: str | None = None, model: str | None = None
) -> MemberSpec:
    """The spec of a fleet's monitor. With no prompt, it is the built-in one."""
    return MemberSpec(
        name="monitor",
        description="Monitor member for this fleet",
        agent=agent,
        prompt=prompt or "",
        cwd=cwd,
        model=model,
        role=Role.MONITOR,
        built_in=prompt is None,
    )


def save(db: Database, fleet_id: int, member_id: int, spec: MemberSpec) -> None:
    """Store the spec that a member's next start uses."""
    folder_of(db.real_path, member_id).spec.write(StoredSpec(fleet_id=fleet_id, spec=spec))


def load(db: Database, fleet_id: int, member_id: int) -> MemberSpec | None:
    """A member's spec, if cafleet started it in this fleet. The database has no say in that."""
    stored = folder_of(db.real_path, member_id).spec.read()
    return stored.spec if stored and stored.fleet_id == fleet_id else None


def with_grants(spec: MemberSpec, grants: Grants) -> MemberSpec:
    """A spec with the permissions that were granted since."""
    return spec._replace(
        allow=spec.allow + grants.allow,
        dirs=spec.dirs + grants.dirs,
        network=spec.network or grants.network,
    )


def folder_at(path: str, start: str) -> str:
    """A folder that a user named, with its links resolved."""
    folder = os.path.realpath(os.path.join(start, os.path.expanduser(path)))
    if not os.path.isdir(folder) or "\n" in folder:
        raise UsageError(f"'{path}' is not a folder")
    if is_inside(folder, settings.private_root()):
        raise UsageError(f"'{path}' is cafleet's own, and no member may write it")
    return folder


def is_in_project(path: str, start: str) -> bool:
    """Whether a member that starts in `start` could be given the path with no approval."""
    root = os.path.realpath(repository_root(start) or start)
    parts = os.path.relpath(os.path.realpath(path), root).split(os.sep)
    return not {"..", ".git", *SETTINGS_FOLDERS} & set(parts)


def project_folder(path: str | None) -> str:
    """The folder for `member create`. A Director runs that unasked, so it stays in the project."""
    here = settings.working_directory()
    if not is_in_project(folder := folder_at(path or ".", here), here) and path:
        raise UsageError(
            f"--cwd {path} is outside the project; name it in a team file, or use"
            " 'cafleet member grant'"
        )
    return folder


def common(first: Grants, second: Grants) -> Grants:
    """What is in both."""
    return Grants(
        allow=tuple(one for one in first.allow if one in second.allow),
        dirs=tuple(one for one in first.dirs if one in second.dirs),
        network=first.network and second.network,
    )
