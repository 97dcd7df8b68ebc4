"""What each command prints when it fails, and its exit code."""

import fcntl
import json
import os
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.refusals import (
    BETWEEN,
    CREATE,
    FOUND,
    JOIN,
    PANE_VERBS,
    REFUSALS,
    SEND,
)
from tests.support.seeded import seeded

GUARDED = ["fleet list", "member show 1", "message poll 1"]
# The published key of pane %2 in tmux session `main`, which is Alice's.
LOCK = "7636d18ce56ee68e2734f385652574997637221479c3d3bdf2e769858f1727bc.lock"


@pytest.fixture(scope="module")
def shared():
    with seeded() as world:
        for name, content in {"empty": b"", "blank": b" \n\t", "latin": b"caf\xe9"}.items():
            (world.project / name).write_bytes(content)
        (world.project / "folder").mkdir()
        (world.project / "lines").write_text("true\n\n")
        (world.project / "secret").write_text("hello")
        (world.project / "secret").chmod(0)
        yield world


@pytest.fixture
def own():
    with seeded() as world:
        yield world


def state(world):
    return (
        world.sql("SELECT * FROM fleets"),
        world.sql("SELECT * FROM members WHERE status = 'active'"),
        world.sql("SELECT * FROM member_placements"),
        world.sql("SELECT * FROM messages"),
        world.panes(),
        world.alice.input(),
    )


def fails(world, command, code, text, **options):
    before = state(world)
    done = world.run(*shlex.split(command), **options)
    assert (done.returncode, done.stdout, done.stderr) == (code, "", f"Error: {text}\n")
    assert state(world) == before


def table(rows):
    return pytest.mark.parametrize("row", rows, ids=[row[0] for row in rows])


@table(REFUSALS)
def test_refusal(shared, row):
    fails(shared, *row, input=" \n")


@pytest.mark.parametrize("command", [SEND, CREATE])
def test_unreadable_file(shared, command):
    # File modes bind root only once it has given up the capabilities that override them.
    drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    argv = [*drop, shared.command, *shlex.split(command), "--file", "secret"]
    done = subprocess.run(argv, capture_output=True, text=True, env=shared.env, cwd=shared.project)
    assert (done.returncode, done.stderr) == (1, "Error: --file secret: file is not readable.\n")


@table(
    [
        *((f"fleet {verb}", "FLEET_ID") for verb in ("show", "delete", "capture")),
        *((f"member {verb}", "MEMBER_ID") for verb in ("show", "delete", *PANE_VERBS)),
        ("member list", "FLEET_ID"),
        *((f"message {verb}", "MEMBER_ID") for verb in ("poll", "wait", "listen")),
        *((f"message {verb}", "MESSAGE_ID") for verb in ("ack", "show")),
        ("fleet show one", "FLEET_ID"),
        ("member show ''", "MEMBER_ID"),
        ("message ack 1x", "MESSAGE_ID"),
        (BETWEEN("''", 1), "--from-member-id"),
        (BETWEEN(1, "''"), "--to-member-id"),
        (f"{JOIN} x Go.", "--fleet-id"),
        *((command, "--file") for command in (SEND, CREATE, "member exec 2")),
        *((f"{command} x --file lines", "--file") for command in (SEND, CREATE, "member exec 2")),
        ("fleet create --name x", "--coding-agent"),
        (f"{CREATE} --coding-agent other Go.", "--coding-agent"),
        ("fleet capture 1 --lines 0", "--lines"),
        *(
            (f"message {verb} 1 --timeout {seconds}", "--timeout")
            for verb in ("wait", "listen")
            for seconds in (0, 1801)
        ),
        *((command, "--json") for command in ("--json", "setup --json", "message listen 1 --json")),
    ]
)
def test_parser_names_the_argument(shared, row):
    done = shared.run(*shlex.split(row[0]))
    assert (done.returncode, done.stdout) == (2, "")
    assert row[1] in done.stderr.partition("Error: ")[2]


