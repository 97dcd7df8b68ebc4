"""Where masters keep users, tokens and workers, and how they reach each other."""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from importlib.util import find_spec

import trio

from cafleet.capown.protocol import CapownError, Record, home
from cafleet.store.connection import open_store
from cafleet.system.files import Folder


class Backend(ABC):
    """Tables of records. The last four methods matter only where there are several masters."""

    shared = False

    @abstractmethod
    async def get(self, table: str, key: str) -> Record | None: ...

    @abstractmethod
    async def all(self, table: str) -> dict[str, Record]: ...

    @abstractmethod
    async def put(self, table: str, key: str, record: Record, *, replace: bool = True) -> bool:
        """Whether it was stored."""

    @abstractmethod
    async def delete(self, table: str, key: str) -> bool:
        """True for exactly one of those who try at once."""

    async def announce(self, worker_id: str, master: bytes, present: bool) -> None:
        """Say that a worker is connected to a master, or no longer is."""
        return

    async def locate(self, worker_id: str) -> bytes | None:
        return None

    async def relay(self, master: bytes, data: bytes) -> bool:
        """Whether that master was listening."""
        return False

    async def listen(self, master: bytes, deliver: Callable[[bytes], None]) -> None:
        await trio.sleep_forever()


class Sqlite(Backend):
    """The backend of a master that is alone."""

    def __init__(self) -> None:
        schema = "CREATE TABLE IF NOT EXISTS records (kind, key, value, PRIMARY KEY (kind, key))"
        self.db = open_store(Folder(home("master")), "registry.db", schema)

    async def get(self, table: str, key: str) -> Record | None:
        value = self.db.value("SELECT value FROM records WHERE kind = ? AND key = ?", table, key)
        return json.loads(value) if value else None

    async def all(self, table: str) -> dict[str, Record]:
        rows = self.db.run("SELECT key, value FROM records WHERE kind = ?", table)
        return {key: json.loads(value) for key, value in rows}

    async def put(self, table: str, key: str, record: Record, *, replace: bool = True) -> bool:
        sql = f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO records VALUES (?, ?, ?)"
        return bool(self.db.run(f"{sql} RETURNING 1", table, key, json.dumps(record)))

    async def delete(self, table: str, key: str) -> bool:
        sql = "DELETE FROM records WHERE kind = ? AND key = ? RETURNING 1"
        return bool(self.db.run(sql, table, key))


@asynccontextmanager
async def opened(url: str | None) -> AsyncIterator[Backend]:
    """The backend that a URL names, or with none the embedded one."""
    if not url:
        with closing((embedded := Sqlite()).db):
            yield embedded
        return
    if not url.startswith(("redis://", "rediss://", "unix://")):
        raise CapownError("schema_invalid", "--backend takes a URL such as redis://host:6379")
    if not find_spec("coredis"):
        raise CapownError(
            "execution_failed", "that backend needs: pip install '.[redis]', in a clone"
        )
    from cafleet.capown import redis

    async with redis.opened(url) as shared:
        yield shared
