"""A member's plan: what to start, where, and with what reach. It lies in the private folder."""

import os
from typing import NamedTuple

from cafleet import settings
from cafleet.actors.launcher import MARK_VARIABLE
from cafleet.agents.base import PROTECTED_FOLDERS, repository_root
from cafleet.errors import CafleetError, UsageError
from cafleet.store import private
from cafleet.store.connection import Database


class Plan(NamedTuple):
    name: str
    description: str
    agent: str
    prompt: str
    cwd: str
    model: str | None = None
    effort: str | None = None
    role: str = "member"
    built_in: bool = False  # a monitor that is plain code
    worktree: bool = False  # cwd then stands for the same place in the member's own checkout
    allow: tuple[str, ...] = ()
    dirs: tuple[str, ...] = ()
    listed: bool = False  # in a team file, under its name
    host: str | None = None  # cwd and dirs are then paths on that machine, as the user gave them


def for_monitor(agent: str, prompt: str | None = None, model: str | None = None) -> Plan:
    """With no prompt, the built-in one."""
    about = "monitor", "Monitor member for this fleet", agent, prompt or "", working_directory()
    return Plan(*about, model, role="monitor", built_in=prompt is None)


def save(db: Database, fleet_id: int, member_id: int, plan: Plan) -> None:
    record = {"fleet_id": fleet_id, "plan": plan._asdict()}
    private.of_member(db.real_path, member_id).write("plan", record, durable=True)


def load(db: Database, fleet_id: int, member_id: int) -> Plan | None:
    """None unless cafleet started the member, in this fleet. The database has no say in that."""
    record = private.of_member(db.real_path, member_id).read("plan")
    if not record or record["fleet_id"] != fleet_id:
        return None
    plan = Plan(**record["plan"])
    return plan._replace(allow=(*plan.allow,), dirs=(*plan.dirs,))


def of_fleet(db: Database, fleet_id: int) -> dict[int, Plan]:
    ids = sorted(map(int, (private.of_database(db.real_path) / "members").names()))
    return {member_id: plan for member_id in ids if (plan := load(db, fleet_id, member_id))}


def mark(db: Database, member_id: int) -> str | None:
    """What the processes of a member's latest launch carry in their environment."""
    launch = private.of_member(db.real_path, member_id).read("launch")
    return str(launch["environment"][MARK_VARIABLE]) if launch else None


def is_caller(db: Database, member_id: int) -> bool:
    return os.environ.get(MARK_VARIABLE, "") == mark(db, member_id)


def working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError as error:
        raise CafleetError("the working directory no longer exists") from error


def folder_at(path: str, start: str) -> str:
    """A folder that a user named, with its links resolved."""
    folder = os.path.realpath(os.path.join(start, os.path.expanduser(path)))
    if not os.path.isdir(folder) or "\n" in folder:
        raise UsageError(f"'{path}' is not a folder")
    if settings.inside(folder, settings.private_root()):
        raise UsageError(f"'{path}' is cafleet's own, and no member may write it")
    return folder


def is_in_project(path: str, start: str) -> bool:
    """Whether a member that starts in `start` could be given the path without widening."""
    root = os.path.realpath(repository_root(start) or start)
    parts = os.path.relpath(os.path.realpath(path), root).split(os.sep)
    return not {"..", *PROTECTED_FOLDERS} & set(parts)


def project_folder(path: str | None) -> str:
    """For `member create`, which a Director runs unasked."""
    here = working_directory()
    if not is_in_project(folder := folder_at(path or ".", here), here) and path:
        raise UsageError(
            f"--cwd {path} is outside the project; name it in a team file, or use"
            " 'cafleet member grant'"
        )
    return folder
