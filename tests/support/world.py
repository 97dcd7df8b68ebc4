"""A scratch HOME, a private tmux server and the installed `cafleet`, as a user would have them."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from cafleet.agents import AGENTS
from cafleet.demo import standin
from cafleet.store import doorbell

REPOSITORY = Path(__file__).parents[2]
CAFLEET = Path(sys.executable).with_name("cafleet")
SABOTEUR = Path(__file__).parent / "saboteur"
TEAM = """\
name = "café"
[director]
coding_agent = "claude"

[[member]]
name = "alice"
description = "Écrit {le} code"
prompt = '''Line one,
line two.'''

[[member]]
name = "bob"
coding_agent = "codex"
worktree = true
"""


def until(check, seconds=15):
    """Wait for another process to make something true, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"never came true; last value: {value!r}"
        time.sleep(0.02)
    return value


def install_elsewhere(folder, source, entry_points):
    """Another installation: a Python of its own, a source tree, and this one's libraries."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "paths.pth").write_text(f"{source}\n{sysconfig.get_path('purelib')}\n")
    for name, module in entry_points.items():
        script = folder / "bin" / name
        script.write_text(f"#!{folder}/bin/python\nfrom {module} import main\nmain()\n")
        script.chmod(0o755)
    return folder / "bin/cafleet"


class World:
    def __init__(self, cafleet=CAFLEET):
        self.command = cafleet
        # Not under /tmp, which Codex's sandbox may write anyway. Short, for the sockets' sake.
        self.root = Path(tempfile.mkdtemp(prefix="cf-", dir="/var/tmp")).resolve()
        self.home, self.bin = self.root / "home", self.root / "bin"
        self.project = self.home / "project"
        self.project.mkdir(parents=True)
        self.bin.mkdir()
        self.database = self.home / ".local/share/cafleet/cafleet_v8.db"
        self.socket = self.root / "tmux"
        (self.bin / "tmux").symlink_to(os.environ.get("CAFLEET_TEST_TMUX") or shutil.which("tmux"))
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.bin}:/usr/bin:/bin:/usr/sbin:/sbin",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/sh",
            "TEST_WORLD": str(self.root),
        }
        self.prefix, self.server_prefix = [], []
        self.children = []
        self.closing = ExitStack()
        self.expects_tracebacks = False

    def close(self):
        """End every process that this world started, which all carry its mark."""
        for child in self.children:
            with suppress(psutil.Error):
                if child.poll() is None:
                    for process in (*psutil.Process(child.pid).children(recursive=True), child):
                        process.kill()
        for _ in range(2):
            for process in self.processes():
                with suppress(psutil.Error):
                    process.kill()
        self.closing.close()
        while self.children:
            with suppress(OSError), self.children.pop():  # which closes its pipes
                pass
        shutil.rmtree(self.root, ignore_errors=True)

    def popen(self, argv, **options):
        """A process that ends with this world."""
        self.children.append(subprocess.Popen(argv, **{"env": self.env} | options))
        return self.children[-1]

    def log(self):
        return "".join(path.read_text() for path in self.home.glob(".local/state/cafleet/*.log"))

    def processes(self, containing=""):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                ours = process.environ().get("TEST_WORLD") == str(self.root)
                if ours and containing in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def run_by(self, installation):
        """The processes whose program lies in a folder."""
        return [p for p in self.processes() if "".join(p.cmdline()).startswith(str(installation))]

    def _options(self, env, cwd):
        merged = {k: str(v) for k, v in (self.env | (env or {})).items() if v is not None}
        return {"env": merged, "cwd": cwd or self.project}

    def run(self, *arguments, input=b"", env=None, cwd=None):
        argv = [self.command, *(a if isinstance(a, bytes) else str(a) for a in arguments)]
        argv[:0] = self.server_prefix if arguments[:1] == ("up",) else self.prefix
        data = input.encode() if isinstance(input, str) else input
        options = self._options(env, cwd)
        done = subprocess.run(argv, input=data, capture_output=True, timeout=120, **options)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr, done.stderr
        assert "internal error" not in done.stderr, self.log()
        return done

    def start(self, *arguments, env=None, cwd=None, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        return self.popen(
            [*self.prefix, self.command, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            text=True,
            **streams,
            **self._options(env, cwd),
        )

    def ok(self, *arguments, **options):
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def json(self, *arguments, **options):
        return json.loads(self.ok(*arguments, "--json", **options))

    def up(self, *options, **more):
        return self.json("up", *options, "--detach", **more)

    def sql(self, statement, *parameters):
        with closing(sqlite3.connect(self.database, timeout=10)) as db, db:
            return db.execute(statement, parameters).fetchall()

    def tmux(self, *arguments, prefix=()):
        argv = [*prefix, "tmux", "-u", "-f", os.devnull, "-S", self.socket, *map(str, arguments)]
        done = subprocess.run(argv, capture_output=True, text=True, **self._options(None, None))
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def start_tmux(self, *argv, size=(200, 64)):
        """Start the server, with a first pane that every later command appears to run in."""
        self.env.pop("TMUX", None)
        self.env["TMUX_PANE"] = self.tmux(
            *("new-session", "-d", "-s", "main", "-x", size[0], "-y", size[1]),
            *("-P", "-F", "#{pane_id}", *(argv or ["sleep", "3600"])),
            prefix=self.server_prefix,
        )
        self.env["TMUX"] = f"{self.socket},1,0"

    def kill_tmux(self):
        server = psutil.Process(int(self.tmux("display", "-p", "#{pid}")))
        self.tmux("kill-server")
        until(lambda: not alive(server))

    def panes(self):
        return self.tmux("list-panes", "-a", "-F", "#{pane_id}").split()

    def git(self, *arguments, cwd=None):
        return subprocess.check_output(["git", *arguments], text=True, **self._options(None, cwd))

    def init_git(self):
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
        (self.project / "README.md").write_text("ATTACHED-FILE-CONTENT\n")
        for command in ("init -q -b main", "add .", "commit -q -m Start"):
            self.git(*command.split())

    def outside_tmux(self):
        """Commands run from a plain terminal, with the default server's socket kept private."""
        self.env["TMUX_TMPDIR"] = str(self.root)
        self.socket = self.root / f"tmux-{os.getuid()}/default"

    def member(self, member_id, fleet=1):
        pane = self.json("member", "show", member_id)["placement"]["mux_pane_id"]
        return Member(self, member_id, pane, fleet)

    def install_puppets(self):
        for agent in AGENTS:
            standin.install(
                self.bin, agent, sys.executable, str(Path(__file__).parent / "puppet.py")
            )

    def found(self, *options, agent="claude"):
        return self.json("fleet", "create", "--name", "test", "--coding-agent", agent, *options)

    def create(self, *options, name="alice", prompt="Stand by.", fleet=1, **more):
        arguments = ("--fleet-id", fleet, "--name", name, "--description", "A test member")
        arguments += ("--file", "-") if prompt else ()
        made = self.json("member", "create", *arguments, *options, input=prompt or "", **more)
        return Member(self, made["member_id"], made["placement"]["mux_pane_id"], fleet)

    def spawn(self, *options, **more):
        """A member that has reached its prompt, with its actor listening."""
        member = self.create(*options, **more)
        member.reaches("idle")
        until(member.has_actor)
        return member

    def send(self, recipient, text, sender=1, **options):
        """The JSON result, with what stderr said under `remark`."""
        ids = ("--from-member-id", sender, "--to-member-id", getattr(recipient, "id", recipient))
        done = self.run("message", "send", *ids, "--file", "-", "--json", input=text, **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) | {"remark": done.stderr.strip()}

    def inbox(self, member_id=1):
        return [message["text"] for message in reversed(self.json("message", "poll", member_id))]


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Member:
    def __init__(self, world, member_id, pane, fleet=1):
        self.world, self.id, self.pane, self.fleet = world, member_id, pane, fleet

    def status(self):
        rows = self.world.json("fleet", "status", self.fleet)
        return next(row for row in rows if row["member_id"] == self.id)

    def reaches(self, *states, seconds=60):
        try:
            return until(lambda: (row := self.status())["state"] in states and row, seconds)
        except AssertionError:
            raise AssertionError(f"{self.status()}\n{self.screen()}") from None

    def screen(self):
        return self.world.tmux("capture-pane", "-p", "-t", self.pane)

    def keys(self, *keys):
        self.world.tmux("send-keys", "-t", self.pane, *keys)

    def types(self, text):
        self.keys("-l", text)
        until(lambda: text in self.screen())

    def has_actor(self):
        return bool(doorbell.with_listeners(str(self.world.database), {doorbell.delivery(self.id)}))

    def life(self):
        """The states that its member machine has stored."""
        events = self.world.json("member", "events", self.id)
        return [event["state"] for event in events if event["machine"] == "member"]

    def actor(self):
        ending = f"actors.member {self.world.database} {self.id}"
        found = [p for p in self.world.processes(ending) if p.cmdline()[-1] == str(self.id)]
        return found[0] if found else None

    def kill_actor(self):
        actor = until(self.actor)
        actor.kill()
        until(lambda: not alive(actor))

    # The rest is for puppets.

    def _file(self, kind):
        return self.world.root / "puppets" / f"{self.pane}.{kind}"

    def log(self, kind, field="value"):
        text = self._file("log").read_text() if self._file("log").exists() else ""
        entries = map(json.loads, text.split("\n")[:-1])
        return [entry[field] for entry in entries if entry["kind"] == kind]

    def started(self):
        return until(lambda: self.log("start"))[-1]

    def input(self):
        return "".join(self.log("input"))

    def lines(self):
        return self.log("line")

    def bodies(self):
        return [line.partition("] ")[2] for line in self.lines()]

    def behave(self, **quirks):
        pid = self.started()["pid"]
        before = len(self.log("quirks"))
        self._file("quirks").write_text(json.dumps(quirks))
        os.kill(pid, signal.SIGUSR1)
        until(lambda: len(self.log("quirks")) > before)
