"""The log that a user can attach to a bug report: errors, tracebacks and the machines' steps.

It never holds a message, a prompt or a token. Many processes append to it at once, which the
standard library's rotating handler does not allow.
"""

import os
from contextlib import suppress

from cafleet import __version__, settings
from cafleet.errors import CafleetError, InternalError
from cafleet.system.clock import now
from cafleet.system.files import Folder
from cafleet.text import inert

LARGEST_BYTES = 2 << 20  # it then becomes the one older log

_elsewhere: str | None = None


def path() -> str:
    """Where the log is."""
    return _elsewhere or os.path.join(settings.private_root(), "cafleet.log")


def keep_at(file: str) -> None:
    """Use another log for the rest of this process."""
    global _elsewhere
    _elsewhere = file


def open_for_appending() -> int:
    """A descriptor for the end of the log."""
    Folder(os.path.dirname(path())).make()
    with suppress(FileNotFoundError):
        if os.path.getsize(path()) > LARGEST_BYTES:
            os.replace(path(), path() + ".1")
    return os.open(path(), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


def note(text: str) -> None:
    """Add an entry. A process that cannot write the log, as in a sandbox, goes on without."""
    entry = f"{now()} {__version__} [{os.getpid()}] {inert(text)}\n"
    with suppress(OSError, CafleetError), open(open_for_appending(), "wb") as file:
        file.write(entry.encode(errors="replace"))


def explain(error: Exception) -> CafleetError:
    """Any error as one that a user can be told. An unexpected one leaves its traceback here."""
    if isinstance(error, CafleetError):
        return error
    if isinstance(error, OSError):
        return CafleetError(str(error))
    import traceback

    note("".join(traceback.format_exception(error)).rstrip())
    cause = f"{type(error).__name__}: {error}"
    return InternalError(f"internal error ({cause}); please report it with the log {path()}")
