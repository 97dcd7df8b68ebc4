"""Failures that a user is told about in one line, by whose fault they are."""


class CafleetError(Exception):
    """The request was understood and could not be carried out."""

    exit_code = 1


class UsageError(CafleetError):
    """The request itself is wrong."""

    exit_code = 2


class AccessError(CafleetError):
    """The caller may not do that."""


class StorageError(CafleetError):
    """SQLite could not do its part."""


class BusyError(StorageError):
    """Another process kept the database locked; trying again may work."""


class DamagedRecordError(CafleetError):
    """A file in the private folder cannot be read, and cannot be made again."""


class MultiplexerError(CafleetError):
    """tmux or herdr could not be asked, or refused. It says nothing about any member."""


class UnreachableError(CafleetError):
    """Another machine did not answer; trying again may work."""


class DeadlineError(CafleetError):
    """A machine's state took longer than its table allows."""

    def __init__(self) -> None:
        super().__init__("operation exceeded its deadline")


class InternalError(CafleetError):
    """A bug in cafleet. Its traceback is in the log."""
