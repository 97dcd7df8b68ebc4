"""Turning a member's spec into the command that its pane is to run."""

import os
import re
import shlex
import time
from typing import NamedTuple
from uuid import uuid4

from cafleet import agents, settings
from cafleet.agents.base import AgentOptions, Command
from cafleet.errors import CafleetError
from cafleet.members import approvals, confining, prompts, tokens
from cafleet.members.confining import Launched
from cafleet.members.worktrees import records, setup
from cafleet.roles import Role
from cafleet.store import fleets
from cafleet.store.connection import Database
from cafleet.store.private.callers import Reach
from cafleet.store.private.member import (
    ConversationStart,
    MemberFolder,
    MemberSpec,
    RemoteAssignment,
    StartMode,
    folder_of,
)

# Well under the 128 KiB that Linux allows one argument.
MAX_INLINE_PROMPT_BYTES = 50_000
STALE_VARIABLES = r"CAFLEET_(\w+_ID|LAUNCH|TRACE)"


class Prepared(NamedTuple):
    """A launch that has been worked out, and has changed nothing yet."""

    fleet_id: int
    member_id: int
    spec: MemberSpec
    token: str
    command: Command
    cwd: str
    resumes: bool = False  # a conversation goes on
    reach: Reach = Reach()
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
    options = _options(Launched(db, prepared.fleet_id, prepared.member_id), folder, spec)
    prompt += prompts.notes_on(spec, options.confinement)
    prompt += prompts.FORGOTTEN_NOTE if mode is not StartMode.NEW else ""
    earlier = folder.conversation.read() if mode is not StartMode.FRESH else None
    resumed = agent.find_conversation(**earlier._asdict()) if earlier else None
    options = options._replace(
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
        reach=_reach(options),
        conversation=None if resumed else started,
    )


def _inline(folder: MemberFolder, prompt: str) -> str:
    """The prompt, or a pointer to it if it cannot be an argument."""
    if len(prompt.encode()) <= MAX_INLINE_PROMPT_BYTES and "\0" not in prompt:
        return prompt
    path = folder.shared.write("prompt.md", prompt)
    return f"Your instructions are in the file {path}\nRead all of it, then follow it."


def _options(who: Launched, folder: MemberFolder, spec: MemberSpec) -> AgentOptions:
    agent, tree = agents.named(spec.agent), records.load(who.db, who.member_id)
    cwd = records.counterpart(tree, spec.cwd) if tree else spec.cwd
    # A planted link could redirect its right to write.
    if not (os.path.isdir(cwd) and os.path.realpath(cwd) == cwd):
        raise CafleetError(f"the folder {cwd} is missing, or has become a link")
    approvals.check(spec, cwd)
    if tree:
        agent.carry_trust(tree.project, tree.path)
    confinement = None if spec.role is Role.DIRECTOR else confining.confine(who, spec, tree)
    return AgentOptions(
        name=spec.name,
        cwd=cwd,
        project=spec.cwd,
        model=spec.model,
        effort=spec.effort,
        readable=(agent.skills_folder(), folder.shared.path),
        outside=confining.outside(spec, confinement),
        confinement=confinement,
    )


def _reach(options: AgentOptions) -> Reach:
    if not (confinement := options.confinement):
        return Reach()
    return Reach(
        readable=(*confinement.roots, confinement.variables["TMPDIR"], *options.readable),
        hidden=confinement.boundary.hidden,
        writable=confinement.roots,
        read_only=confinement.boundary.read_only,
    )


def _forwarded() -> list[str]:
    """The variables that a member gets from its creator, and not from the multiplexer."""
    names = ["HOME", "CAFLEET_DATABASE_URL", "CAFLEET_NOTIFY_COMMAND"]
    names += [name for name in os.environ if re.fullmatch(r"CAFLEET_MONITOR_\w+", name)]
    for agent in agents.AGENTS.values():
        names += [agent.config_variable, *agent.forwarded]
    return names


def dropped_variables(spec: MemberSpec) -> str:
    """A pattern for the variables of the multiplexer's environment that a member must not get."""
    leaks = setup.PROJECT_VARIABLES if spec.worktree else ()
    sessions = (agent.session_variables for agent in agents.AGENTS.values())
    return "|".join([STALE_VARIABLES, *_forwarded(), *sessions, *leaks])


def _environment(db: Database, folder: MemberFolder, prepared: Prepared) -> dict[str, str]:
    environment = {name: os.environ[name] for name in _forwarded() if name in os.environ}
    if "CAFLEET_DATABASE_URL" in environment:
        environment["CAFLEET_DATABASE_URL"] = settings.URL_SCHEME + db.path
    write_cafleet_script(folder)
    environment["PATH"] = os.environ.get("PATH", os.defpath)
    if tree := records.load(db, prepared.member_id):
        searched = {name: os.environ.get(name, "") for name in setup.SEARCH_PATHS}
        environment |= setup.without_project(searched | environment, tree.project)
    return environment | {
        "PATH": os.pathsep.join([folder.bin.path, environment["PATH"]]),
        "PWD": prepared.cwd,
        settings.LAUNCH_VARIABLE: prepared.token,
    }


def write_cafleet_script(folder: MemberFolder) -> None:
    """Make the `cafleet` at the front of a member's PATH run this very installation."""
    script = f'#!/bin/sh\nexec {shlex.join(settings.python_module("cafleet"))} "$@"\n'
    folder.bin.write("cafleet", script, 0o700)
