"""Turning a member's spec into the command that its pane is to run."""

import os
import re
import shlex
import shutil
import time
from typing import NamedTuple
from uuid import uuid4

from cafleet import agents, settings
from cafleet.agents.base import AgentOptions, Command, dedicated_folder
from cafleet.errors import CafleetError
from cafleet.members import prompts, tokens, worktrees
from cafleet.store import fleets
from cafleet.store.connection import Database
from cafleet.store.private.member import (
    ConversationStart,
    MemberFolder,
    MemberSpec,
    RemoteAssignment,
    StartMode,
    folder_of,
)
from cafleet.system.files import is_inside

# Well under the 128 KiB that Linux allows one argument.
MAX_INLINE_PROMPT_BYTES = 50_000
STALE_VARIABLES = r"CAFLEET_(\w+_ID|LAUNCH|TRACE)"
# A hook is code that a member may have edited. The refused options would read any file.
GIT_SCRIPT = """\
#!/bin/sh
for word; do case $1:$word in add:--pathspec-f* | commit:--pathspec-f* | commit:--no-m*)
    echo "cafleet: a member may not use $word" >&2; exit 1;; esac; done
exec {git} -c core.hooksPath=/dev/null -c gc.auto=0 -c maintenance.auto=false "$@"
"""


class Prepared(NamedTuple):
    """A launch that has been worked out, and has changed nothing yet."""

    fleet_id: int
    member_id: int
    spec: MemberSpec
    token: str
    command: Command
    cwd: str
    resumes: bool = False  # a conversation goes on
    readable: tuple[str, ...] = ()  # the folders whose files it may send
    conversation: ConversationStart | None = None  # of a new one
    assignment: RemoteAssignment | None = None


def prepare(
    db: Database, fleet_id: int, member_id: int, spec: MemberSpec, mode: StartMode
) -> Prepared:
    """Work out a launch. Whatever is wrong with the prompt or the folder is found here."""
    ids = prompts.Ids(
        fleet_id=fleet_id,
        member_id=member_id,
        director_member_id=fleets.get(db, fleet_id).director_member_id,
        coding_agent=spec.agent,
    )
    prompt = prompts.render(spec.prompt, ids._asdict())
    folder = folder_of(db.real_path, member_id)
    supervise = [*settings.python_module("cafleet"), "monitor", str(fleet_id), "--supervise"]
    prepared = Prepared(
        fleet_id=fleet_id,
        member_id=member_id,
        spec=spec,
        token=tokens.new(db.real_path, fleet_id, member_id),
        command=Command(argv=supervise, environment={}),
        cwd=settings.home(),
    )
    if spec.host:
        prepared = _for_link(db, folder, prepared, spec.host, mode)
    elif not spec.built_in:
        prepared = _for_agent(db, folder, prepared, prompt, mode)
    environment = _environment(db, folder, prepared) | prepared.command.environment
    return prepared._replace(command=prepared.command._replace(environment=environment))


def _for_link(
    db: Database, folder: MemberFolder, prepared: Prepared, host: str, mode: StartMode
) -> Prepared:
    """The pane runs the link. The other machine works out the agent's own command."""
    earlier = folder.assignment.read()
    assignment = RemoteAssignment(
        host=host,
        key=earlier.key if earlier else os.urandom(6).hex(),
        fleet_id=prepared.fleet_id,
        member_id=prepared.member_id,
        spec=prepared.spec,
        launch_id=os.urandom(8).hex(),
        mode=mode,
    )
    argv = [*settings.python_module("cafleet.actors.link"), db.real_path, str(prepared.member_id)]
    ssh_agent = {name: os.environ[name] for name in ["SSH_AUTH_SOCK"] if name in os.environ}
    return prepared._replace(
        command=Command(argv=argv, environment=ssh_agent),
        resumes=mode in (StartMode.RESUME, StartMode.REJOIN),
        assignment=assignment,
    )


