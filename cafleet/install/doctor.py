"""`cafleet doctor`: every part of the environment is examined, however the others fare."""

import os
from contextlib import closing, suppress
from typing import NamedTuple

import trio

from cafleet import __version__, agents, panes, settings
from cafleet.agents.base import Agent
from cafleet.agents.checks import InstallState, Situation
from cafleet.agents.claude import checks as claude_checks
from cafleet.errors import CafleetError
from cafleet.install import readiness
from cafleet.store import format, installs
from cafleet.store.format import Fitness
from cafleet.store.installs import Install

MULTIPLEXER_SECONDS = 5


class MultiplexerState(NamedTuple):
    """The pane that `doctor` runs in, or why that is unknown."""

    backend: str | None = None
    session: str | None = None
    window_id: str | None = None
    pane_id: str | None = None
    presence_var: str | None = None
    presence_value: str | None = None
    error: str | None = None


class DatabaseState(NamedTuple):
    """The database's version, or why it cannot be used."""

    schema_version: int | None = None
    head_version: int = format.HEAD
    error: str | None = None


class AgentState(NamedTuple):
    """What `setup` has installed for one agent."""

    coding_agent: str
    path: str | None
    source: str
    recorded_version: str | None = None
    installed_at: str | None = None
    state: InstallState = InstallState.NOT_INSTALLED
    error: str | None = None


class Report(NamedTuple):
    """All that `doctor` found."""

    multiplexer: MultiplexerState
    database: DatabaseState
    agents: list[AgentState]
    superseded: list[Install]
    blockers: list[claude_checks.Blocker] | None  # None while Claude's assets are not installed
    readiness: list[readiness.Readiness]

    @property
    def issues(self) -> dict[str, int]:
        """How many things are broken, by section."""
        return {
            "multiplexer": int(self.multiplexer.error is not None),
            "database": int(self.database.error is not None),
            "coding_agents": sum(
                agent.state in (InstallState.STALE, InstallState.ERROR) for agent in self.agents
            ),
            "member_permissions": len(self.blockers or ()),
            "member_readiness": sum(f.broken for agent in self.readiness for f in agent.findings),
        }


async def diagnose() -> Report:
    """Examine everything."""
    cwd = path = None
    with suppress(OSError):
        cwd = os.getcwd()
    try:
        path = settings.database_path()
        database, recorded = _database(path)
    except (CafleetError, OSError) as error:
        database, recorded = DatabaseState(error=str(error)), {}
    states = {name: _agent(agent, recorded) for name, agent in agents.AGENTS.items()}
    current = {(name, state.path) for name, state in states.items()}
    superseded = [row for key, row in recorded.items() if key not in current]
    claude, blockers = states[claude_checks.AGENT], None
    if claude.path and claude.recorded_version is not None:
        blockers = claude_checks.blockers(claude.path, cwd)
    assessed = {}

    async def assess(name: str) -> None:
        site = Situation(
            agent=agents.named(name), install=states[name].state, cwd=cwd, database=path
        )
        assessed[name] = await readiness.assess(site)

    async with trio.open_nursery() as nursery:
        for name in states:
            nursery.start_soon(assess, name)
        multiplexer = await _multiplexer()
    ready = [assessed[name] for name in states]
    return Report(
        multiplexer=multiplexer,
        database=database,
        agents=list(states.values()),
        superseded=superseded,
        blockers=blockers,
        readiness=ready,
    )


async def _multiplexer() -> MultiplexerState:
    try:
        backend = panes.from_environment()
        with trio.move_on_after(MULTIPLEXER_SECONDS):
            session, window, pane = await panes.own_location()
            variable = backend.presence_variable
            return MultiplexerState(
                backend=backend.name,
                session=session,
                window_id=window,
                pane_id=pane.id,
                presence_var=variable,
                presence_value=os.environ[variable],
            )
    except (CafleetError, OSError) as error:
        return MultiplexerState(error=str(error))
    return MultiplexerState(error=f"{backend.name} command timed out after {MULTIPLEXER_SECONDS}s")


def _database(path: str) -> tuple[DatabaseState, dict[tuple[str, str], Install]]:
    found, db = format.examine(path, every_page=True)
    if db:
        with closing(db):
            if found.state is Fitness.HEAD:
                return DatabaseState(found.version), installs.recorded(db)
    schema, head = found.versions
    error = {
        Fitness.EMPTY: "no database — run: cafleet setup",
        Fitness.INCOMPATIBLE: found.refusal(path),
        Fitness.BEHIND: f"schema {schema}, head is {head} — run: cafleet setup",
        Fitness.AHEAD: f"schema {schema} is newer than this CLI (head {head}) — upgrade cafleet",
    }[found.state]
    return DatabaseState(found.version, error=error), {}


def _agent(agent: Agent, recorded: dict[tuple[str, str], Install]) -> AgentState:
    source = agent.config_variable if agent.config_variable in os.environ else "default"
    try:
        path = agent.config_folder()
    except CafleetError as error:
        return AgentState(agent.name, None, source, state=InstallState.ERROR, error=str(error))
    if not (row := recorded.get((agent.name, path))):
        return AgentState(agent.name, path, source)
    state = InstallState.OK if row.cafleet_version == __version__ else InstallState.STALE
    return AgentState(agent.name, path, source, row.cafleet_version, row.installed_at, state)
