"""Carrying the user's trust in a project to its checkouts, in Claude Code's own record of it."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cafleet.agents.checks import lookup
from cafleet.system.files import Folder

ACCEPTED = "hasTrustDialogAccepted"
STALE_SECONDS = 10  # after which Claude Code too takes a lock for abandoned


def carry(path: str, project: str, checkout: str) -> None:
    """Trust a checkout if the project is trusted."""
    state = _read(path)
    if lookup(state, "projects", project, ACCEPTED) and not lookup(
        state, "projects", checkout, ACCEPTED
    ):
        with _editing(path) as projects:
            projects.setdefault(checkout, {})[ACCEPTED] = True


def withdraw(path: str, checkout: str) -> None:
    """Forget a checkout."""
    if lookup(_read(path), "projects", checkout):
        with _editing(path) as projects:
            projects.pop(checkout, None)


def _read(path: str) -> Any:
    with suppress(OSError, ValueError), open(path, "rb") as file:
        return json.load(file)
    return None


@contextmanager
def _editing(path: str) -> Iterator[dict[str, Any]]:
    """Running Claudes rewrite this file, under a lock that is a folder beside it."""
    lock, deadline = f"{path}.lock", time.monotonic() + STALE_SECONDS
    while time.monotonic() < deadline:
        with suppress(FileExistsError):
            os.mkdir(lock)
            break
        time.sleep(0.01)
    try:
        yield lookup(state := _read(path), "projects") or {}
        if state:
            folder, name = os.path.split(os.path.realpath(path))
            Folder(folder).replace(name, json.dumps(state, indent=2), durable=True)
    finally:
        Folder(lock).remove_if_empty()