NO_MULTIPLEXER = (
    "no supported multiplexer detected: neither HERDR_ENV nor TMUX is set; "
    "run cafleet inside a tmux or herdr session, or set CAFLEET_MULTIPLEXER"
)
MULTIPLEXER = [
    ("neither", {"TMUX": None}, NO_MULTIPLEXER),
    ("both empty", {"TMUX": "", "HERDR_ENV": ""}, NO_MULTIPLEXER),
    (
        "both",
        {"HERDR_ENV": "1"},
        "ambiguous multiplexer environment: both HERDR_ENV and TMUX are set; "
        "set CAFLEET_MULTIPLEXER to 'tmux' or 'herdr' to disambiguate",
    ),
    (
        "unsupported",
        {"CAFLEET_MULTIPLEXER": "screen"},
        "CAFLEET_MULTIPLEXER='screen' is not a supported multiplexer "
        "(expected one of: herdr, tmux)",
    ),
    (
        "chosen but absent",
        {"CAFLEET_MULTIPLEXER": "tmux", "TMUX": None},
        "cafleet member commands must be run inside a tmux session",
    ),
    ("no binary", {"PATH": "/nonexistent"}, "tmux binary not found on PATH"),
    ("no pane", {"TMUX_PANE": None}, "TMUX_PANE is not set; not running inside a tmux pane"),
]


@table(MULTIPLEXER)
def test_multiplexer(shared, row):
    _, env, text = row
    fails(shared, f"{CREATE} Go.", 1, text, env=env)
    outside = "cafleet fleet create must be run inside a tmux or herdr session"
    fails(shared, FOUND, 1, outside, env=env)


def test_fleet_capture_checks_the_fleet_before_the_multiplexer(shared):
    fails(shared, "fleet capture 999", 1, "fleet 999 not found", env={"TMUX": None})
    fails(shared, "fleet capture 1", 1, NO_MULTIPLEXER, env={"TMUX": None})


COUNT = "{} must be a non-negative integer (got '{}')"
ABSOLUTE = "{} must be an absolute path (got '{}')"
URL = "database URL must use the sqlite scheme (sqlite:///<path>); got '{1}'"


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        *(("CAFLEET_MAX_TEXT_LEN", value, COUNT) for value in ("-1", "many", "1.5")),
        *(("CAFLEET_DATABASE_URL", value, URL) for value in ("mysql:///a", "sqlite://a", "a.db")),
        ("CLAUDE_CONFIG_DIR", "", ABSOLUTE),
        ("CODEX_HOME", "relative", ABSOLUTE),
        ("OPENCODE_CONFIG_DIR", "~/opencode", ABSOLUTE),
    ],
)
def test_variable(shared, name, value, text):
    fails(shared, "message poll 1", 1, text.format(name, value), env={name: value})


NO_DATABASE = "no cafleet database; run 'cafleet setup'"
INCOMPATIBLE = (
    "database format is incompatible at '{}'; "
    "choose an empty database path and run 'cafleet setup'."
)
DAMAGE = [
    ("DROP TABLE refinery_schema_history", INCOMPATIBLE),
    ("PRAGMA application_id = 7", INCOMPATIBLE),
    ("ALTER TABLE members ADD COLUMN extra TEXT", INCOMPATIBLE),
    (
        "DELETE FROM refinery_schema_history WHERE version > 1",
        "database schema is outdated (schema 1, head 3); run 'cafleet setup'",
    ),
    (
        "INSERT INTO refinery_schema_history (version) VALUES (4)",
        "database schema 4 is newer than this cafleet (head 3); upgrade cafleet",
    ),
    (
        "UPDATE asset_installs SET path = path || '-old'",
        "no assets install is recorded at the resolved paths; run 'cafleet setup' to install",
    ),
    (
        "UPDATE asset_installs SET cafleet_version = '0.0.0' WHERE coding_agent != 'codex'",
        f"stale assets detected (claude=0.0.0, opencode=0.0.0; CLI {version('cafleet')}); "
        "run 'cafleet setup' to reinstall",
    ),
]


@table(DAMAGE)
def test_guard(shared, tmp_path, row):
    path = tmp_path / "copy.db"
    shared.sql("VACUUM INTO ?", str(path))
    with closing(sqlite3.connect(path)) as db:
        db.executescript(row[0])
    before, env = path.read_bytes(), {"CAFLEET_DATABASE_URL": f"sqlite:///{path}"}
    for command in GUARDED:
        fails(shared, command, 1, row[1].format(path), env=env)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("content", "text"), [(None, NO_DATABASE), (b"", NO_DATABASE), (b"text" * 99, INCOMPATIBLE)]
)
def test_guard_without_a_database(shared, tmp_path, content, text):
    path = tmp_path / "other.db"
    if content is not None:
        path.write_bytes(content)
    env = {"CAFLEET_DATABASE_URL": f"sqlite:///{path}"}
    fails(shared, "fleet list", 1, text.format(path), env=env)
    assert shared.ok("fleet", "create", "--help", env=env)


