"""What a worker does for each type of request."""

import os
import platform
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Any, BinaryIO

import psutil
import trio

from cafleet.actors.task import Command, Task
from cafleet.capown.calls import Call, Kind
from cafleet.capown.protocol import (
    CHUNK_BYTES,
    UNFINISHED,
    CapownError,
    Record,
    field,
    new_task_id,
    task_id,
)
from cafleet.capown.shell import Shell
from cafleet.capown.workspace import Workspace
from cafleet.machines.task import State
from cafleet.store.worker_tasks import Entry, History, TaskConflictError

COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument
COMMAND_SECONDS = 3600
LISTED_ENTRIES = 50_000
PREVIEW_BYTES = 1000
# Each capability, and the task type that is also the name of its method.
CAPABILITIES = {
    "shell.run": "shell",
    "file.read": "file_read",
    "file.write": "file_write",
    "file.edit": "file_edit",
    "file.list": "list_dir",
    "system.info": "system_info",
    **{
        f"task.{verb}": f"task_{verb}"
        for verb in ("status", "output", "cancel", "pending", "command", "history")
    },
}


def _bytes(params: Record, name: str, default: str | None = None) -> bytes:
    """JSON carries bytes that are not UTF-8 as lone surrogates."""
    try:
        return field(params, name, str, default).encode(errors="surrogateescape")
    except UnicodeError as error:
        raise CapownError("schema_invalid", f"{name} is not valid text") from error


