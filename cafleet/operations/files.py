"""Files for a member whose agent has no file tools that work without a sandbox."""

import os

from cafleet.agents.base import SETTINGS_FILES, SETTINGS_FOLDERS
from cafleet.errors import AccessError
from cafleet.operations import bodies
from cafleet.operations.caller import Caller
from cafleet.store.private.callers import Reach
from cafleet.system.files import is_inside


def _reach(caller: Caller, verb: str) -> Reach:
    caller.require(verb)
    if not (caller.is_confined and caller.reach):
        raise AccessError("'cafleet file' is only for members that have no sandbox")
    return caller.reach


def read(caller: Caller, path: str) -> str:
    """The text of a file, or the names in a folder, within a member's reach."""
    if _reach(caller, "file read").can_read(path) and os.path.isdir(path):
        return "".join(f"{name}\n" for name in sorted(os.listdir(path)))
    return bodies.read(caller, os.path.abspath(path), "file")


def write(caller: Caller, path: str, text: str) -> None:
    """Replace a file in a member's own folders."""
    reach, real = _reach(caller, "file write"), os.path.realpath(path)
    roots = [root for root in reach.writable if is_inside(real, root)]
    names = {name for root in roots for name in os.path.relpath(real, root).lower().split(os.sep)}
    is_guarded = any(is_inside(real, one) for one in (*reach.read_only, *reach.hidden))
    if not roots or is_guarded or names & {".git", *SETTINGS_FOLDERS, *SETTINGS_FILES}:
        raise AccessError(f"{path} is outside this member's boundary")
    os.makedirs(os.path.dirname(real), exist_ok=True)
    with open(real, "w", encoding="utf-8", errors="surrogateescape") as file:
        file.write(text)
