"""Databases of the published format, built and judged here without the project's own schema."""

import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

IDENTITY = 0x43414638
LEDGER = "refinery_schema_history"
STAMP = "2026-10-20T08:00:00.000000+00:00"
# name:type, with `?` where NULL is allowed and `#n` for a place in the primary key
TABLES = {
    "members": "member_id:INTEGER#1 fleet_id:INTEGER name:TEXT description:TEXT status:TEXT"
    " registered_at:TEXT deregistered_at:TEXT?",
    "fleets": "fleet_id:INTEGER#1 name:TEXT? created_at:TEXT deleted_at:TEXT?"
    " director_member_id:INTEGER?",
    "asset_installs": "coding_agent:TEXT#1 path:TEXT#2 cafleet_version:TEXT installed_at:TEXT",
    "member_placements": "member_id:INTEGER#1 mux_session:TEXT mux_window_id:TEXT"
    " mux_pane_id:TEXT? backend:TEXT coding_agent:TEXT created_at:TEXT",
    "messages": "message_id:INTEGER#1 from_member_id:INTEGER to_member_id:INTEGER created_at:TEXT"
    " status_state:TEXT status_timestamp:TEXT text:TEXT notified_at:TEXT?",
    LEDGER: "version:int4?#1 name:VARCHAR(255)? applied_on:VARCHAR(255)? checksum:VARCHAR(255)?",
}
COUNTED = ("members", "fleets", "messages")
KEYS = [
    ("members", "fleet_id", "fleets", "fleet_id", "RESTRICT"),
    ("fleets", "director_member_id", "members", "member_id", "RESTRICT"),
    ("member_placements", "member_id", "members", "member_id", "CASCADE"),
    ("messages", "from_member_id", "members", "member_id", "RESTRICT"),
    ("messages", "to_member_id", "members", "member_id", "RESTRICT"),
]
INDEXES = {
    "idx_members_fleet_status": ("members", "fleet_id,status"),
    "idx_messages_to_member_status_ts": ("messages", "to_member_id,status_timestamp"),
    "idx_messages_from_member_status_ts": ("messages", "from_member_id,status_timestamp"),
    "sqlite_autoindex_asset_installs_1": ("asset_installs", "coding_agent,path"),
    f"sqlite_autoindex_{LEDGER}_1": (LEDGER, "version"),
}
MIGRATIONS = [
    (1, "baseline", "6557319848160976574"),
    (2, "preview_attempts", "17062891814916228406"),
    (3, "drop_preview_claims", "7327485996771138356"),
]
ROWS = {
    "fleets": [(1, "old", STAMP, None, 1), (2, None, STAMP, STAMP, None)],
    "members": [
        (1, 1, "Director", "Root Director for this fleet", "active", STAMP, None),
        (2, 1, "worker", "Works", "active", STAMP, None),
        (7, 1, "gone", "Left", "deregistered", STAMP, STAMP),
    ],
    "member_placements": [
        (1, "earlier", "@4", "%40", "tmux", "claude", STAMP),
        (2, "earlier", "@4", None, "tmux", "codex", STAMP),
    ],
    "messages": [
        (1, 2, 1, STAMP, "input_required", STAMP, "unread: 日本語\n'two' `lines`", None),
        (5, 7, 1, STAMP, "completed", STAMP, "read", STAMP),
    ],
    "asset_installs": [("codex", "/elsewhere/.codex", "0.29.0", STAMP)],
}


def columns(table, version):
    """The rows that `table_info` must give, without their numbers."""
    extra = " preview_started_at:TEXT?" if (table, version) == ("messages", 2) else ""
    for column in (TABLES[table] + extra).split():
        name, kind, place = (column + "#0").replace("#", ":").split(":")[:3]
        default = "'tmux'" if name == "backend" else None
        yield name, kind.rstrip("?"), int("?" not in kind), default, int(place)


def create_table(table):
    parts = [
        f"{name} {kind}{' NOT NULL' * required}{f' DEFAULT {default}' if default else ''}"
        for name, kind, required, default, _ in columns(table, 1)
    ]
    key = ",".join(column[0] for column in columns(table, 1) if column[4])
    parts.append(f"PRIMARY KEY ({key}{' AUTOINCREMENT' * (table in COUNTED)})")
    parts += [
        "FOREIGN KEY ({}) REFERENCES {} ({}) ON DELETE {}".format(*rest)
        for owner, *rest in KEYS
        if owner == table
    ]
    return f"CREATE TABLE {table} ({', '.join(parts)})"


