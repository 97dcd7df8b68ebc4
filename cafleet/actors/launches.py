"""Turning a member's plan into what its launcher runs."""

import os
import re
import shlex
import shutil
import time
from uuid import uuid4

from cafleet import agents, settings
from cafleet.actors import prompts, worktrees
from cafleet.actors.launcher import MARK_VARIABLE
from cafleet.actors.plans import Plan
from cafleet.agents.base import Command, Launch, Opening
from cafleet.errors import CafleetError
from cafleet.store import private
from cafleet.store.connection import Database

# Well under the 128 KiB that Linux allows one argument.
MAX_INLINE_PROMPT_BYTES = 50_000
STALE_IDS = r"CAFLEET_(\w+_ID|REACH|ROLE|LAUNCH|TRACE)"
# A hook is code that a member may have edited. The refused options would read any file.
GIT_SCRIPT = """\
#!/bin/sh
for word; do case $1:$word in add:--pathspec-f* | commit:--pathspec-f* | commit:--no-m*)
    echo "cafleet: a member may not use $word" >&2; exit 1;; esac; done
exec {git} -c core.hooksPath=/dev/null -c gc.auto=0 -c maintenance.auto=false "$@"
"""


def write(db: Database, ids: prompts.Ids, plan: Plan, marker: str, how: str = "new") -> bool:
    """`how` is new, fresh, resume or rejoin. Returns whether a conversation goes on."""
    folder = private.of_member(db.real_path, ids.member_id)
    allow, dirs = folder.read("grants") or ((), ())
    plan = plan._replace(allow=(*plan.allow, *allow), dirs=(*plan.dirs, *dirs))
    prompt = prompts.render(plan.prompt, ids._asdict())
    if plan.host:
        return _write_link(db, ids, plan, marker, how)
    prompt += prompts.WORKTREE_NOTE if plan.worktree else ""
    prompt += prompts.FORGOTTEN_NOTE if how != "new" else ""
    agent, opening = agents.named(plan.agent), folder.read("opening")
    resume = agent.find_conversation(Opening(*opening)) if opening and how != "fresh" else None
    wanted = _wanted(db, ids.member_id, plan, "" if resume else prompt)
    wanted = wanted._replace(conversation=resume or str(uuid4()), resumes=bool(resume))
    supervise = [*settings.python_module("cafleet"), "monitor", str(ids.fleet_id), "--supervise"]
    command = Command(supervise, {}) if plan.built_in else agent.command(wanted)
    if not (resume or plan.built_in):
        opening = Opening(wanted.conversation, wanted.prompt, wanted.cwd, time.time())
        folder.write("opening", opening, durable=True)
    if plan.role != "director":
        reach = "\n".join([wanted.cwd, *wanted.readable, *wanted.writable])
        command.environment.update(
            {settings.REACH_VARIABLE: reach, settings.ROLE_VARIABLE: plan.role}
        )
    _write_command(db, folder, plan, command, wanted.cwd, marker)
    return bool(resume)


def _write_link(db: Database, ids: prompts.Ids, plan: Plan, marker: str, how: str) -> bool:
    """The other machine makes the agent's own launch, from the plan."""
    folder = private.of_member(db.real_path, ids.member_id)
    key = (folder.read("post") or {}).get("key") or os.urandom(6).hex()
    post = {"host": plan.host, "key": key, "fleet_id": ids.fleet_id, "plan": plan._asdict()}
    folder.write("post", post | {"launch": os.urandom(8).hex(), "how": how}, durable=True)
    folder.forget("sight")
    argv = [*settings.python_module("cafleet.actors.link"), db.real_path, str(ids.member_id)]
    ssh_agent = {name: os.environ[name] for name in ["SSH_AUTH_SOCK"] if name in os.environ}
    _write_command(db, folder, plan, Command(argv, ssh_agent), settings.home(), marker)
    return how in ("resume", "rejoin")


