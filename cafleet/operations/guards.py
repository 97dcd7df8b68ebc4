"""Opening the database for an operation: its guards, and the repairs that are due."""

import os
from functools import partial

from cafleet import __version__, agents, settings
from cafleet.errors import CafleetError
from cafleet.store import format, installs
from cafleet.store.connection import Database
from cafleet.store.private.database import DatabaseFolder
from cafleet.system import event_loop
from cafleet.system.locks import Lock


def open_database(*, may_repair: bool) -> Database:
    """The database, once the schema guard and the stale-assets guard have passed."""
    db = format.connect(settings.database_path())
    try:
        _check_assets(db)
    except CafleetError:
        db.close()
        raise
    # In a sandbox the private folder cannot be written, and repairs wait for the next caller.
    if may_repair and os.access(DatabaseFolder(db.real_path).path, os.W_OK):
        _repair(db)
    return db


def _check_assets(db: Database) -> None:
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


def _repair(db: Database) -> None:
    """Finish the rollback of a killed creator, and take over from a cafleet that has gone."""
    folder = DatabaseFolder(db.real_path)
    locks = (Lock(folder.creation_locks.file(str(i))) for i in folder.creation_locks.numbers())
    if any(lock.is_abandoned() for lock in locks):
        from cafleet.actors.creation import sweep

        event_loop.run(partial(sweep, db))
    if (installation := folder.installation.read()) and not installation.exists():
        from cafleet.operations.setup import take_over
        from cafleet.system import log

        take_over(db, log.note)