def populate(db, version=3):
    db.execute(f"PRAGMA application_id = {IDENTITY}")
    ledger = [(number, name, STAMP, checksum) for number, name, checksum in MIGRATIONS[:version]]
    for table, rows in (ROWS | {LEDGER: ledger}).items():
        db.execute(create_table(table))
        db.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)
    for name, (table, indexed) in INDEXES.items():
        if name.startswith("idx_"):
            db.execute(f"CREATE INDEX {name} ON {table} ({indexed})")
    if version >= 2:
        db.execute("ALTER TABLE messages ADD COLUMN preview_started_at TEXT")
        db.execute("UPDATE messages SET preview_started_at = created_at")
    if version >= 3:
        db.execute("ALTER TABLE messages DROP COLUMN preview_started_at")


def connect(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return closing(sqlite3.connect(path, isolation_level=None))


def has_shape(db, table, version):
    found = [row[1:] for row in db.execute(f"PRAGMA table_info({table})")]
    keys = sorted(row[2:] for row in db.execute(f"PRAGMA foreign_key_list({table})"))
    wanted = [(t, f, to, "NO ACTION", how, "NONE") for o, f, t, to, how in KEYS if o == table]
    flags = {row[1]: (row[2], row[4]) for row in db.execute(f"PRAGMA index_list({table})")}
    return (found, keys) == (list(columns(table, version)), sorted(wanted)) and all(
        flags.get(name) == (name.startswith("sqlite_"), 0)
        and [row[2] for row in db.execute(f"PRAGMA index_info({name})")] == indexed.split(",")
        for name, (owner, indexed) in INDEXES.items()
        if owner == table
    )


def verdict(path):
    """The published compatibility test."""
    with connect(path) as db:
        (identity,) = db.execute("PRAGMA application_id").fetchone()
        listed = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        tables = [name for (name,) in listed if not name.startswith("sqlite_")]
        if identity == 0 and not tables:
            return "empty"
        if identity != IDENTITY or LEDGER not in tables:
            return "incompatible"
        (version,) = db.execute(f"SELECT max(version) FROM {LEDGER}").fetchone()
        if not version:
            return "incompatible"
        if version > 3:
            return "ahead" if has_shape(db, LEDGER, 3) else "incompatible"
        if not all(has_shape(db, table, version) for table in TABLES):
            return "incompatible"
        return "head" if version == 3 else "behind"


def files(world):
    return {path.name: path.read_bytes() for path in world.database.parent.iterdir()}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_database_opens_whole_and_stays_compatible(bare, version):
    with connect(bare.database) as db:
        populate(db, version)
        db.execute("CREATE TABLE notes AS SELECT 'mine' AS note")
        db.execute("CREATE INDEX my_index ON members (name)")
    assert verdict(bare.database) == ("head" if version == 3 else "behind")
    assert "outdated" in bare.run("fleet", "list").stderr
    said = f"Upgraded from {version} to 3." if version < 3 else "Already at head (3)"
    assert bare.ok("setup").startswith(said)
    for table, rows in ROWS.items():
        assert bare.sql(f"SELECT * FROM {table} ORDER BY rowid")[: len(rows)] == rows
    assert bare.inbox(1) == [ROWS["messages"][0][6]]
    assert [m["name"] for m in bare.json("member", "list", 1)] == ["Director", "worker"]
    bare.ok("message", "ack", 1)

    bare.install_puppets()
    bare.start_tmux("claude", "")
    fleet = bare.found()
    director = fleet["director"]["member_id"]
    member = bare.create(fleet=fleet["fleet_id"])
    bare.send(director, "done", sender=member.id)
    assert (fleet["fleet_id"], director, bare.inbox(director)) == (3, 8, ["done"])
    bare.ok("message", "ack", 6)

    assert verdict(bare.database) == "head"
    assert bare.sql(f"SELECT version, name, checksum FROM {LEDGER} ORDER BY 1") == MIGRATIONS
    assert bare.sql("SELECT * FROM notes") == [("mine",)]
    assert bare.sql("PRAGMA foreign_key_check") == []


def test_a_new_database_is_compatible_and_private(bare):
    bare.ok("setup")
    with connect(bare.database) as db:
        db.execute("SELECT * FROM fleets")  # so that the sidecars exist
        paths = [bare.database.parent, *(Path(f"{bare.database}{s}") for s in ("", "-wal", "-shm"))]
        assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600, 0o600]
    assert verdict(bare.database) == "head"


