"""Where things are, and what the environment says."""

import os
import sys

from cafleet.errors import CafleetError

URL_SCHEME = "sqlite:///"

# Set by the launcher in a member's pane: its role, and the folders that it may read. No agent's
# allow rule matches `X=1 cafleet ...`, so a member cannot run cafleet unconfined without them.
ROLE_VARIABLE = "CAFLEET_ROLE"
REACH_VARIABLE = "CAFLEET_REACH"


def home() -> str:
    if not (path := os.environ.get("HOME")):
        raise CafleetError("HOME is not set")
    return path


def database_path() -> str:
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


def count(variable: str, default: int) -> int:
    value = os.environ.get(variable)
    if value is None:
        return default
    if not (value.isascii() and value.isdigit() and len(value) < 20 and int(value) < 2**63):
        raise CafleetError(f"{variable} must be a non-negative integer (got '{value}')")
    return int(value)


def member_reach() -> list[str] | None:
    """The folders that the calling member may read; None when the caller is no member."""
    value = os.environ.get(REACH_VARIABLE)
    return None if value is None else value.split("\n")


def bundled(name: str) -> str:
    """`schema.sql` or `presets`: inside the package in a wheel, beside it in a source tree."""
    package = os.path.dirname(__file__)
    places = (os.path.join(folder, name) for folder in (package, os.path.dirname(package)))
    return next(filter(os.path.exists, places))


def python_module(name: str) -> list[str]:
    """Argv for one of our modules. -P keeps a `cafleet/` in the working directory from running."""
    return [sys.executable, "-P", "-m", name]


def inside(path: str, folder: str) -> bool:
    folder = os.path.realpath(folder)
    return os.path.commonpath([os.path.realpath(path), folder]) == folder
