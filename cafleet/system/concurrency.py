"""Waiting for locks, and for whichever of several things comes first."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import trio

from cafleet.system.backoff import Backoff
from cafleet.system.locks import Lock


async def acquire(lock: Lock) -> None:
    """Wait for a lock between processes, in a way that can be cancelled."""
    pauses = Backoff(0.005, 0.05)
    while not lock.take():
        await trio.sleep(pauses.next())


@asynccontextmanager
async def holding(lock: Lock) -> AsyncIterator[None]:
    """Hold a lock for the length of a block."""
    await acquire(lock)
    try:
        yield
    finally:
        lock.release()


async def first_of(*waits: Callable[[], Awaitable[object]]) -> None:
    """Run all of these until one returns or raises, and then cancel the others."""

    async def race(wait: Callable[[], Awaitable[object]]) -> None:
        await wait()
        nursery.cancel_scope.cancel()

    with bare_errors():
        async with trio.open_nursery() as nursery:
            for wait in waits:
                nursery.start_soon(race, wait)


@contextmanager
def bare_errors() -> Iterator[None]:
    """Raise what a nursery raised without its group, so that a plain `except` catches it."""
    try:
        yield
    except BaseExceptionGroup as group:
        error = first_error(group)
        raise error from error.__cause__


def first_error(error: BaseException) -> BaseException:
    """The first error in however many nested groups. Cancellation counts only if it is alone."""
    if not isinstance(error, BaseExceptionGroup):
        return error
    return first_error((error.split(trio.Cancelled)[1] or error).exceptions[0])
