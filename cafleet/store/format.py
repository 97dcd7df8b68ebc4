"""Telling what a file is without changing it, and bringing one of ours up to date."""

import fcntl
import os
import time
from contextlib import closing, suppress
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

import apsw

from cafleet import settings
from cafleet.errors import BusyError, CafleetError, StorageError
from cafleet.store import migrations
from cafleet.store.connection import BUSY_SECONDS, Database
from cafleet.system.clock import now

APPLICATION_ID = 1128351288
LEDGER_TABLE = "refinery_schema_history"
LEDGER = (
    (1, "baseline", "6557319848160976574"),
    (2, "preview_attempts", "17062891814916228406"),
    (3, "drop_preview_claims", "7327485996771138356"),
)
HEAD = LEDGER[-1][0]
SIDE_HEAD = migrations.HEAD
# Version 2 alone has this column, at the end of `messages`.
VERSION_2_COLUMN = "preview_started_at"
WAL_WITHOUT_SHM = "mode=ro&vfs=unix-none"


class Fitness(Enum):
    """How a file stands to this cafleet."""

    EMPTY = auto()
    INCOMPATIBLE = auto()
    BEHIND = auto()
    HEAD = auto()
    AHEAD = auto()


WRITABLE = (Fitness.EMPTY, Fitness.BEHIND, Fitness.HEAD)


class Format(NamedTuple):
    """What a file is, with the versions of its published tables and of its side tables."""

    state: Fitness
    version: int | None = None
    side_version: int = 0

    def refusal(self, path: str) -> str:
        """Why an ordinary command cannot use a file that is not at head."""
        if self.state is Fitness.EMPTY:
            return "no cafleet database; run 'cafleet setup'"
        if self.state is Fitness.INCOMPATIBLE:
            return (
                f"database format is incompatible at '{path}'; choose an empty database path"
                " and run 'cafleet setup'."
            )
        schema, head = self.versions
        if self.state is Fitness.AHEAD:
            return (
                f"database schema {schema} is newer than this cafleet (head {head});"
                " upgrade cafleet"
            )
        return f"database schema is outdated (schema {schema}, head {head}); run 'cafleet setup'"

    @property
    def versions(self) -> tuple[str, str]:
        """The file's version and ours; `3.1` where only the side tables differ."""
        if self.version == HEAD and self.side_version != SIDE_HEAD:
            return f"{HEAD}.{self.side_version}", f"{HEAD}.{SIDE_HEAD}"
        return str(self.version), str(HEAD)


def connect(path: str) -> Database:
    """Open a database at head, or say what to do about it."""
    found, db = examine(path, usable=(Fitness.HEAD,))
    if db is None:
        raise CafleetError(found.refusal(path))
    return db


def examine(
    path: str, *, usable: tuple[Fitness, ...] = WRITABLE, every_page: bool = False
) -> tuple[Format, Database | None]:
    """Classify a file, and open it if its state is usable. `every_page` also looks for damage."""
    if not os.path.exists(path):
        return Format(Fitness.EMPTY), None
    if (found := _peek(path, usable, every_page)) is not None:
        return found, None
    db = Database(path)
    try:
        found = _classify(db, every_page)
    except BaseException:
        db.close()
        raise
    if found.state not in usable:
        db.close()
        return found, None
    db.put_in_service()
    return found, db


