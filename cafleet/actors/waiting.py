"""Waiting for bells, locks and whichever of several things comes first."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import trio

from cafleet.store.doorbell import Bell
from cafleet.store.locks import Lock


async def ring_of(bell: Bell) -> None:
    await trio.lowlevel.wait_readable(bell)
    bell.silence()


async def acquire(lock: Lock) -> None:
    while not lock.take():
        await trio.sleep(0.01)


@asynccontextmanager
async def holding(lock: Lock) -> AsyncIterator[None]:
    await acquire(lock)
    try:
        yield
    finally:
        lock.release()


async def first_of(*waits: Callable[[], Awaitable[object]]) -> None:
    async def race(wait: Callable[[], Awaitable[object]]) -> None:
        await wait()
        nursery.cancel_scope.cancel()

    try:
        async with trio.open_nursery() as nursery:
            for wait in waits:
                nursery.start_soon(race, wait)
    except BaseExceptionGroup as group:
        raise first_error(group) from None


def first_error(error: BaseException) -> BaseException:
    """Out of however many nurseries, so that a plain `except` catches it."""
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
