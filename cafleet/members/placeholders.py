"""The empty files and folders by which a sandbox guards paths that do not exist.

They last while a command runs, and longer if it is killed. So git is told to ignore them, and
they are swept away whenever a member comes to rest.
"""

import os
import re
import stat
import time
from collections.abc import Collection
from contextlib import suppress

import psutil

from cafleet.agents.base import SETTINGS_FOLDERS
from cafleet.system import git
from cafleet.system.files import Folder, is_inside, is_placeholder, literal_pattern, upwards

# An agent makes a placeholder a moment before the sandbox that needs it, and fails if it has gone.
GRACE_SECONDS = 2
PASSING_SECONDS = 0.5


def ignore(root: str, names: Collection[str]) -> None:
    """Have git ignore these names in a folder, in place of those that it was last told."""
    # A `.git` on the way may itself be a placeholder.
    folders = (folder for folder in upwards(root) if not _is_blank(f"{folder}/.git", (), folder))
    if not (top := next(folders, None)):
        return
    path = os.path.join(top, ".git/info/exclude")
    if not os.path.isdir(os.path.join(top, ".git")):
        path = git.glance(top, "rev-parse", "--path-format=absolute", "--git-path", "info/exclude")
    opening, closing = f"# cafleet: placeholders in {root}\n", "# cafleet: end\n"
    prefix = literal_pattern(root.removeprefix(top))
    block = "".join(f"{prefix}/{name}\n" for name in sorted(names))
    before = ""
    with suppress(OSError), open(path, newline="", errors="surrogateescape") as file:
        before = file.read()
    after = re.sub(f"{re.escape(opening)}.*?{closing}", "", before, flags=re.S)
    if block:
        after += ("\n" if after and not after.endswith("\n") else "") + opening + block + closing
    if path and after != before:
        with suppress(OSError):  # a repository that cannot be written takes no commit either
            Folder(os.path.dirname(path)).write("exclude", after, 0o644)


def unused(root: str, names: Collection[str]) -> set[str]:
    """Those of these names under which the folder has nothing of its own."""
    return {name for name in names if _is_blank(os.path.join(root, name), names, root)}


def _is_blank(path: str, names: Collection[str], root: str) -> bool:
    try:
        if not stat.S_ISDIR((about := os.lstat(path)).st_mode):
            is_gits = os.path.relpath(path, root).startswith(".git/")  # where nobody saves files
            return is_placeholder(path) or (is_gits and not about.st_size)
        inner = [os.path.join(path, name) for name in os.listdir(path)]
    except OSError:
        return not os.path.lexists(path)
    return all(os.path.relpath(p, root) in names and _is_blank(p, names, root) for p in inner)


def stand(root: str, names: Collection[str]) -> None:
    """Make placeholders that stay. Sandboxes that share a folder remove each other's own.

    One that a running command has made is about to go, so it is waited for briefly. Ours are told
    from those by their date.
    """
    deadline = time.monotonic() + PASSING_SECONDS
    for name in names:
        path = os.path.join(root, name)
        while time.monotonic() < deadline and _is_passing(path):
            time.sleep(0.02)
        with suppress(OSError):
            if name in SETTINGS_FOLDERS:
                os.mkdir(path)
            else:
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
            os.utime(path, (0, 0))


def _is_passing(path: str) -> bool:
    with suppress(OSError):
        return time.time() - os.lstat(path).st_mtime < GRACE_SECONDS and _is_blank(path, (), path)
    return False


def sweep(root: str, names: Collection[str], *, grace: float = GRACE_SECONDS) -> None:
    """Remove the placeholders, unless a command is relying on them or is about to."""
    paths = (os.path.join(root, name) for name in unused(root, names))
    # A member can plant a link where a folder was.
    left = [path for path in paths if os.path.lexists(path) and os.path.realpath(path) == path]
    is_old = all(time.time() - os.lstat(path).st_ctime >= grace for path in left) if grace else True
    if left and is_old and not _has_sandboxed_command(root):
        for path in sorted(left, reverse=True):
            with suppress(OSError):
                (os.rmdir if os.path.isdir(path) else os.unlink)(path)


def _has_sandboxed_command(root: str) -> bool:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.name() == "bwrap" and (
                root in process.cmdline() or is_inside(process.cwd() or "/", root)
            ):
                return True
    return False