def _peek(path: str, usable: tuple[Fitness, ...], every_page: bool) -> Format | None:
    """Refuse a file that has sidecars before an ordinary open can recover or remove them."""
    before = _footprint(path)
    if len(before) < 2:
        return None
    if "-wal" not in before:
        options = "immutable=1"
    elif "-shm" in before:
        options = "mode=ro&readonly_shm=1"
    else:
        options = WAL_WITHOUT_SHM
    with closing(Database(path, options=options)) as probe:
        probe.sqlite.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        try:
            if options == WAL_WITHOUT_SHM:
                probe.run("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory
            found = _classify(probe, every_page)
        except StorageError as error:
            damaged = isinstance(error.__cause__, apsw.CorruptError)
            # A write to our own file that was cut short looks like damage until it is rolled back.
            unfinished = damaged and "-journal" in before and _claims_to_be_ours(probe)
            if damaged and not unfinished and _footprint(path) == before:
                raise
            return None
    # A writer at work can mislead this look; the ordinary open then decides.
    return found if found.state not in usable and _footprint(path) == before else None


def _footprint(path: str) -> dict[str, tuple[int, int]]:
    """The size and age of a file and of each sidecar that it has, by suffix."""
    real, found = os.path.realpath(path), {}
    for suffix in ("", "-wal", "-shm", "-journal"):
        with suppress(OSError):
            status = os.stat(real + suffix)
            found[suffix] = status.st_size, status.st_mtime_ns
    return found


def _claims_to_be_ours(db: Database) -> bool:
    db.run("PRAGMA writable_schema = ON")  # lets the header of a short file be read
    return bool(db.value("PRAGMA application_id") == APPLICATION_ID)


def migrate(path: str) -> Format:
    """Create or upgrade the database in one transaction. Returns what was there before."""
    if not os.path.exists(path):
        folder = os.path.dirname(path)
        try:
            os.makedirs(folder, 0o700, exist_ok=True)
            _create(path)
        except OSError as error:
            raise CafleetError(f"cannot create {folder}: {error.strerror}") from error
    found, db = examine(path)
    if db is None:
        raise CafleetError(found.refusal(path))
    with closing(db):
        with db.transaction():
            found = _classify(db)  # another setup may have finished meanwhile
            if found.state not in WRITABLE:
                raise CafleetError(found.refusal(path))
            if found.version == 2:
                db.run(f"ALTER TABLE messages DROP COLUMN {VERSION_2_COLUMN}")
            for side_version, step in migrations.STEPS.items():
                if 0 < found.side_version < side_version:
                    db.run(step)
            db.run(_schema())
            db.run(f"PRAGMA application_id = {APPLICATION_ID}")
            for version, name, checksum in LEDGER[found.version or 0 :]:
                row = (version, name, now(), checksum)
                db.run(f"INSERT INTO {LEDGER_TABLE} VALUES (?, ?, ?, ?)", *row)
            counter = db.value("PRAGMA schema_version")
            db.run("REPLACE INTO side_schema VALUES (1, ?, ?)", SIDE_HEAD, counter)
        # Last, because it rewrites the header, and a failed migration must change nothing.
        _switch_to_wal(db)
    return found


def _create(path: str) -> None:
    """Make an empty file. Actors may still be using the sidecars of a database that was deleted."""
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # another setup may have made it meanwhile
        if not os.path.exists(path):
            for suffix in ("-wal", "-shm"):
                with suppress(FileNotFoundError):
                    os.unlink(os.path.realpath(path) + suffix)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    finally:
        os.close(folder)


def _switch_to_wal(db: Database) -> None:
    """Switch the journal mode. SQLite waits for no other writer before this, so we do."""
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.run("PRAGMA journal_mode = WAL")
            return
        except BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _classify(db: Database, every_page: bool = False) -> Format:
    try:
        with db.transaction("DEFERRED"):
            found = _read_format(db)
            if every_page and found.state in WRITABLE and db.value("PRAGMA quick_check(1)") != "ok":
                cause = apsw.CorruptError("database disk image is malformed")
                raise StorageError(f"database error at '{db.path}': {cause}") from cause
            return found
    except StorageError as error:
        if isinstance(error.__cause__, apsw.NotADBError):
            return Format(Fitness.INCOMPATIBLE)
        raise


def _read_format(db: Database) -> Format:
    identity = db.value("PRAGMA application_id")
    tables = _tables(db)
    if identity == 0 and not tables:
        return Format(Fitness.EMPTY)
    if identity != APPLICATION_ID or LEDGER_TABLE not in tables:
        return Format(Fitness.INCOMPATIBLE)
    side, checked = 0, None
    if "side_schema" in tables:
        rows = db.run("SELECT version, checked_counter FROM side_schema")
        side, checked = rows[0] if rows else (0, None)
    unchanged = checked == db.value("PRAGMA schema_version")
    if not unchanged and not _matches(db, LEDGER_TABLE, HEAD):
        return Format(Fitness.INCOMPATIBLE)
    version = db.value(f"SELECT max(version) FROM {LEDGER_TABLE}")
    if not (isinstance(version, int) and isinstance(side, int)) or version < 1:
        return Format(Fitness.INCOMPATIBLE)
    if version > HEAD or side > SIDE_HEAD:
        return Format(Fitness.AHEAD, version, side)
    is_whole = True
    if not (unchanged and version == HEAD):
        expected = _tables(_reference(version))
        required = (table for table in expected if not table.startswith("side_"))
        if not all(_matches(db, table, version) for table in required):
            return Format(Fitness.INCOMPATIBLE)
        is_whole = expected <= tables
    is_head = is_whole and (version, side) == (HEAD, SIDE_HEAD)
    return Format(Fitness.HEAD if is_head else Fitness.BEHIND, version, side)


def _tables(db: Database) -> set[str]:
    sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    return {name for (name,) in db.run(sql)}


def _matches(db: Database, table: str, version: int) -> bool:
    """Columns and foreign keys must be equal; extra indexes are welcome."""
    columns, keys, indexes = _shape(db, table)
    expected = _shape(_reference(version), table)
    return (columns, keys) == expected[:2] and expected[2] <= indexes


def _shape(db: Database, table: str) -> tuple[list[Any], set[Any], set[Any]]:
    columns = db.run("SELECT * FROM pragma_table_info(?)", table)
    keys = {row[2:] for row in db.run("SELECT * FROM pragma_foreign_key_list(?)", table)}
    indexes = db.run(
        'SELECT i.name, i."unique", i.partial,'
        " (SELECT group_concat(name) FROM pragma_index_info(i.name))"
        " FROM pragma_index_list(?) i WHERE i.name NOT GLOB 'side_*'",
        table,
    )
    return columns, keys, set(indexes)


@cache
def _reference(version: int) -> Database:
    """What `schema.sql` makes, so that the check never repeats it."""
    db = Database(f"reference-{version}", options="mode=memory")
    db.run(_schema())
    if version == 2:
        db.run(f"ALTER TABLE messages ADD COLUMN {VERSION_2_COLUMN} TEXT")
    return db


def _schema() -> str:
    with open(settings.bundled("schema.sql"), encoding="utf-8") as file:
        return file.read()
