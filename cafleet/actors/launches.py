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


def conversation(db: Database, member_id: int, plan: Plan) -> str | None:
    """The agent's id for the conversation that this member had."""
    opening = private.of_member(db.real_path, member_id).read("opening")
    return agents.named(plan.agent).find_conversation(Opening(*opening)) if opening else None


def write(
    db: Database,
    ids: prompts.Ids,
    plan: Plan,
    marker: str,
    note: str = "",
    resume: str | None = None,
) -> None:
    """`note` follows the prompt. An agent that resumes a conversation is given neither."""
    folder = private.of_member(db.real_path, ids.member_id)
    prompt = "" if resume else prompts.render(plan.prompt, ids._asdict()) + note
    wanted = _wanted(db, ids.member_id, plan, prompt)
    wanted = wanted._replace(conversation=resume or str(uuid4()), resumes=bool(resume))
    if plan.built_in:
        supervise = ["monitor", str(ids.fleet_id), "--supervise"]
        command = Command([*settings.python_module("cafleet"), *supervise], {})
    else:
        command = agents.named(plan.agent).command(wanted)
    if not (resume or plan.built_in):
        opening = Opening(wanted.conversation, wanted.prompt, wanted.cwd, time.time())
        folder.write("opening", opening, durable=True)
    forwarded = _forwarded()
    environment = {name: os.environ[name] for name in forwarded if name in os.environ}
    if "CAFLEET_DATABASE_URL" in environment:
        environment["CAFLEET_DATABASE_URL"] = settings.URL_SCHEME + db.path
    environment |= command.environment | {
        "PATH": os.pathsep.join([_own_bin(folder, plan), os.environ.get("PATH", os.defpath)]),
        "PWD": wanted.cwd,
        MARK_VARIABLE: os.urandom(8).hex(),
    }
    if plan.role != "director":
        reach = wanted.cwd, *wanted.readable, *wanted.writable
        environment |= {
            settings.REACH_VARIABLE: "\n".join(reach),
            settings.ROLE_VARIABLE: plan.role,
        }
    sessions = (agent.session_variables for agent in agents.AGENTS.values())
    launch = {
        "argv": command.argv,
        "cwd": wanted.cwd,
        "environment": environment,
        "unset": "|".join([STALE_IDS, *forwarded, *sessions]),
        "database": db.real_path,
        "unfinished": marker,
        "resident": plan.role != "director",
    }
    folder.write("launch", launch)


def _wanted(db: Database, member_id: int, plan: Plan, prompt: str) -> Launch:
    folder = private.of_member(db.real_path, member_id)
    readable = [agents.named(plan.agent).skills_folder(), (folder / "shared").path]
    if len(prompt.encode()) > MAX_INLINE_PROMPT_BYTES or "\0" in prompt:
        path = (folder / "shared").write_text("prompt.md", prompt)
        prompt = f"Your instructions are in the file {path}\nRead all of it, then follow it."
    allow, dirs = folder.read("grants") or ((), ())
    worktree = worktrees.load(db, member_id)
    cwd, writable = worktree.counterpart(plan.cwd) if worktree else plan.cwd, (*plan.dirs, *dirs)
    for root in (cwd, *writable):
        # A teammate could have put a link in its place.
        if not os.path.isdir(root) or os.path.realpath(root) != root:
            raise CafleetError(f"the folder {root} is missing, or has become a link")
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
        allow=(*plan.allow, *allow),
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
