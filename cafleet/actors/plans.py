"""A member's plan: what to start, where, and with what reach. It lies in the private folder."""

import os
import re
import shlex
from typing import NamedTuple

from cafleet import agents, settings
from cafleet.actors.launcher import MARK_VARIABLE
from cafleet.agents.base import Command, Launch
from cafleet.errors import CafleetError
from cafleet.store import private, unfinished
from cafleet.store.connection import Database

# Well under the 128 KiB that Linux allows one argument.
MAX_INLINE_PROMPT_BYTES = 50_000
STALE_IDS = r"CAFLEET_(\w+_ID|REACH|ROLE|LAUNCH|TRACE)"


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


def for_monitor(agent: str, prompt: str | None = None, model: str | None = None) -> Plan:
    """With no prompt, the built-in one."""
    about = "monitor", "Monitor member for this fleet", agent, prompt or "", working_directory()
    return Plan(*about, model, role="monitor", built_in=prompt is None)


def write_launch(db: Database, fleet_id: int, member_id: int, plan: Plan) -> None:
    """Turn a plan, its prompt already rendered, into what the launcher runs."""
    agent = agents.named(plan.agent)
    folder = private.of_member(db.real_path, member_id)
    readable = [agent.skills_folder()]
    prompt = plan.prompt
    if len(prompt.encode()) > MAX_INLINE_PROMPT_BYTES or "\0" in prompt:
        path = (folder / "shared").write_text("prompt.md", prompt)
        prompt = f"Your instructions are in the file {path}\nRead all of it, then follow it."
        readable.append(os.path.dirname(path))
    config_folders = [other.config_folder() for other in agents.AGENTS.values()]
    forbidden = [settings.private_root(), *config_folders]
    wanted = Launch(
        *(plan.name, plan.role, prompt, plan.cwd, plan.model, plan.effort),
        database_folder=dedicated_folder(db.real_path),
        readable=tuple(readable),
        forbidden=tuple(path for path in forbidden if settings.inside(path, plan.cwd)),
    )
    supervise = [*settings.python_module("cafleet"), "monitor", str(fleet_id), "--supervise"]
    command = Command(supervise, {}) if plan.built_in else agent.command(wanted)
    forwarded = ["HOME", "CAFLEET_DATABASE_URL", "CAFLEET_NOTIFY_COMMAND"]
    forwarded += [name for name in os.environ if re.fullmatch(r"CAFLEET_MONITOR_\w+", name)]
    for other in agents.AGENTS.values():
        forwarded += [other.config_variable, *other.forwarded]
    environment = {name: os.environ[name] for name in forwarded if name in os.environ}
    if "CAFLEET_DATABASE_URL" in environment:
        environment["CAFLEET_DATABASE_URL"] = settings.URL_SCHEME + db.path
    environment |= command.environment | {
        "PATH": os.pathsep.join([_own_bin(folder), os.environ.get("PATH", os.defpath)]),
        "PWD": plan.cwd,
        MARK_VARIABLE: os.urandom(8).hex(),
        settings.REACH_VARIABLE: "\n".join([plan.cwd, *readable]),
        settings.ROLE_VARIABLE: plan.role,
    }
    sessions = (other.session_variables for other in agents.AGENTS.values())
    launch = {
        "argv": command.argv,
        "cwd": plan.cwd,
        "environment": environment,
        "unset": "|".join([STALE_IDS, *forwarded, *sessions]),
        "database": db.real_path,
        "unfinished": unfinished.marker(db, member_id).path,
        "resident": True,
    }
    folder.write("launch", launch)


def mark(db: Database, member_id: int) -> str | None:
    """What the processes of a member's latest launch carry in their environment."""
    launch = private.of_member(db.real_path, member_id).read("launch")
    return str(launch["environment"][MARK_VARIABLE]) if launch else None


def working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError as error:
        raise CafleetError("the working directory no longer exists") from error


def _own_bin(folder: private.Folder) -> str:
    """A folder with this very cafleet and nothing else, so no other program is shadowed."""
    script = f'#!/bin/sh\nexec {shlex.join(settings.python_module("cafleet"))} "$@"\n'
    return os.path.dirname((folder / "bin").write_text("cafleet", script, 0o700))


def dedicated_folder(database: str) -> str | None:
    """The folder to open to a sandbox, if opening it gives away nothing but the database."""
    folder, name = os.path.split(database)
    dedicated = all(entry.startswith((name, "cafleet_v")) for entry in os.listdir(folder))
    return folder if dedicated and not settings.inside(settings.private_root(), folder) else None
