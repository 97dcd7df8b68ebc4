"""Machines in this process, on the mock clock: real SQLite, git and locks, and a fake multiplexer.

A test arms faults by state, runs a machine, and compares the path that it took.
"""

import inspect
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import trio

from cafleet import panes, settings
from cafleet.actors.creation import Creation, Order
from cafleet.actors.runner import Actor
from cafleet.errors import CafleetError
from cafleet.members import bindings, launcher, registration
from cafleet.store import format, locks, members, messages
from cafleet.store.private.database import DatabaseFolder
from cafleet.store.private.member import MemberSpec, folder_of
from cafleet.system import commands
from cafleet.system.locks import Lock
from tests.support.fake_multiplexer import FakeMultiplexer, FakeServer

# What a test can arm in a state.
ERROR = "error"  # its effect raises what nobody expects, out of a nursery
HANG = "hang"  # its effect is the real one, and nothing that it waits for answers
SIGNAL = "signal"  # cancellation comes in the middle of its effect


class Rig:
    def __init__(self, home, monkeypatch):
        self.home, self.project = home, home / "project"
        self.project.mkdir()
        (programs := home / "bin").mkdir()
        (programs / "claude").symlink_to(shutil.which("cat"))
        environment = {"HOME": str(home), "PATH": f"{programs}:/usr/bin:/bin"}
        environment |= {"TMUX": str(home / "socket"), "TMUX_PANE": "%0"}
        for name in list(os.environ):
            if not name.startswith("PYTEST"):
                monkeypatch.delenv(name)
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(self.project)
        format.migrate(settings.database_path())
        self.db, self.rival = (format.connect(settings.database_path()) for _ in range(2))
        self.db.run("PRAGMA synchronous = OFF")
        self.folder = DatabaseFolder(self.db.real_path)

        self.server = FakeServer(environment["TMUX"], environment, lambda _: [programs / "claude"])
        self.server.before = self._before_request
        self.is_stalled, self.refused = False, set()
        self.faults, self.hooks, self.transitions = {}, {}, []
        self.said, self.actors_started = [], []
        self.scope = trio.CancelScope()
        monkeypatch.setitem(panes.BACKENDS, "tmux", FakeMultiplexer)
        monkeypatch.setattr(launcher, "start_actor", lambda _, i: self.actors_started.append(i))
        monkeypatch.setattr(commands, "run", self._run_command)
        self._watch_runner(monkeypatch)
        location = self.server.add(["claude"]).view().location
        self.site = panes.Site.beside(location)
        self.director = registration.create_fleet_around(self.db, "test", location, "claude")

    def close(self):
        self.server.stop()
        self.db.close()
        self.rival.close()

    # The world

    async def unless_stalled(self):
        await trio.lowlevel.checkpoint()
        while self.is_stalled:
            await trio.sleep(0.5)

    async def _before_request(self, request):
        await self.unless_stalled()
        if request in self.refused:
            raise CafleetError(f"{request} was refused")

    async def _run_command(self, argv, *, stdin=b"", environment=None):
        """It blocks, or the mock clock would jump while git is at work."""
        await self.unless_stalled()
        return subprocess.run(argv, input=stdin, env=environment, capture_output=True)

    async def say(self, text):
        await self.unless_stalled()
        self.said.append(text)

    @contextmanager
    def stalled(self):
        """The multiplexer, git and stdout hang, and others hold the database and every lock."""
        with ExitStack() as stack:
            self.is_stalled = True
            stack.callback(setattr, self, "is_stalled", False)
            if not self.rival.sqlite.in_transaction:
                self.rival.run("BEGIN IMMEDIATE")
                stack.callback(self.rival.run, "ROLLBACK")
            held = [locks.pane_lock(self.db.real_path, m.placement) for m in self.roster()]
            held += [Lock(f"{team}/up.lock") for team in Path(self.folder.teams.path).iterdir()]
            for lock in held:
                stack.callback(lock.discard)
                lock.take()
            yield

    def init_git(self):
        commit = "git -c user.name=T -c user.email=t@example.invalid commit -q --allow-empty -m A"
        subprocess.run(f"git init -q -b main && {commit}", shell=True, check=True)

    # Faults, and the path

    def arm(self, state, fault):
        """The next time that a machine is in this state."""
        self.faults[state] = fault

    def on_entry(self, state, action):
        self.hooks[state] = action

    def _watch_runner(self, monkeypatch):
        perform, note = Actor._perform, Actor._note

        async def fail():
            async with trio.open_nursery():
                raise RuntimeError("injected")

        async def signal_midway(stall):
            await trio.sleep(0.001)
            self.scope.cancel()
            stall.close()

        async def perform_with_fault(actor, state):
            self.hooks.pop(state, lambda: None)()
            fault = self.faults.pop(state, None)
            with ExitStack() as stack:
                if fault == ERROR:
                    stack.enter_context(patch.object(actor, str(state), fail))
                elif fault:
                    stack.enter_context(self.stalled())
                if fault == SIGNAL and not inspect.iscoroutinefunction(getattr(actor, str(state))):
                    self.scope.cancel()
                elif fault == SIGNAL:
                    trio.lowlevel.spawn_system_task(signal_midway, stack)
                return await perform(actor, state)

        def noted(actor, transition):
            self.transitions.append((actor.table, transition))
            note(actor, transition)

        monkeypatch.setattr(Actor, "_perform", perform_with_fault)
        monkeypatch.setattr(Actor, "_note", noted)

    async def attempt(self, operation):
        """Run a machine. Returns its error's text, or None."""
        self.transitions.clear()
        self.scope = trio.CancelScope()
        with self.scope:
            try:
                self.result = await operation()
            except CafleetError as error:
                return str(error)
        return None

    def path(self, table, start=None):
        """As in `locking -locked-> looking`, from the first visit to a state."""
        steps = [step for its_table, step in self.transitions if its_table is table]
        steps = steps[[step.source for step in steps].index(start) :] if start else steps
        return " ".join([str(steps[0].source), *(f"-{s.trigger}-> {s.target}" for s in steps)])

    def states(self, table, start=None):
        return " ".join(self.path(table, start).split()[::2])

    # Members

    def spec(self, **fields):
        about = {"name": "alice", "description": "A test member", "agent": "claude"}
        return MemberSpec(**about | {"prompt": "Stand by.", "cwd": str(self.project)} | fields)

    def creation(self, register=None, **fields):
        order = Order(self.spec(**fields), register or registration.in_fleet(1), self.site)
        return Creation(self.db, order)

    async def create(self, **fields):
        return await self.creation(**fields).create()

    def roster(self, fleet_id=1):
        return members.roster(self.db, fleet_id)

    def pane(self, member):
        return self.server.panes[members.active(self.db, member.member_id).pane_id]

    def send(self, member, text):
        return messages.send(self.db, 1, member.member_id, text)

    def will_start(self, member):
        """Whether the launcher in a member's pane would go on to start its agent."""
        launch = folder_of(self.db.real_path, member.member_id).launch.read()
        binding = bindings.load(self.db, member.member_id)
        return bool(launch) and launch.pane_pid == binding.pane.pid == self.pane(member).process.pid

    def lock_files(self):
        """Every lock file but those that stay for good."""
        found = [*self.home.rglob("*.lock"), *Path(self.folder.creation_locks.path).glob("*")]
        return [path for path in found if path.name not in ("layout.lock", "keep.lock")]

    def held_locks(self):
        return [path.name for path in self.lock_files() if Lock(str(path)).is_held()]

    def log(self):
        with suppress(FileNotFoundError):
            return (self.home / ".local/state/cafleet/cafleet.log").read_text()
        return ""


def cases(expected):
    """Rows of state, fault and path, from paths by `STATE FAULT...`."""
    return [
        (state, fault, path)
        for key, path in expected.items()
        for state, *faults in [key.split()]
        for fault in faults
    ]


def trigger_of(fault):
    return {ERROR: "failed", HANG: "timeout", SIGNAL: "terminated"}[fault]
