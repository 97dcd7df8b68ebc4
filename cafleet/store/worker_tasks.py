"""A capown worker's record of its tasks, and the spool files with their output."""

import os
from contextlib import suppress
from enum import StrEnum, auto
from hashlib import sha256
from typing import Any, NamedTuple

from cafleet.errors import CafleetError
from cafleet.store.connection import open_store
from cafleet.store.private.capown import leader_file
from cafleet.store.private.record import RecordFile
from cafleet.system.clock import now
from cafleet.system.files import Folder
from cafleet.system.identity import ProcessIdentity

Record = dict[str, Any]

KEPT_TASKS = 1000
INPUT_BYTES = 64 << 10
STREAMS = ("out", "err")


class TaskStatus(StrEnum):
    """How far a task has come."""

    PENDING = auto()
    RUNNING = auto()
    COMPLETED = auto()
    FAILED = auto()
    TIMEOUT = auto()
    CANCELED = auto()


class TaskConflictError(CafleetError):
    """A task's id was used before, for another command."""


class Entry(NamedTuple):
    """One task."""

    task_id: str
    status: TaskStatus
    task_type: str
    created_at: str
    updated_at: str
    exit_code: int | None
    error: str | None
    truncated: bool
    input: bytes  # the start of its command or path
    input_size: int
    input_digest: str
    serial: int = 0  # names its spool files, where letter case might not count

    def outcome(self) -> Record:
        """What every description of a task starts with."""
        keys = ("task_id", "status", "task_type", "created_at", "updated_at", "exit_code")
        return {key: value for key in keys if (value := getattr(self, key)) is not None}


COLUMNS = ", ".join(Entry._fields[1:-1])
SCHEMA = f"CREATE TABLE IF NOT EXISTS tasks (task_id UNIQUE, {COLUMNS}, serial INTEGER PRIMARY KEY)"
IS_UNFINISHED = f"status IN ('{TaskStatus.PENDING}', '{TaskStatus.RUNNING}')"


class History:
    """The tasks of one worker."""

    def __init__(self, folder: Folder) -> None:
        self.db, self.spool = open_store(folder, "tasks.db", SCHEMA), folder / "spool"
        self.spool.make()

    def _select(self, condition: str, *parameters: object) -> list[Entry]:
        rows = self.db.run(f"SELECT * FROM tasks WHERE {condition}", *parameters)
        return [Entry._make(row) for row in rows]

    def find(self, task_id: str) -> Entry | None:
        """A task, unless it is unknown or too old to have been kept."""
        return next(iter(self._select("task_id = ?", task_id)), None)

    def leader(self, entry: Entry) -> RecordFile[ProcessIdentity]:
        """The record of the process that a task started."""
        return leader_file(self.spool, entry.serial)

    def admit(self, task_id: str, task_type: str, text: bytes) -> Entry | None:
        """Record a new task on disk, before anything runs. None for one that it already has."""
        digest = sha256(text).hexdigest()
        given = text[:INPUT_BYTES], len(text), digest
        row = task_id, TaskStatus.PENDING, task_type, now(), now(), None, None, False, *given
        sql = f"INSERT OR IGNORE INTO tasks VALUES ({'?, ' * len(row)} NULL) RETURNING *"
        if added := self.db.run(sql, *row):
            if added[0][-1] % 50 == 0:
                self._forget_oldest(shell=True)
                self._forget_oldest(shell=False)
            return Entry._make(added[0])
        if (earlier := self.find(task_id)) and earlier.input_digest != digest:
            raise TaskConflictError(f"task {task_id} exists, with another command")
        return None

    def _forget_oldest(self, *, shell: bool) -> None:
        """By when they ended, and each kind apart, so that no number of reads costs a result."""
        beyond = "ORDER BY updated_at DESC LIMIT -1 OFFSET ?"
        kind = f"(task_type = 'shell') = ? AND NOT {IS_UNFINISHED}"
        for entry in self._select(f"{kind} {beyond}", shell, KEPT_TASKS):
            self.leader(entry).forget()
            for path in self.files(entry):
                with suppress(FileNotFoundError):
                    os.unlink(path)
            self.db.run("DELETE FROM tasks WHERE serial = ?", entry.serial)

    def finish(self, entry: Entry) -> None:
        """Store how a task ended."""
        self.db.run(
            f"UPDATE tasks SET ({COLUMNS}) = (?{', ?' * (len(entry) - 3)}) WHERE serial = ?",
            *entry[1:],
        )

    def unfinished(self) -> list[Entry]:
        """The tasks that have no recorded end, oldest first."""
        return self._select(f"{IS_UNFINISHED} ORDER BY serial")

    def recent(self, limit: int, every_type: bool) -> list[Entry]:
        """The latest tasks, newest first."""
        return self._select(
            "? OR task_type = 'shell' ORDER BY serial DESC LIMIT ?", every_type, limit
        )

    def files(self, entry: Entry) -> list[str]:
        """The paths of a task's standard output and standard error."""
        return [self.spool.file(f"{entry.serial}.{stream}") for stream in STREAMS]

    def sizes(self, entry: Entry) -> list[int]:
        """The sizes of those."""
        return [os.path.getsize(path) if os.path.exists(path) else 0 for path in self.files(entry)]

    def summary(self, entry: Entry) -> Record:
        """What a client is told of a task."""
        record = entry.outcome() | ({} if entry.error is None else {"error": entry.error})
        output, error = self.sizes(entry)
        return record | {
            "output_size": output,
            "error_size": error,
            "truncated": bool(entry.truncated),
        }

    def preview(self, entry: Entry, most: int) -> str:
        """The end of what it has written."""
        tails = b""
        for path, size in zip(self.files(entry), self.sizes(entry), strict=True):
            if size:
                with open(path, "rb") as file:
                    file.seek(max(0, size - most))
                    tails += file.read(most)
        return tails.decode(errors="replace")