def _for_agent(
    db: Database, folder: MemberFolder, prepared: Prepared, prompt: str, mode: StartMode
) -> Prepared:
    spec, agent = prepared.spec, agents.named(prepared.spec.agent)
    prompt += prompts.WORKTREE_NOTE if spec.worktree else ""
    prompt += prompts.FORGOTTEN_NOTE if mode is not StartMode.NEW else ""
    earlier = folder.conversation.read() if mode is not StartMode.FRESH else None
    resumed = agent.find_conversation(**earlier._asdict()) if earlier else None
    options = _options(db, folder, prepared.member_id, spec)._replace(
        prompt="" if resumed else _inline(folder, prompt),
        conversation=resumed or str(uuid4()),
        resumes=bool(resumed),
    )
    started = ConversationStart(
        offered_id=options.conversation, prompt=options.prompt, cwd=options.cwd, at=time.time()
    )
    return prepared._replace(
        command=agent.command(options),
        cwd=options.cwd,
        resumes=options.resumes,
        readable=(options.cwd, *options.readable, *options.writable),
        conversation=None if resumed else started,
    )


def _inline(folder: MemberFolder, prompt: str) -> str:
    """The prompt, or a pointer to it if it cannot be an argument."""
    if len(prompt.encode()) <= MAX_INLINE_PROMPT_BYTES and "\0" not in prompt:
        return prompt
    path = folder.shared.write("prompt.md", prompt)
    return f"Your instructions are in the file {path}\nRead all of it, then follow it."


def _is_plain_folder(path: str) -> bool:
    """True for a folder with no link in its path. A planted link could redirect write access."""
    return os.path.isdir(path) and os.path.realpath(path) == path


def _options(db: Database, folder: MemberFolder, member_id: int, spec: MemberSpec) -> AgentOptions:
    worktree = worktrees.load(db, member_id)
    cwd = worktrees.counterpart(worktree, spec.cwd) if worktree else spec.cwd
    if not _is_plain_folder(cwd):
        raise CafleetError(f"the folder {cwd} is missing, or has become a link")
    writable = tuple(filter(_is_plain_folder, spec.dirs))
    guarded = [settings.private_root(), *(one.config_folder() for one in agents.AGENTS.values())]
    return AgentOptions(
        name=spec.name,
        role=spec.role,
        cwd=cwd,
        model=spec.model,
        effort=spec.effort,
        database_folder=dedicated_folder(db.real_path),
        readable=(agents.named(spec.agent).skills_folder(), folder.shared.path),
        forbidden=tuple(p for p in guarded if any(is_inside(p, r) for r in (cwd, *writable))),
        allow=spec.allow,
        writable=writable,
        git_access=worktrees.access(worktree) if worktree else (),
    )


def _forwarded() -> list[str]:
    """The variables that a member gets from its creator, and not from the multiplexer."""
    names = ["HOME", "CAFLEET_DATABASE_URL", "CAFLEET_NOTIFY_COMMAND"]
    names += [name for name in os.environ if re.fullmatch(r"CAFLEET_MONITOR_\w+", name)]
    for agent in agents.AGENTS.values():
        names += [agent.config_variable, *agent.forwarded]
    return names


def dropped_variables() -> str:
    """A pattern for the variables of the multiplexer's environment that a member must not get."""
    sessions = (agent.session_variables for agent in agents.AGENTS.values())
    return "|".join([STALE_VARIABLES, *_forwarded(), *sessions])


def _environment(db: Database, folder: MemberFolder, prepared: Prepared) -> dict[str, str]:
    environment = {name: os.environ[name] for name in _forwarded() if name in os.environ}
    if "CAFLEET_DATABASE_URL" in environment:
        environment["CAFLEET_DATABASE_URL"] = settings.URL_SCHEME + db.path
    write_cafleet_script(folder)
    if prepared.spec.worktree:
        git = shlex.quote(shutil.which("git") or "/usr/bin/git")
        folder.bin.write("git", GIT_SCRIPT.format(git=git), 0o700)
    return environment | {
        "PATH": os.pathsep.join([folder.bin.path, os.environ.get("PATH", os.defpath)]),
        "PWD": prepared.cwd,
        settings.LAUNCH_VARIABLE: prepared.token,
    }


def write_cafleet_script(folder: MemberFolder) -> None:
    """Make the `cafleet` at the front of a member's PATH run this very installation."""
    script = f'#!/bin/sh\nexec {shlex.join(settings.python_module("cafleet"))} "$@"\n'
    folder.bin.write("cafleet", script, 0o700)