def test_setup_without_a_database(shared):
    done = shared.run("setup", env={"CAFLEET_DATABASE_URL": "sqlite:///empty/below/a.db"})
    assert (done.returncode, done.stderr) == (1, "Error: db and assets half failed\n")
    assert done.stdout.splitlines()[-1] == (
        "assets half failed: the database schema is missing or outdated; run 'cafleet setup' first"
    )


def test_missing_agent_or_preset(shared, tmp_path):
    command = f"{CREATE} --coding-agent opencode Go."
    env = {"OPENCODE_CONFIG_DIR": tmp_path}
    advice = "run 'cafleet setup --coding-agent opencode' first"
    text = f"opencode agent preset not found at {tmp_path}/agents/cafleet.md; {advice}"
    fails(shared, command, 1, text, env=env)
    (tmp_path / "tmux").symlink_to(shared.bin / "tmux")
    fails(shared, command, 1, "binary opencode not found on PATH", env=env | {"PATH": tmp_path})


@contextmanager
def busy_pane(world):
    folder = Path(f"{world.database}.pane-locks")
    folder.mkdir(exist_ok=True)
    with open(folder / LOCK, "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


BUSY = "member 2's pane input remained busy"


@table(
    [
        ("member prompt 2 hello", f"{BUSY}; prompt was not dispatched."),
        ("member exec 2 true", f"{BUSY}; native command was not dispatched."),
        ("member delete 2", f"{BUSY} for 5 seconds; member was not deleted."),
        (
            "fleet delete 1",
            "fleet 1 pane input remained busy for 5 seconds at member 2; fleet was not deleted.",
        ),
    ]
)
def test_busy_pane(shared, row):
    with busy_pane(shared):
        fails(shared, row[0], 1, row[1])


def test_busy_pane_leaves_a_message_pending(own):
    text = (
        "message 4 was not notified to member 2: pane input remained busy; "
        "the next send to member 2 or the next message wait retries it."
    )
    with busy_pane(own):
        sent = own.send(2, "hello")
        assert sent["notification_sent"] is False
        assert sent["remark"] == f"Message 4 was persisted. {text}"
        own.alice.kill_actor()
        errors = own.json("message", "wait", 4, "--timeout", 2)["notification_errors"]
    assert json.dumps(errors) == json.dumps([{"member_id": 2, "message_id": 4, "error": text}])


def test_lock_that_cannot_be_made(own):
    folder = Path(f"{own.database}.pane-locks")
    shutil.rmtree(folder, ignore_errors=True)
    folder.touch()
    cause = f"pane input: cannot create pane input-lock directory {folder}: "
    for command in ("member prompt 2 hello", "member exec 2 true", "member delete 2"):
        done = own.run(*command.split())
        assert done.returncode == 1
        assert done.stderr.startswith(f"Error: member 2 {cause}")
    persisted = "Message 4 was persisted. message 4 was not notified to member 2"
    assert own.send(2, "hello")["remark"].startswith(f"{persisted}: {cause}")


def test_failing_multiplexer(own):
    real = (own.bin / "tmux").resolve()
    (own.bin / "tmux").unlink()
    (own.bin / "tmux").write_text(
        f'#!/bin/sh\ncase "$*" in *"$REFUSE"*) echo refused >&2; exit 1;; esac\nexec {real} "$@"\n'
    )
    (own.bin / "tmux").chmod(0o755)
    own.env["REFUSE"] = "nothing-yet"  # the empty string refuses every call
    for command, refused, start in [
        (f"{CREATE} Go.", "split-window", "tmux split-window failed"),
        ("member capture 2", "", "capture failed"),
        ("member prompt 2 hello", "", "prompt was not dispatched to member 2"),
        ("member exec 2 true", "", "native command was not dispatched to member 2"),
        ("member delete 2", "kill-pane", "kill_pane failed for pane %2"),
    ]:
        before = state(own)
        done = own.run(*command.split(), env={"REFUSE": refused})
        assert (done.returncode, done.stdout) == (1, ""), command
        assert done.stderr.startswith(f"Error: {start}: tmux command failed: ")
        assert "\nstderr: refused" in done.stderr
        assert state(own) == before
    assert done.stderr.endswith(
        ". The tmux server may be unreachable. "
        "Verify with 'cafleet doctor', then re-run the command.\n"
    )