class Operations:
    """A worker's answers. Each type of task has the method of its name."""

    def __init__(
        self,
        history: History,
        workspace: Workspace,
        shell: Shell,
        output_bytes: int,
        nursery: trio.Nursery,
    ) -> None:
        self.history, self.workspace, self.runs = history, workspace, shell
        self.output_bytes = output_bytes
        self.nursery = nursery  # tasks outlive the connection that asked for them
        self.live: dict[str, Task] = {}
        self.editing = trio.Lock()

    def facts(self) -> Record:
        return {
            "hostname": platform.node(),
            "os": platform.system(),
            "mode": self.runs.mode,
            "workspace": self.workspace.root,
            "capabilities": list(CAPABILITIES),
        }

    async def reconcile(self) -> None:
        async with trio.open_nursery() as nursery:
            for entry in self.history.unfinished():
                if entry.task_type != "shell":
                    self.workspace.discard(os.fsdecode(entry.input), entry.task_id)
                nursery.start_soon(Task(self.history, entry, None).run)

    async def answer(self, call: Call) -> None:
        try:
            request = await call.hear(Kind.REQUEST)
            if (task_type := field(request, "task_type", str)) not in CAPABILITIES.values():
                raise CapownError("capability_not_found", f"this worker cannot do {task_type}")
            result = await getattr(self, task_type)(field(request, "params", dict), call)
            if result is not None:
                call.tell(Kind.REPLY, {"result": result})
        except Exception as error:  # one request must never end the worker
            call.tell(Kind.REPLY, CapownError.of(error).record())

    def _start(self, task: Task) -> None:
        async def run() -> None:
            await task.run()
            if State.RECORDING not in task.faults:  # or else memory has its only record
                del self.live[task.entry.task_id]

        self.live[task.entry.task_id] = task
        self.nursery.start_soon(run)

    def _stored(self, params: Record) -> Entry:
        if not (entry := self.history.find(task_id(params))):
            raise CapownError("task_not_found", f"this worker has no task {task_id(params)}")
        return entry

    def _current(self, entry: Entry) -> Entry:
        return self.live[entry.task_id].entry if entry.task_id in self.live else entry

    async def _operate(
        self, task_type: str, params: Record, job: Callable[[str, str], Awaitable[Any]]
    ) -> Any:
        """A file operation as a task. The job is given its path and the task's id."""
        path, results = _bytes(params, "path"), []
        entry = self.history.admit(new_task_id(), task_type, path)
        assert entry

        async def work() -> None:
            results.append(await job(os.fsdecode(path), entry.task_id))

        self._start(task := Task(self.history, entry, work))
        await task.finished.wait()
        if not results:
            raise task.faults.get(State.OPERATING) or CapownError(
                "execution_failed", "it was canceled"
            )
        return results[0]

    async def shell(self, params: Record, call: Call) -> Record:
        command = _bytes(params, "command")
        if not command.strip() or b"\0" in command or len(command) > COMMAND_BYTES:
            raise CapownError(
                "schema_invalid", f"a command is 1 to {COMMAND_BYTES} bytes, with no NUL"
            )
        cwd = self.workspace.resolve(os.fsdecode(_bytes(params, "cwd", ".")))
        seconds = field(params, "timeout", int, COMMAND_SECONDS)
        job = Command(
            argv=self.runs.argv(command, cwd),
            cwd=cwd,
            environment=self.runs.environment,
            seconds=seconds,
            output_bytes=self.output_bytes,
        )
        asked = {
            "task_id": task_id(params, new_task_id()),
            "soft_timeout": field(params, "soft_timeout", int, 30),
        }
        try:
            entry = self.history.admit(str(asked["task_id"]), "shell", command)
        except TaskConflictError as conflict:
            raise CapownError("schema_invalid", str(conflict)) from conflict
        if entry:
            self._start(Task(self.history, entry, job))
        return await self.task_status(asked, call)

    async def task_status(self, params: Record, call: Call) -> Record:
        if task := self.live.get(task_id(params)):
            with trio.move_on_after(field(params, "soft_timeout", int, 0)):
                await task.finished.wait()
        entry = self._current(self._stored(params))
        preview = entry.status in UNFINISHED and self.history.preview(entry, PREVIEW_BYTES)
        return self.history.summary(entry) | ({"preview": preview} if preview else {})

    async def task_cancel(self, params: Record, call: Call) -> Record:
        if task := self.live.get(task_id(params)):
            task.canceled.set()
        return await self.task_status(params | {"soft_timeout": 15}, call)

    async def task_pending(self, params: Record, call: Call) -> list[Record]:
        entries = (task.entry for task in self.live.values())
        return [self.history.summary(entry) for entry in entries if entry.status in UNFINISHED]

    async def task_command(self, params: Record, call: Call) -> Record:
        if (entry := self._stored(params)).task_type != "shell":
            raise CapownError("execution_failed", f"task {entry.task_id} is not a shell task")
        command = entry.input.decode(errors="surrogateescape")
        return {
            "command": command,
            "command_size": entry.input_size,
            "truncated": len(entry.input) < entry.input_size,
        }

    async def task_history(self, params: Record, call: Call) -> list[Record]:
        most = min(field(params, "preview_bytes", int, 80), PREVIEW_BYTES)
        entries = self.history.recent(
            field(params, "limit", int, 10), field(params, "all_types", bool, False)
        )
        return [
            entry.outcome()
            | {
                "input_preview": entry.input[:most].decode(errors="ignore"),
                "input_size": entry.input_size,
                "input_truncated": entry.input_size > most,
                "input_available": entry.task_type == "shell",
            }
            for entry in map(self._current, entries)
        ]

    async def task_output(self, params: Record, call: Call) -> None:
        """Standard output, then standard error."""
        paths = filter(os.path.exists, self.history.files(self._stored(params)))
        with ExitStack() as opened:
            await _stream(call, [opened.enter_context(open(path, "rb")) for path in paths])

    async def system_info(self, params: Record, call: Call) -> Record:
        facts = {key: value for key, value in self.facts().items() if key != "capabilities"}
        system = {
            "release": platform.release(),
            "machine": platform.machine(),
            "cpus": os.cpu_count(),
        }
        return facts | system | {"memory": psutil.virtual_memory().total}

    async def file_read(self, params: Record, call: Call) -> None:
        async def read(path: str, _: str) -> None:
            with self.workspace.open(path) as file:
                await _stream(call, [file])

        await self._operate("file_read", params, read)

    async def file_write(self, params: Record, call: Call) -> Any:
        async def write(path: str, task_id: str) -> Record:
            with self.workspace.replacing(path, task_id) as file:
                async for chunk in call.data():
                    file.write(chunk)
                # The slow part of the sync, off the loop that all other tasks share.
                await trio.to_thread.run_sync(os.fsync, file.fileno())
                return {"size": file.tell()}

        return await self._operate("file_write", params, write)

    async def file_edit(self, params: Record, call: Call) -> Any:
        old, new = _bytes(params, "old"), _bytes(params, "new")
        if not old:
            raise CapownError("schema_invalid", "the old text may not be empty")
        options = field(params, "expected_hash", str, ""), field(params, "dry_run", bool, False)

        async def edit(path: str, task_id: str) -> Record:
            async with self.editing:
                return await trio.to_thread.run_sync(
                    self.workspace.edit, path, old, new, *options, task_id
                )

        return await self._operate("file_edit", params, edit)

    async def list_dir(self, params: Record, call: Call) -> Any:
        limit = min(field(params, "limit", int, 500), LISTED_ENTRIES)

        async def listing(path: str, _: str) -> list[Record]:
            return await trio.to_thread.run_sync(self.workspace.listing, path, limit)

        return await self._operate("list_dir", {"path": "."} | params, listing)


async def _stream(call: Call, files: list[BinaryIO]) -> None:
    """The files as long as they are now, one after another."""
    sizes = [os.fstat(file.fileno()).st_size for file in files]
    call.tell(Kind.REPLY, {"result": {"size": sum(sizes)}})
    for file, left in zip(files, sizes, strict=True):
        while left:
            if not (chunk := file.read(min(left, CHUNK_BYTES))):
                raise CapownError("execution_failed", "the file shrank while it was read")
            left -= len(chunk)
            await call.send_data(chunk)
    call.send(Kind.END)
