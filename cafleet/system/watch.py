"""Sleeping until a file is written to. A terminal counts: its program's output is a write."""

import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import trio

POLL_SECONDS = 1


@contextmanager
def writes_to(path: str) -> Iterator[Callable[[], Awaitable[None]]]:
    """Gives a function that returns once there may have been a write since its last return.

    Without inotify, or once the user's share of it is used up, it returns every second.
    """
    with ExitStack() as stack:
        wait = _poll
        if sys.platform == "linux":
            from inotify_simple import INotify, flags

            async def wait_for_event() -> None:
                await trio.lowlevel.wait_readable(events)
                events.read(timeout=0)

            with suppress(OSError):
                events = stack.enter_context(INotify())
                events.add_watch(path, flags.MODIFY)
                wait = wait_for_event
        yield wait


async def _poll() -> None:
    await trio.sleep(POLL_SECONDS)
