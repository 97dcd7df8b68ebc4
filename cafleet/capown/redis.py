"""The backend that several masters share: Valkey or Redis."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import coredis
import trio
from coredis.exceptions import ResponseError

from cafleet.capown.backend import Backend
from cafleet.capown.protocol import CapownError, Record

REPLY_SECONDS = 5
PRESENCE_SECONDS = 10  # a few of a master's checks
FORGET_IF_OURS = "if redis.call('get', KEYS[1]) == ARGV[1] then redis.call('del', KEYS[1]) end"


class Redis(Backend):
    """The backend that several masters share."""

    shared = True

    def __init__(self, client: "coredis.Redis[bytes]") -> None:
        self.client = client

    async def _do(self, request: Any) -> Any:
        try:
            with trio.fail_after(REPLY_SECONDS):
                return await request
        except Exception as error:  # coredis also lets anyio's own errors through
            why = str(error) or "no answer"
            raise CapownError("connection_error", f"the backend is unavailable: {why}") from error

    async def _persist(self, table: str) -> None:
        """By default a server saves once an hour, and a crash would undo a revocation."""
        if table != "tokens" and not table.startswith("workers/"):
            return
        for _ in range(100):
            try:
                await self._do(self.client.bgsave())
                return
            except CapownError as error:
                if not (isinstance(error.__cause__, ResponseError) and "in progress" in str(error)):
                    return  # a managed server does its own saving
            await trio.sleep(0.02)

    async def get(self, table: str, key: str) -> Record | None:
        value = await self._do(self.client.hget(f"capown:{table}", key))
        return json.loads(value) if value else None

    async def all(self, table: str) -> dict[str, Record]:
        stored = await self._do(self.client.hgetall(f"capown:{table}"))
        return {key.decode(): json.loads(value) for key, value in stored.items()}

    async def put(self, table: str, key: str, record: Record, *, replace: bool = True) -> bool:
        name, value = f"capown:{table}", json.dumps(record)
        request = (
            self.client.hset(name, {key: value})
            if replace
            else self.client.hsetnx(name, key, value)
        )
        added = await self._do(request)
        await self._persist(table)
        return replace or bool(added)

    async def delete(self, table: str, key: str) -> bool:
        deleted = await self._do(self.client.hdel(f"capown:{table}", [key]))
        await self._persist(table)
        return bool(deleted)

    async def announce(self, worker_id: str, master: bytes, present: bool) -> None:
        key = f"capown:presence/{worker_id}"
        if present:
            await self._do(self.client.set(key, master, ex=PRESENCE_SECONDS))
        else:
            await self._do(self.client.eval(FORGET_IF_OURS, [key], [master]))

    async def locate(self, worker_id: str) -> bytes | None:
        master: bytes | None = await self._do(self.client.get(f"capown:presence/{worker_id}"))
        return master

    async def relay(self, master: bytes, data: bytes) -> bool:
        with suppress(CapownError):
            return bool(await self._do(self.client.publish(f"capown:{master.hex()}", data)))
        return False

    async def listen(self, master: bytes, deliver: Callable[[bytes], None]) -> None:
        while True:
            # What is published meanwhile is lost, and the calls that it belonged to notice.
            with suppress(Exception):
                channels = [f"capown:{master.hex()}"]
                async with self.client.pubsub(
                    channels=channels, ignore_subscribe_messages=True, retry_policy=None
                ) as inbox:
                    async for message in inbox:
                        assert isinstance(message["data"], bytes)
                        deliver(message["data"])
            await trio.sleep(0.2)


@asynccontextmanager
async def opened(url: str) -> AsyncIterator[Redis]:
    """A connection to Valkey or Redis, for the length of a block."""
    try:
        client = coredis.Redis.from_url(url)
    except ValueError as error:
        raise CapownError("schema_invalid", f"--backend: {error}") from error
    async with client:
        yield Redis(client)
