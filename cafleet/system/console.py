"""Printing, outside an event loop. Inside one, `output` is the way."""

import os
import select
import time
from contextlib import suppress

from cafleet.text import inert


def write(text: str, descriptor: int = 1) -> None:
    """Write UTF-8 whatever the locale, unbuffered, so that what returned has been handed over."""
    write_bytes(text.encode(errors="replace"), descriptor)


def write_bytes(content: bytes, descriptor: int = 1) -> None:
    """Write all of it, waiting for a slow reader."""
    data = memoryview(content)
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # Node makes the pipes that it shares non-blocking
            select.select([], [descriptor], [])
        except OSError as error:
            raise OSError(f"cannot print the result, which stands: {error.strerror}") from error


def write_within(text: str, deadline: float) -> None:
    """Write to a reader that may stall. So little at a time never blocks a pipe that has room."""
    data = memoryview(text.encode())
    while data:
        if not select.select([], [1], [], max(0, deadline - time.monotonic()))[1]:
            raise TimeoutError("operation exceeded its deadline")
        data = data[os.write(1, data[: select.PIPE_BUF]) :]


def say(text: str) -> None:
    """Print a line that cannot drive the terminal."""
    write(inert(text) + "\n")


def warn(text: str) -> None:
    """Print such a line on stderr, if that is possible."""
    with suppress(OSError):
        write(inert(text) + "\n", 2)
