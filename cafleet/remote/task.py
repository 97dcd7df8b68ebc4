"""The task machine's actor."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import IO, NamedTuple

import psutil
import trio

from cafleet.actors.runner import Actor
from cafleet.actors.waiting import first_of
from cafleet.machines.table import TERMINATED
from cafleet.machines.task import TASK
from cafleet.panes import processes
from cafleet.remote.history import Entry, History
from cafleet.remote.protocol import CHUNK_BYTES
from cafleet.store.records import now

# Everything that a command starts inherits this, so it can be found even by a later worker.
MARK_VARIABLE = "CAPOWN_TASK"
# On Linux a daemon that a command starts then stays its descendant: PR_SET_CHILD_SUBREAPER.
ADOPT_ORPHANS = (
    partial(ctypes.CDLL(None).prctl, 36, 1, 0, 0, 0) if sys.platform == "linux" else None
)
ENDINGS = {
    "canceled": ("canceled", None),
    "expired": ("timeout", "it reached its time limit"),
    "orphaned": ("failed", "the worker was restarted while it ran"),
    TERMINATED: ("failed", "the worker was stopped while it ran"),
}


class Command(NamedTuple):
    argv: list[str | bytes]
    cwd: str
    environment: dict[str, str]
    seconds: int
    output_bytes: int


class Task(Actor):
    """With no job, it clears up after a worker that was killed."""

    table = TASK

    def __init__(
        self, history: History, entry: Entry, job: Command | Callable[[], Awaitable[None]] | None
    ) -> None:
        super().__init__()
        self.history, self.entry, self.job = history, entry, job
        self.canceled, self.finished = trio.Event(), trio.Event()
        self.mark = f"{entry.task_id} {entry.created_at}"
        self.process: trio.Process | None = None
        self.spooled = 0
        self._files = ExitStack()
        self._pipes: list[tuple[int, IO[bytes]]] = []

    async def pending(self) -> str:
        self.entry = self.entry._replace(status="running")
        if not self.job:
            return "orphaned"
        return "shell" if isinstance(self.job, Command) else "file"

    async def spawning(self) -> str:
        assert isinstance(self.job, Command)
        with ExitStack() as lent:
            ends = []
            for path in self.history.files(self.entry):
                reader, writer = os.pipe()
                lent.callback(os.close, writer)
                self._files.callback(os.close, reader)
                os.set_blocking(reader, False)
                ends.append(writer)
                self._pipes.append((reader, self._files.enter_context(open(path, "wb"))))
            self.process = await trio.lowlevel.open_process(
                self.job.argv,
                stdin=subprocess.DEVNULL,
                stdout=ends[0],
                stderr=ends[1],
                cwd=self.job.cwd,
                env=self.job.environment | {MARK_VARIABLE: self.mark},
                start_new_session=True,
                preexec_fn=ADOPT_ORPHANS,
            )
        with suppress(psutil.Error):  # it may have ended already
            leader = processes.identify(psutil.Process(self.process.pid))
            self.history.spool.write(str(self.entry.serial), leader)
        return "spawned"

    async def running(self) -> str:
        assert isinstance(self.job, Command)
        assert self.process
        with trio.move_on_after(self.job.seconds) as limit:
            pumps = (partial(self._pump, *pipe) for pipe in self._pipes)
            await first_of(self.process.wait, self.canceled.wait, *pumps)
        if self.process.returncode is None:
            return "expired" if limit.cancelled_caught else "canceled"
        self._drain()
        code = self.process.returncode
        code = 128 - code if code < 0 else code
        self.entry = self.entry._replace(status="failed" if code else "completed", exit_code=code)
        return "exited"

    async def _pump(self, reader: int, spool: IO[bytes]) -> None:
        while True:
            await trio.lowlevel.wait_readable(reader)
            if not self._spool(reader, spool):
                await trio.sleep_forever()

    def _spool(self, reader: int, spool: IO[bytes]) -> bool:
        """Past the cap the command goes on, and its output is dropped."""
        assert isinstance(self.job, Command)
        data = os.read(reader, CHUNK_BYTES)
        kept = data[: self.job.output_bytes - self.spooled]
        self.spooled += spool.write(kept)
        spool.flush()
        if len(kept) < len(data):
            self.entry = self.entry._replace(truncated=True)
        return bool(data)

    def _drain(self) -> None:
        """What the pipes hold now. A child left in the background could write for ever."""
        for pipe in self._pipes:
            with suppress(BlockingIOError):
                for _ in range(8):
                    self._spool(*pipe)

    async def killing(self) -> str:
        try:
            # Again until none is left, because a process can fork while it is being ended.
            while tree := self._tree():
                await processes.end(tree)
        finally:
            if self.process and self.process.returncode is None:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)
        if self.process:
            await self.process.wait()
            self._drain()
        return "killed"

    def _tree(self) -> list[psutil.Process]:
        """By mark, by session and by descent, since a process can shed any one."""
        tree = set(processes.marked(MARK_VARIABLE, self.mark))
        recorded = self.history.spool.read(str(self.entry.serial))
        if leader := recorded and processes.find(processes.Identity(*recorded)):
            for process in psutil.process_iter():
                with suppress(OSError):
                    tree |= {process} if os.getsid(process.pid) == leader.pid else set()
        for process in list(tree):
            with suppress(psutil.Error):
                if process.parent() not in tree:
                    tree |= set(process.children(recursive=True))
        return [process for process in tree if processes.running(process.pid)]

    async def operating(self) -> str:
        async def operate() -> None:
            assert callable(self.job)
            await self.job()
            self.entry = self.entry._replace(status="completed")

        await first_of(operate, self.canceled.wait)
        return "operated" if self.entry.status == "completed" else "canceled"

    async def recording(self) -> str:
        try:
            if fault := next(iter(self.faults.values()), None):
                self.entry = self.entry._replace(
                    status="failed", error=str(fault).encode(errors="replace").decode()
                )
            self.entry = self.entry._replace(updated_at=now())
            if fault := self.faults.get("killing"):
                raise fault  # left unfinished on disk, it is ended at the next start
            self.history.finish(self.entry)
        finally:
            self.finished.set()
            self._files.close()
        return "recorded"

    def moved(self, source: str, trigger: str, target: str) -> None:
        if trigger in ENDINGS:
            status, error = ENDINGS[trigger]
            self.entry = self.entry._replace(status=status, error=error)
