"""`setup` and `init`."""

import os
from collections.abc import Callable, Collection
from contextlib import closing, suppress
from functools import partial

from cafleet import __version__, agents, settings
from cafleet.errors import CafleetError
from cafleet.operations.caller import Caller
from cafleet.store import format, ids, installs
from cafleet.store.connection import Database
from cafleet.store.private.database import DatabaseFolder, Installation
from cafleet.system import event_loop
from cafleet.system.files import is_placeholder

Say = Callable[[str], None]


def setup(caller: Caller, agent_names: Collection[str], say: Say) -> None:
    """Create or migrate the database and the private folder, and install skills and presets."""
    caller.require("setup")
    _setup(agent_names, say)


def _setup(agent_names: Collection[str], say: Say) -> None:
    from cafleet.install import setup as installer

    installer.setup(agent_names, say, partial(take_over, say=say))


def ensure(needed: Collection[str], say: Say, install_for: Collection[str] = agents.AGENTS) -> bool:
    """Run `setup` unless this installation has done so for these agents. Returns whether it ran."""
    with suppress(CafleetError), closing(format.connect(settings.database_path())) as db:
        recorded = installs.recorded(db)
        rows = {
            name: recorded.get((name, one.config_folder())) for name, one in agents.AGENTS.items()
        }
        is_current = all(row.cafleet_version == __version__ for row in rows.values() if row)
        installation = DatabaseFolder(db.real_path).installation.read()
        if (
            is_current
            and all(rows[name] for name in needed)
            and installation == Installation.current()
        ):
            return False
    _setup(install_for, say)
    return True


def take_over(db: Database, say: Say) -> None:
    """Make this installation the one that members use, if another was until now."""
    folder = DatabaseFolder(db.real_path)
    if folder.installation.read() == Installation.current():
        return
    if folder.names():
        from cafleet.operations import upgrade

        event_loop.run(partial(upgrade.take_over, db, say))
    folder.make()
    with db.transaction():
        ids.note_used(db)
    folder.installation.write(Installation.current())  # last, so that a killed run is run again


def write_team_file(caller: Caller) -> None:
    """Write a commented team file in the current folder."""
    caller.require("init")
    with open(os.path.join(settings.bundled("presets"), "cafleet.toml"), "rb") as template:
        try:
            with open("cafleet.toml", "wb" if is_placeholder("cafleet.toml") else "xb") as file:
                file.write(template.read())
        except FileExistsError:
            raise CafleetError("cafleet.toml already exists") from None
