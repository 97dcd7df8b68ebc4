"""Printing from inside an event loop, where a reader that stalls must not stop the loop.

A blocked write would keep deadlines and signals from being noticed, so it is made in a thread.
"""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from cafleet.system import console

Say = Callable[[str], Awaitable[None]]

# Lines keep their order, and a stalled reader ties up one thread and no more.
_one_at_a_time = trio.CapacityLimiter(1)


async def _print(printer: Callable[[str], None], text: str) -> None:
    await trio.to_thread.run_sync(printer, text, abandon_on_cancel=True, limiter=_one_at_a_time)


write: Say = partial(_print, console.write)
say: Say = partial(_print, console.say)
warn: Say = partial(_print, console.warn)
