"""Which version's skills and presets lie in which agent's folder."""

from typing import NamedTuple

from cafleet.store.connection import Database
from cafleet.store.records import now


class Install(NamedTuple):
    coding_agent: str
    path: str
    cafleet_version: str
    installed_at: str


def recorded(db: Database) -> dict[tuple[str, str], Install]:
    rows = db.run("SELECT * FROM asset_installs ORDER BY coding_agent, path")
    return {row[:2]: Install(*row) for row in rows}


def record(db: Database, agent: str, path: str, version: str) -> None:
    with db.transaction():
        db.run("REPLACE INTO asset_installs VALUES (?, ?, ?, ?)", agent, path, version, now())
