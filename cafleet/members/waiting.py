"""Waiting for the store inside an event loop, so that deadlines and signals still count."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from cafleet.store.connection import Database
from cafleet.store.doorbell import Bell
from cafleet.system.backoff import Backoff


async def ring_of(bell: Bell) -> None:
    """Return at the next ring, or at once if one has come since the last return."""
    await trio.lowlevel.wait_readable(bell)
    bell.silence()


@asynccontextmanager
async def writing(db: Database) -> AsyncIterator[None]:
    """A transaction whose wait for the write lock can be cancelled. Nothing in it may await."""
    pauses = Backoff(0.001, 0.02)
    while not db.try_write_lock():
        await trio.sleep(pauses.next())
    with db.committing():
        yield
