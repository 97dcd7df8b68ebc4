"""One SQLite connection: its transactions, its errors, and the bells that its commits ring."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import apsw

from cafleet.errors import BusyError, StorageError
from cafleet.store import doorbell
from cafleet.system.files import Folder

BUSY_SECONDS = 5.0


class Database:
    """An open database. Its errors are cafleet's, and its commits ring the doorbell."""

    def __init__(self, path: str, *, options: str = "mode=rw") -> None:
        self.path = path
        self.real_path = os.path.realpath(path)
        self._options = options
        self._to_ring: set[str] = set()
        self._files: list[int | None] | None = None  # the inodes in use, once they are watched
        self._open()

    def _open(self) -> None:
        escaped = "".join(f"%{ord(c):02x}" if c in "%?#" else c for c in self.real_path)
        flags = apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READWRITE
        try:
            self.sqlite = apsw.Connection(f"file:{escaped}?{self._options}", flags=flags)
        except apsw.Error as error:
            raise StorageError(f"failed to open database at '{self.path}': {error}") from error
        self.set_busy_timeout(BUSY_SECONDS)
        # Members can write this file, so nothing stored in it may call a function.
        self.sqlite.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)

    def put_in_service(self) -> None:
        """Make commits durable, and from now on follow the path if its file is replaced.

        Otherwise an actor would go on reading a database that was deleted or restored under it.
        """
        self._files = None
        self.run("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        self.run("PRAGMA schema_version")  # a read, which makes the log's index exist
        self._files = self._inodes()

    def _inodes(self) -> list[int | None]:
        inodes: list[int | None] = [None, None]
        for index, suffix in enumerate(("", "-shm")):
            with suppress(OSError):
                inodes[index] = os.stat(self.real_path + suffix).st_ino
        return inodes

    def _is_replaced(self) -> bool:
        if not self._files:
            return False
        pairs = zip(self._files, self._inodes(), strict=True)
        return any(old not in (None, new) for old, new in pairs)

    def _follow_replacement(self) -> None:
        """Call this between transactions. While the path has no file, it fails each time."""
        if self._is_replaced():
            if not os.path.exists(self.real_path):
                raise StorageError(f"the database at '{self.path}' has been deleted")
            self.close()
            self._open()
            self.put_in_service()

    def close(self) -> None:
        """Close it. The log of a file that has been replaced is not copied into its successor."""
        if self._is_replaced():
            self.sqlite.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        self._files = None
        self.sqlite.close()

    def set_busy_timeout(self, seconds: float) -> None:
        """Set how long a statement waits for another process's lock."""
        self.sqlite.set_busy_timeout(int(max(0, seconds) * 1000))

    def each(self, sql: str, *parameters: Any) -> Iterator[Any]:
        """A statement's rows, read as they are asked for."""
        if not self.sqlite.in_transaction:
            self._follow_replacement()
        try:
            yield from self.sqlite.execute(sql, parameters)
        except apsw.BusyError as error:
            raise BusyError(str(error)) from error
        except apsw.InterruptError as error:
            raise BusyError("operation exceeded its deadline") from error
        except (apsw.ReadOnlyError, apsw.CantOpenError) as error:
            raise StorageError(
                f"cannot write the database at '{self.path}': {error}; its folder must be"
                " writable, and inside a sandbox it must be one of the writable folders"
            ) from error
        except (apsw.Error, UnicodeDecodeError) as error:
            raise StorageError(f"database error at '{self.path}': {error}") from error

    def run(self, sql: str, *parameters: Any) -> list[Any]:
        """All of a statement's rows."""
        return list(self.each(sql, *parameters))

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self, kind: str = "IMMEDIATE") -> Iterator[None]:
        """One commit, or part of the one that is under way.

        IMMEDIATE takes the write lock first: an upgrade from reading would fail, not wait.
        """
        if self.sqlite.in_transaction:
            yield
            return
        self._begin(kind)
        with self.committing(rings=kind == "IMMEDIATE"):
            yield

    def try_write_lock(self) -> bool:
        """Begin a write if that takes no waiting. `committing` must follow at once."""
        self._follow_replacement()
        self.set_busy_timeout(0)
        try:
            self.run("BEGIN IMMEDIATE")
        except BusyError:
            return False
        finally:
            self.set_busy_timeout(BUSY_SECONDS)
        return True

    @contextmanager
    def committing(self, *, rings: bool = True) -> Iterator[None]:
        """End the transaction that has begun: commit it and ring, or roll it back on an error."""
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            if self.sqlite.in_transaction:
                self.run("ROLLBACK")
            raise
        finally:
            topics, self._to_ring = self._to_ring, set()
        if rings:
            doorbell.ring(self.real_path, {doorbell.ANY_CHANGE, *topics})

    def _begin(self, kind: str) -> None:
        """Begin, giving up only on a lock under which nothing has been committed.

        SQLite's waiters form no queue, so in a crowd one can lose every turn for seconds.
        """
        while True:
            try:
                self.run(f"BEGIN {kind}")
                return
            except BusyError:
                if not self._is_being_written():
                    raise

    def _is_being_written(self) -> bool:
        with suppress(OSError):
            return abs(time.time() - os.path.getmtime(f"{self.real_path}-wal")) < BUSY_SECONDS / 2
        return False

    @contextmanager
    def snapshot(self, until: float) -> Iterator[None]:
        """A read whose waiting and work both end by a time on the monotonic clock."""
        until = min(until, time.monotonic() + BUSY_SECONDS)
        self.set_busy_timeout(until - time.monotonic())
        try:
            with self.transaction("DEFERRED"):
                self.sqlite.set_progress_handler(lambda: time.monotonic() > until, 1000)
                try:
                    yield
                finally:
                    self.sqlite.set_progress_handler(None)
        finally:
            self.set_busy_timeout(BUSY_SECONDS)

    def ring(self, *topics: str) -> None:
        """Wake these topics' listeners once the current transaction has committed."""
        self._to_ring.update(topics)


def open_store(folder: Folder, name: str, schema: str) -> Database:
    """Open one of capown's databases, making it for its owner alone if need be."""
    folder.make()
    os.close(os.open(folder.file(name), os.O_RDONLY | os.O_CREAT, 0o600))
    db = Database(folder.file(name))
    db.run(f"PRAGMA journal_mode = WAL; {schema}")
    return db
