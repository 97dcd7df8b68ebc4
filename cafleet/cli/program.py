"""Running a command line: parsing without an event loop, printing, and exit codes."""

import gc
import os
import select
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import asyncclick as click

from cafleet.errors import CafleetError
from cafleet.text import inert


class LazyGroup(click.Group):
    def __init__(self, *args: Any, modules: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.modules = modules

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.modules:
            return None
        command: click.Command = getattr(
            import_module(self.modules[cmd_name]), cmd_name.replace("-", "_")
        )
        gc.freeze()
        gc.enable()
        return command


def write(text: str, descriptor: int = 1) -> None:
    """UTF-8 whatever the locale, and unbuffered, so that what returned has been handed over."""
    write_bytes(text.encode(errors="replace"), descriptor)


def write_bytes(content: bytes, descriptor: int = 1) -> None:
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
    write(inert(text) + "\n")


def warn(text: str) -> None:
    with suppress(OSError):
        write(inert(text) + "\n", 2)


def execute(
    command: click.Command, name: str, describe: Callable[[Exception], str] | None = None
) -> NoReturn:
    """With `describe`, that words every error, the parser's included."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A closed standard stream would otherwise be reused for the next file opened.
    while (spare := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    code: int | str | None = 0
    try:
        # Parsing awaits nothing that suspends, so one step runs it all, and no loop is imported.
        command.main(prog_name=name, standalone_mode=not describe).send(None)
    except StopIteration:
        pass
    except SystemExit as stop:
        code = stop.code
    except (CafleetError, OSError, click.ClickException) as error:
        warn(describe(error) if describe else f"Error: {error}")
        code = getattr(error, "exit_code", 1)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    # Everything is committed and written; tearing the interpreter down would only cost time.
    os._exit(code if isinstance(code, int) else 0)
