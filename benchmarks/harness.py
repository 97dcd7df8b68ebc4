"""Installing both tools, timing whole processes in turns, and printing the table.

The peer is cafleet 0.22.0 from PyPI, the last Python release of the tool that this one replaces.
It needs Python 3.12 or newer; BENCH_PYTHON names one, and both tools run on it.
"""

import os
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from tests.support.world import REPOSITORY, Member, World, until

TOOLS = REPOSITORY / ".tools"
UV = Path(sys.executable).with_name("uv")


@cache
def python():
    """The Python that both tools run on."""
    wanted = os.environ.get("BENCH_PYTHON", ">=3.12")
    found = subprocess.run([UV, "python", "find", wanted], capture_output=True, text=True).stdout
    is_new_enough = [found.strip(), "-c", "import sys; sys.exit(sys.version_info < (3, 12))"]
    if not found or subprocess.call(is_new_enough):
        sys.exit("The peer needs Python 3.12 or newer. Set BENCH_PYTHON to the path of one.")
    return found.strip()


def install(name, *requirement):
    venv = TOOLS / name
    subprocess.run([UV, "venv", "-q", "--allow-existing", "-p", python(), venv], check=True)
    pip = [UV, "pip", "install", "-q", "--compile-bytecode", "-p", venv]
    subprocess.run([*pip, *requirement], check=True, cwd=TOOLS)
    return venv / "bin/cafleet"


@cache
def our_command():
    TOOLS.mkdir(exist_ok=True)
    return install("bench-ours", "--reinstall-package", "cafleet", f"{REPOSITORY}[redis]")


@cache
def peer_command():
    TOOLS.mkdir(exist_ok=True)
    return install("bench-peer", "cafleet==0.22.0")


class Peer(World):
    def create(self, name="alice"):
        about = ("--name", name, "--description", "worker", "--text", "Stand by.")
        made = self.json("member", "create", "--fleet-id", 1, *about)
        member = Member(self, made["member_id"], made["placement"]["mux_pane_id"])
        until(lambda: "stand-in" in member.screen())
        return member


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def bare_python():
    return seconds(lambda: subprocess.run([our_command().with_name("python"), "-c", "pass"]))


def medians(*measures, rounds=11):
    """Each measure returns seconds. They take turns, so that drift hits them all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def process(world, arguments, before=None):
    """A measure of one whole process. `arguments` is a string, or gives one each time."""

    def measure():
        if before:
            before()
        words = (arguments() if callable(arguments) else arguments).split()
        return seconds(lambda: world.ok(*words))

    return measure


def filled(world, count, unread=0):
    """Give a fleet one member, and so many messages between it and the Director."""
    world.spawn()
    world.sql(
        """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
           INSERT INTO messages SELECT NULL, 1 + i % 2, 2 - i % 2, at,
               iif(i > ?1 - 2 * ?2 AND i % 2, 'input_required', 'completed'), at,
               'complete: report ' || i || iif(i % (?1 / 20), ' as usual', ' with a needle'), at
           FROM (SELECT i, strftime('%Y-%m-%dT%H:%M:%S+00:00', 1.7e9 + i, 'unixepoch') at FROM n)
        """,
        *(count, unread),
    )
    return world


class Bench(ExitStack):
    def __init__(self, title):
        super().__init__()
        print(f"\n### {title}\n\n| Work | cafleet | Against | That takes | Ratio |\n{'|---' * 5}|")

    def _founded(self, world, *options):
        world.install_puppets()
        world.start_tmux("claude", "")
        world.found(*options)
        return world

    def ours(self, *options):
        world = World(our_command())
        self.callback(world.close)
        world.ok("setup")
        return self._founded(world, *options)

    def peer(self):
        world = Peer(peer_command())
        self.callback(world.close)
        world.database = world.database.with_name("cafleet_v5.db")
        world.ok("setup", "--skip", "claude", "--skip", "codex", "--skip", "opencode")
        with closing(sqlite3.connect(world.database)) as db, db:
            db.execute("INSERT INTO asset_installs VALUES ('claude', '0.22.0', '2026-01-01')")
        return self._founded(world)

    def faster(self, work, ours, theirs, against="peer"):
        self.row(work, _ms(ours), against, _ms(theirs), f"{theirs / ours:.1f}x faster")

    def within(self, work, ours, base, against):
        self.row(work, _ms(ours), against, _ms(base), f"{ours / base:.2f}x the time")

    def row(self, work, figure, against="", theirs="", ratio=""):
        print(f"| {work} | {figure} | {against} | {theirs} | {ratio} |", flush=True)


def _ms(seconds):
    return f"{seconds * 1000:,.{1 if seconds < 0.1 else 0}f} ms"