def _write_command(
    db: Database, folder: private.Folder, plan: Plan, command: Command, cwd: str, marker: str
) -> None:
    forwarded = _forwarded()
    environment = {name: os.environ[name] for name in forwarded if name in os.environ}
    if "CAFLEET_DATABASE_URL" in environment:
        environment["CAFLEET_DATABASE_URL"] = settings.URL_SCHEME + db.path
    environment |= command.environment | {
        "PATH": os.pathsep.join([_own_bin(folder, plan), os.environ.get("PATH", os.defpath)]),
        "PWD": cwd,
        MARK_VARIABLE: os.urandom(8).hex(),
    }
    sessions = (agent.session_variables for agent in agents.AGENTS.values())
    launch = {
        "argv": command.argv,
        "cwd": cwd,
        "environment": environment,
        "unset": "|".join([STALE_IDS, *forwarded, *sessions]),
        "database": db.real_path,
        "unfinished": marker,
        "resident": plan.role != "director" and not plan.host,
    }
    folder.write("launch", launch)


def _is_plain_folder(path: str) -> bool:
    """A teammate could have put a link in its place."""
    return os.path.isdir(path) and os.path.realpath(path) == path


def working_folder(db: Database, member_id: int, plan: Plan) -> str:
    worktree = worktrees.load(db, member_id)
    if not _is_plain_folder(cwd := worktree.counterpart(plan.cwd) if worktree else plan.cwd):
        raise CafleetError(f"the folder {cwd} is missing, or has become a link")
    return cwd


def _wanted(db: Database, member_id: int, plan: Plan, prompt: str) -> Launch:
    folder = private.of_member(db.real_path, member_id)
    readable = [agents.named(plan.agent).skills_folder(), (folder / "shared").path]
    if len(prompt.encode()) > MAX_INLINE_PROMPT_BYTES or "\0" in prompt:
        path = (folder / "shared").write_text("prompt.md", prompt)
        prompt = f"Your instructions are in the file {path}\nRead all of it, then follow it."
    worktree = worktrees.load(db, member_id)
    cwd, writable = working_folder(db, member_id, plan), tuple(filter(_is_plain_folder, plan.dirs))
    config_folders = [agent.config_folder() for agent in agents.AGENTS.values()]
    forbidden = [
        path
        for path in (settings.private_root(), *config_folders)
        if any(settings.inside(path, root) for root in (cwd, *writable))
    ]
    return Launch(
        *(plan.name, plan.role, prompt, cwd, plan.model, plan.effort),
        database_folder=dedicated_folder(db.real_path),
        readable=tuple(readable),
        forbidden=tuple(forbidden),
        allow=plan.allow,
        writable=writable,
        git_access=worktree.access() if worktree else (),
    )


def _forwarded() -> list[str]:
    names = ["HOME", "CAFLEET_DATABASE_URL", "CAFLEET_NOTIFY_COMMAND"]
    names += [name for name in os.environ if re.fullmatch(r"CAFLEET_MONITOR_\w+", name)]
    for agent in agents.AGENTS.values():
        names += [agent.config_variable, *agent.forwarded]
    return names


def _own_bin(folder: private.Folder, plan: Plan) -> str:
    """A folder with this very cafleet, for the front of the member's PATH."""
    if plan.worktree:
        git = shlex.quote(shutil.which("git") or "/usr/bin/git")
        (folder / "bin").write_text("git", GIT_SCRIPT.format(git=git), 0o700)
    script = f'#!/bin/sh\nexec {shlex.join(settings.python_module("cafleet"))} "$@"\n'
    return os.path.dirname((folder / "bin").write_text("cafleet", script, 0o700))


def dedicated_folder(database: str) -> str | None:
    """The folder to open to a sandbox, if opening it gives away nothing but the database."""
    folder, name = os.path.split(database)
    dedicated = all(entry.startswith((name, "cafleet_v")) for entry in os.listdir(folder))
    return folder if dedicated and not settings.inside(settings.private_root(), folder) else None
