"""Failures that a user is told about in one line, by whose fault they are."""


class CafleetError(Exception):
    """The request was understood and could not be carried out."""

    exit_code = 1


class UsageError(CafleetError):
    """The request itself is wrong."""

    exit_code = 2


class StorageError(CafleetError):
    """SQLite could not do its part."""


class BusyError(StorageError):
    """Another process kept the database locked; trying again may work."""


class MultiplexerError(CafleetError):
    """tmux or herdr could not be asked, or refused. It says nothing about any member."""
