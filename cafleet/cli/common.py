"""What the command groups share: options, the guards, and the way into an event loop."""

import os
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any, ParamSpec

import asyncclick as click

from cafleet import __version__, actors, agents, limits, settings
from cafleet.agents.base import VERBS
from cafleet.cli.program import say, write
from cafleet.errors import CafleetError
from cafleet.store import format, installs, unfinished
from cafleet.store.connection import Database
from cafleet.text import compact_json

P = ParamSpec("P")


class _Id(click.IntRange):
    name = "integer"


ID = _Id(-(2**63), 2**63 - 1)
AGENT = click.Choice(list(agents.AGENTS))

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def id_argument(name: str) -> Callable[[Callable[P, None]], Callable[P, None]]:
    return click.argument(name, type=ID)


def emit(as_json: bool, record: Any, text: Callable[[], str]) -> None:
    if as_json:
        write(compact_json(record) + "\n")
    else:
        say(text())


def store() -> Database:
    """The database, once the schema guard and the stale-assets guard have passed."""
    db = format.connect(settings.database_path())
    click.get_current_context().call_on_close(db.close)
    resolved = [(agent.name, agent.config_folder()) for agent in agents.AGENTS.values()]
    recorded = installs.recorded(db)
    current = [recorded[key] for key in sorted(resolved) if key in recorded]
    if not current:
        raise CafleetError(
            "no assets install is recorded at the resolved paths; run 'cafleet setup' to install"
        )
    if stale := [row for row in current if row.cafleet_version != __version__]:
        versions = ", ".join(f"{row.coding_agent}={row.cafleet_version}" for row in stale)
        raise CafleetError(
            f"stale assets detected ({versions}; CLI {__version__});"
            " run 'cafleet setup' to reinstall"
        )
    unfinished.sweep(db)
    return db


def check_role() -> None:
    """Codex's allow rules bind every Codex alike, so a member is held to its own verbs here."""
    role = os.environ.get(settings.ROLE_VARIABLE, "director")
    verb = click.get_current_context().command_path.partition(" ")[2].strip() + " "
    if role != "director" and not any(verb.startswith(f"{v} ") for v in VERBS.get(role, ())):
        raise CafleetError(f"a {role} may not run 'cafleet {verb.strip()}'; ask the Director")


def waits(command: Callable[P, Awaitable[None]], service: bool = False) -> Callable[P, None]:
    """For a command that waits or touches a pane. The others never import trio."""

    @wraps(command)
    def in_event_loop(*args: P.args, **kwargs: P.kwargs) -> None:
        check_role()
        actors.run(partial(command, *args, **kwargs), service=service)

    return in_event_loop


def serves(command: Callable[P, Awaitable[None]]) -> Callable[P, None]:
    """For a command that runs until it is told to stop."""
    return waits(command, service=True)


def table(header: tuple[str, ...], rows: list[tuple[Any, ...]]) -> str:
    from cafleet.screen import columns

    cells = [header, *(tuple("-" if cell is None else str(cell) for cell in row) for row in rows)]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - columns(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )


ansi_option = click.option("--ansi", is_flag=True, help="Keep colours and other escapes.")


def lines_option(least: int | None) -> Callable[[Callable[P, None]], Callable[P, None]]:
    kind = click.IntRange(least, limits.CAPTURE_LINES)
    return click.option("--lines", type=kind, default=20, show_default=True, help="How many.")
