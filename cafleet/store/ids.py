"""Never handing out an id twice, even after the database was restored from a backup or deleted.

Agents, worktrees and private records know a member by its id, and they outlive such an accident.
So the highest ids are also kept in the private folder, and SQLite's counters start above them.
"""

from contextlib import suppress
from typing import Literal

from cafleet.store.connection import Database
from cafleet.store.private.database import DatabaseFolder, LastIds

TableName = Literal["fleets", "members", "messages"]


def _last(folder: DatabaseFolder) -> LastIds:
    with suppress(OSError):  # a sandbox may hide the folder
        if last := folder.last_ids.read():
            return last
        in_use = (*folder.members.numbers(), *folder.worktrees.numbers())
        return LastIds(members=max(in_use, default=0))
    return LastIds()


def _counters(db: Database) -> dict[str, int]:
    return dict(db.run("SELECT name, seq FROM sqlite_sequence"))


def skip_used(db: Database, table: TableName) -> None:
    """Call this in the transaction that is about to insert a row."""
    used = getattr(_last(DatabaseFolder(db.real_path)), table)
    if used > _counters(db).get(table, 0):
        db.run("DELETE FROM sqlite_sequence WHERE name = ?", table)
        db.run("INSERT INTO sqlite_sequence VALUES (?, ?)", table, used)


def note_used(db: Database) -> None:
    """Call this under the write lock, once something outside the database may learn of an id."""
    folder, counters = DatabaseFolder(db.real_path), _counters(db)
    last = _last(folder)
    highest = {table: max(used, counters.get(table, 0)) for table, used in last._asdict().items()}
    if LastIds(**highest) != last or not folder.last_ids.exists():
        folder.last_ids.write_if_possible(LastIds(**highest))
