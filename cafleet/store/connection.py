"""One SQLite connection: its transactions, its errors, and the bells that its commits ring."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import apsw

from cafleet.errors import BusyError, StorageError
from cafleet.store import doorbell

BUSY_SECONDS = 5.0


class Database:
    def __init__(self, path: str, *, options: str = "mode=rw") -> None:
        self.path = path
        self.real_path = os.path.realpath(path)
        self._to_ring: set[str] = set()
        escaped = "".join(f"%{ord(c):02x}" if c in "%?#" else c for c in self.real_path)
        flags = apsw.SQLITE_OPEN_URI | apsw.SQLITE_OPEN_READWRITE
        try:
            self.sqlite = apsw.Connection(f"file:{escaped}?{options}", flags=flags)
        except apsw.Error as error:
            raise StorageError(f"failed to open database at '{path}': {error}") from error
        self.be_patient(BUSY_SECONDS)
        # Members can write this file, so nothing stored in it may call a function.
        self.sqlite.config(apsw.SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0)

    def close(self) -> None:
        self.sqlite.close()

    def be_patient(self, seconds: float) -> None:
        """How long a statement waits for another process's lock."""
        self.sqlite.set_busy_timeout(max(1, int(seconds * 1000)))

    def each(self, sql: str, *parameters: Any) -> Iterator[Any]:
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
        return list(self.each(sql, *parameters))

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.run(sql, *parameters)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self, kind: str = "IMMEDIATE") -> Iterator[None]:
        """IMMEDIATE takes the write lock first: an upgrade from reading would fail, not wait."""
        if self.sqlite.in_transaction:
            yield
            return
        self._begin(kind)
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            if self.sqlite.in_transaction:
                self.run("ROLLBACK")
            raise
        finally:
            topics, self._to_ring = self._to_ring, set()
        if kind == "IMMEDIATE":
            doorbell.ring(self.real_path, {doorbell.ANY_CHANGE, *topics})

    def _begin(self, kind: str) -> None:
        """SQLite's waiters form no queue, so in a crowd one can lose every turn for seconds.

        Only a lock under which nothing has been committed is a reason to give up.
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
        self.be_patient(until - time.monotonic())
        try:
            with self.transaction("DEFERRED"):
                self.sqlite.set_progress_handler(lambda: time.monotonic() > until, 1000)
                try:
                    yield
                finally:
                    self.sqlite.set_progress_handler(None)
        finally:
            self.be_patient(BUSY_SECONDS)

    def ring(self, *topics: str) -> None:
        """Wake these topics' listeners once the current transaction has committed."""
        self._to_ring.update(topics)
