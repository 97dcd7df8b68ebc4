"""Running a command line: parsing without an event loop, errors, and exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

import asyncclick as click

from cafleet.errors import CafleetError
from cafleet.system.console import warn


class LazyGroup(click.Group):
    """A group that imports a command's module only when the command is used."""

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


def execute(
    command: click.Command, name: str, describe: Callable[[Exception], str] | None = None
) -> NoReturn:
    """Run a program and exit. With `describe`, that words every error, the parser's included."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A closed standard stream would otherwise be reused for the next file opened.
    while (spare := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    code: int | str | None = 0
    try:
        # Parsing awaits nothing that suspends, so one step runs it all, and no loop is imported.
        command.main(prog_name=name, standalone_mode=not describe).send(None)
        raise RuntimeError("the command line's parser waited for an event loop")
    except StopIteration:
        pass
    except SystemExit as stop:
        code = stop.code
    except Exception as raised:
        error = _noted(raised)
        warn(describe(error) if describe else f"Error: {error}")
        code = getattr(error, "exit_code", 1)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
    # Everything is committed and written; tearing the interpreter down would only cost time.
    os._exit(code if isinstance(code, int) else 0)


def _noted(error: Exception) -> Exception:
    """Log an error, and return it as the user is to see it."""
    from cafleet.system import log

    if isinstance(error, CafleetError | OSError):
        log.note(f"error: {error}")
        return error
    return error if isinstance(error, click.ClickException) else log.explain(error)