INCOMPATIBLE = "database format is incompatible"
CHANGES = {
    "foreign": ("PRAGMA application_id = 0", INCOMPATIBLE),
    "next family": (f"PRAGMA application_id = {IDENTITY + 1}", INCOMPATIBLE),
    "newer": (f"INSERT INTO {LEDGER} (version) VALUES (4)", "is newer than this cafleet"),
    "empty ledger": (f"DELETE FROM {LEDGER}", INCOMPATIBLE),
    "wrong version": (f"DELETE FROM {LEDGER} WHERE version = 3", INCOMPATIBLE),
    "extra column": ("ALTER TABLE members ADD COLUMN x", INCOMPATIBLE),
    "missing table": ("DROP TABLE asset_installs", INCOMPATIBLE),
    "missing index": ("DROP INDEX idx_members_fleet_status", INCOMPATIBLE),
}
# The journal mode, and the sidecars that the file's last user left behind.
LEFTOVERS = [
    "delete",
    "delete -journal",
    "delete -journal -shm",
    "wal",
    "wal -shm",
    "wal -wal",
    "wal -wal -shm",
]


def abandon(world, leftovers, change="", checkpoint=False):
    """Copy a database from under its writer, as if that had been killed."""
    mode, *sidecars = leftovers.split()
    source = world.root / "source.db"
    world.database.parent.mkdir(parents=True)
    with connect(source) as db:
        db.executescript(f"PRAGMA journal_mode = {mode}; PRAGMA synchronous = OFF")
        populate(db)
        db.executescript(change)
        if checkpoint or "-wal" not in sidecars:
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if "-journal" in sidecars:  # a transaction too big for the cache makes the journal hot
            db.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE messages SET text = 'lost';")
            db.execute("CREATE TABLE spill AS SELECT zeroblob(200000)")
            Path(f"{source}-shm").write_bytes(b"stale")
        for suffix in ("", *sidecars):
            shutil.copyfile(f"{source}{suffix}", f"{world.database}{suffix}")


def assert_refused(world, reason, verb=("fleet", "list")):
    before = files(world)
    done = world.run("setup")
    assert (done.returncode, done.stderr) == (1, "Error: db and assets half failed\n")
    assert files(world) == before
    assert not (world.home / ".claude").exists()
    done = world.run(*verb)
    assert done.returncode == 1 and reason in done.stderr
    assert files(world) == before


@pytest.mark.parametrize(
    ("kind", "leftovers"),
    [(kind, "delete") for kind in CHANGES]
    + [(kind, left) for kind in ("foreign", "newer", "extra column") for left in LEFTOVERS[1:]],
)
def test_a_file_that_is_not_ours_to_write_is_left_alone(bare, kind, leftovers):
    change, reason = CHANGES[kind]
    abandon(bare, leftovers, change)
    assert_refused(bare, reason, ("message", "ack", 1))
    assert verdict(bare.database) == ("ahead" if kind == "newer" else "incompatible")


def overwrite(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize("leftovers", LEFTOVERS)
def test_a_file_with_no_sqlite_header_is_left_alone(bare, leftovers):
    abandon(bare, leftovers, checkpoint=True)
    overwrite(bare.database, 0, b"Dear diary, " * 20)
    assert_refused(bare, INCOMPATIBLE)


@pytest.mark.parametrize("leftovers", [left for left in LEFTOVERS if "-journal" not in left])
@pytest.mark.parametrize(("page", "reason"), [(0, "malformed"), (1, "outdated")])
def test_a_damaged_file_is_left_alone(bare, leftovers, page, reason):
    """Damage past the schema is for `setup` to find; other verbs stop at the missing upgrade."""
    abandon(bare, leftovers, checkpoint=True)
    overwrite(bare.database, page * 4096 + (0 if page else 100), b"\xff" * 200)
    assert_refused(bare, reason)


@pytest.mark.parametrize("leftovers", LEFTOVERS[1:])
def test_a_database_whose_writer_was_killed_is_recovered(bare, leftovers):
    abandon(bare, leftovers)
    bare.ok("setup")
    assert bare.sql("SELECT * FROM messages") == ROWS["messages"]


def test_a_migration_that_fails_changes_nothing(bare):
    with connect(bare.database) as db:
        populate(db, 2)
        db.execute("CREATE INDEX in_the_way ON messages (preview_started_at)")
    assert_refused(bare, "outdated")


@pytest.mark.parametrize("kind", CHANGES)
def test_a_change_after_setup_is_noticed(bare, kind):
    bare.ok("setup")
    bare.sql(CHANGES[kind][0])
    assert CHANGES[kind][1] in bare.run("fleet", "list").stderr
