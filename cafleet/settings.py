"""Where things are, and what the environment says."""

import os
import sys

from cafleet.errors import CafleetError

URL_SCHEME = "sqlite:///"

# The launcher sets this to the launch token, and every process that a member starts inherits it.
LAUNCH_VARIABLE = "CAFLEET_LAUNCH"


def home() -> str:
    """The user's home folder."""
    if not (path := os.environ.get("HOME")):
        raise CafleetError("HOME is not set")
    return path


def database_path() -> str:
    """Where the database is, or is to be."""
    url = os.environ.get("CAFLEET_DATABASE_URL")
    if url is None:
        return os.path.join(home(), ".local/share/cafleet/cafleet_v8.db")
    if not url.startswith(URL_SCHEME):
        raise CafleetError(
            f"database URL must use the sqlite scheme (sqlite:///<path>); got '{url}'"
        )
    if url == URL_SCHEME:
        raise CafleetError("database URL has no file path")
    return os.path.abspath(url.removeprefix(URL_SCHEME))


def private_root() -> str:
    """The folder that no member can write."""
    return os.path.join(home(), ".local/state/cafleet")


def scratch_root() -> str:
    """Where members' temporary folders and their teams' package caches lie."""
    return os.path.realpath(os.path.join(home(), ".cache/cafleet"))


def worktrees_root() -> str:
    """Where checkouts lie: outside any project, where members with none could write them."""
    return os.path.realpath(os.path.join(home(), ".local/share/cafleet-worktrees"))


def capown_home() -> str:
    """capown's own folder."""
    return os.path.join(home(), ".capown")


def count(variable: str, default: int) -> int:
    """A variable that holds a non-negative integer."""
    value = os.environ.get(variable)
    if value is None:
        return default
    if not (value.isascii() and value.isdigit() and len(value) < 20 and int(value) < 2**63):
        raise CafleetError(f"{variable} must be a non-negative integer (got '{value}')")
    return int(value)


def bundled(name: str) -> str:
    """`schema.sql` or `presets`: inside the package in a wheel, beside it in a source tree."""
    package = os.path.dirname(__file__)
    places = (os.path.join(folder, name) for folder in (package, os.path.dirname(package)))
    return next(filter(os.path.exists, places))


def python_module(name: str) -> list[str]:
    """Argv for one of our modules. -P keeps a `cafleet/` in the working directory from running."""
    return [sys.executable, "-P", "-m", name]


def working_directory() -> str:
    """The folder that this command runs in."""
    try:
        return os.getcwd()
    except FileNotFoundError as error:
        raise CafleetError("the working directory no longer exists") from error
