"""Which version's skills and presets lie in which agent's folder."""

from typing import NamedTuple

from cafleet.store.connection import Database
from cafleet.system.clock import now


class Install(NamedTuple):
    """One agent's installed skills and preset."""

    coding_agent: str
    path: str
    cafleet_version: str
    installed_at: str


def recorded(db: Database) -> dict[tuple[str, str], Install]:
    """Every install, by agent and config folder."""
    rows = db.run("SELECT * FROM asset_installs ORDER BY coding_agent, path")
    return {row[:2]: Install._make(row) for row in rows}


def record(db: Database, agent: str, path: str, version: str) -> None:
    """Record an install."""
    with db.transaction():
        db.run("REPLACE INTO asset_installs VALUES (?, ?, ?, ?)", agent, path, version, now())
