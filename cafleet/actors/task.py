"""The task machine's actor: one command or file operation on a capown worker."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from enum import StrEnum
from functools import partial
from typing import IO, Literal, NamedTuple

import psutil
import trio

from cafleet.actors.runner import Actor, Transition
from cafleet.machines.table import TERMINATED
from cafleet.machines.task import TASK, State, Trigger
from cafleet.store.worker_tasks import Entry, History, TaskStatus
from cafleet.system import processes
from cafleet.system.clock import now
from cafleet.system.concurrency import first_of
from cafleet.system.identity import identify

READ_BYTES = 256 << 10
# Everything that a command starts inherits this, so it can be found even by a later worker.
MARK_VARIABLE = "CAPOWN_TASK"
# On Linux a daemon that a command starts then stays its descendant: PR_SET_CHILD_SUBREAPER.
ADOPT_ORPHANS = (
    partial(ctypes.CDLL(None).prctl, 36, 1, 0, 0, 0) if sys.platform == "linux" else None
)
ENDINGS: dict[StrEnum, tuple[TaskStatus, str | None]] = {
    Trigger.CANCELED: (TaskStatus.CANCELED, None),
    Trigger.EXPIRED: (TaskStatus.TIMEOUT, "it reached its time limit"),
    Trigger.ORPHANED: (TaskStatus.FAILED, "the worker was restarted while it ran"),
    TERMINATED: (TaskStatus.FAILED, "the worker was stopped while it ran"),
}


class Command(NamedTuple):
    """A shell command, with its limits."""

    argv: list[str | bytes]
    cwd: str
    environment: dict[str, str]
    seconds: int
    output_bytes: int


class Task(Actor, table=TASK):
    """Runs one job. With no job, it clears up after a worker that was killed."""

    logs_every_step = False

    def __init__(
        self, history: History, entry: Entry, job: Command | Callable[[], Awaitable[None]] | None
    ) -> None:
        super().__init__(f"task {entry.task_id}")
        self.history, self.entry, self.job = history, entry, job
        self.canceled, self.finished = trio.Event(), trio.Event()
        self.mark = f"{entry.task_id} {entry.created_at}"
        self.process: trio.Process | None = None
        self.spooled = 0
        self._files = ExitStack()
        self._pipes: list[tuple[int, IO[bytes]]] = []

    def pending(self) -> Literal[Trigger.SHELL, Trigger.FILE, Trigger.ORPHANED]:
        self.entry = self.entry._replace(status=TaskStatus.RUNNING)
        if not self.job:
            return Trigger.ORPHANED
        return Trigger.SHELL if isinstance(self.job, Command) else Trigger.FILE

    async def spawning(self) -> Literal[Trigger.SPAWNED]:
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
        if leader := identify(self.process.pid):
            self.history.leader(self.entry).write(leader)
        return Trigger.SPAWNED

    async def running(self) -> Literal[Trigger.EXITED, Trigger.CANCELED, Trigger.EXPIRED]:
        assert isinstance(self.job, Command)
        assert self.process
        with trio.move_on_after(self.job.seconds) as limit:
            pumps = (partial(self._pump, *pipe) for pipe in self._pipes)
            await first_of(self.process.wait, self.canceled.wait, *pumps)
        if self.process.returncode is None:
            return Trigger.EXPIRED if limit.cancelled_caught else Trigger.CANCELED
        self._drain()
        code = self.process.returncode
        code = 128 - code if code < 0 else code
        self.entry = self.entry._replace(
            status=TaskStatus.FAILED if code else TaskStatus.COMPLETED, exit_code=code
        )
        return Trigger.EXITED

    async def _pump(self, reader: int, spool: IO[bytes]) -> None:
        while True:
            await trio.lowlevel.wait_readable(reader)
            if not self._spool(reader, spool):
                await trio.sleep_forever()

    def _spool(self, reader: int, spool: IO[bytes]) -> bool:
        """Past the cap the command goes on, and its output is dropped."""
        assert isinstance(self.job, Command)
        data = os.read(reader, READ_BYTES)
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

    async def killing(self) -> Literal[Trigger.KILLED]:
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
        return Trigger.KILLED

    def _tree(self) -> list[psutil.Process]:
        """The task's processes: by mark, by session and by descent, since one can shed any one."""
        tree = set(processes.by_variable(MARK_VARIABLE).get(self.mark, ()))
        recorded = self.history.leader(self.entry).read()
        if leader := recorded and processes.find(recorded):
            for process in psutil.process_iter():
                with suppress(OSError):
                    tree |= {process} if os.getsid(process.pid) == leader.pid else set()
        for process in list(tree):
            with suppress(psutil.Error):
                if process.parent() not in tree:
                    tree |= set(process.children(recursive=True))
        return [process for process in tree if processes.running(process.pid)]

    async def operating(self) -> Literal[Trigger.OPERATED, Trigger.CANCELED]:
        async def operate() -> None:
            assert callable(self.job)
            await self.job()
            self.entry = self.entry._replace(status=TaskStatus.COMPLETED)

        await first_of(operate, self.canceled.wait)
        return Trigger.OPERATED if self.entry.status is TaskStatus.COMPLETED else Trigger.CANCELED

    def recording(self) -> Literal[Trigger.RECORDED]:
        try:
            if fault := next(iter(self.faults.values()), None):
                self.entry = self.entry._replace(
                    status=TaskStatus.FAILED, error=str(fault).encode(errors="replace").decode()
                )
            self.entry = self.entry._replace(updated_at=now())
            if fault := self.faults.get(State.KILLING):
                raise fault  # left unfinished on disk, it is ended at the next start
            self.history.finish(self.entry)
        finally:
            self.finished.set()
            self._files.close()
        return Trigger.RECORDED

    def moved(self, transition: Transition) -> None:
        if transition.trigger in ENDINGS:
            status, error = ENDINGS[transition.trigger]
            self.entry = self.entry._replace(status=status, error=error)
