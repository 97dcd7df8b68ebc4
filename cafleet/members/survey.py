"""Finding what matters to a boundary in a folder: agents' settings, and files of secrets."""

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from cafleet.agents.base import SETTINGS_FILES, SETTINGS_FOLDERS
from cafleet.system import git
from cafleet.system.files import repository_root

SETTINGS = (*SETTINGS_FOLDERS, *SETTINGS_FILES)
SECRETS = re.compile(r"\.env(\.(?!(example|sample|template)$).*)?", re.I)
DEPENDENCIES = ("node_modules", "site-packages", "__pycache__", ".venv", ".git")
MAX_FOLDERS = 20_000
# An agent writes these in its folder of settings by itself, and runs none of them.
BYPRODUCTS = ("worktrees", "plans", ".gitignore", "scheduled_tasks.lock", ".cc-writes")


class Survey(NamedTuple):
    """Paths under one folder."""

    settings: list[str]
    secrets: list[str]  # less those that are committed, which git would show anyway
    git_folders: list[str]


def of(root: str) -> Survey:
    """Look through a folder, nearest parts first."""
    found = Survey(settings=[], secrets=[], git_folders=[])
    waiting = deque([root])
    for _ in range(MAX_FOLDERS):
        if not waiting:
            break
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                if entry.name in SETTINGS:
                    found.settings.append(entry.path)
                elif entry.name == ".git":
                    found.git_folders.append(entry.path)
                elif entry.is_dir(follow_symlinks=False):
                    waiting += [] if entry.name in DEPENDENCIES else [entry.path]
                elif SECRETS.fullmatch(entry.name) and entry.is_file() and entry.stat().st_size:
                    found.secrets.append(entry.path)
    if found.secrets and repository_root(root):
        listed = git.glance(root, "--literal-pathspecs", "ls-files", "-z", "--", *found.secrets)
        committed = {os.path.join(root, name) for name in git.entries(listed)}
        return found._replace(secrets=[path for path in found.secrets if path not in committed])
    return found


def digest(path: str) -> str | None:
    """A checksum of a file or folder of settings. None if it says nothing, as a placeholder."""
    total, is_blank = sha256(), True
    for file in _files(path):
        with suppress(OSError), open(file, "rb") as stream:
            if content := stream.read():
                total.update(repr((os.path.relpath(file, path), sha256(content).digest())).encode())
                is_blank = False
    return None if is_blank else total.hexdigest()


def _files(path: str, depth: int = 8) -> Iterator[str]:
    """Links are followed, as the agents follow them."""
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and depth:
        for name in sorted(set(os.listdir(path)) - {*BYPRODUCTS, "__pycache__"}):
            yield from _files(os.path.join(path, name), depth - 1)
