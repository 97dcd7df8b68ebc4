"""What the checks of each agent's configuration have in common."""

import os
from collections.abc import Callable, Iterator
from enum import StrEnum, auto
from typing import Any, NamedTuple

from cafleet import settings
from cafleet.agents import base
from cafleet.system.files import up_to_repository_root

PROBE_COMMANDS = (
    "cafleet message send --from-member-id 1 --to-member-id 2 x",
    "cafleet message poll 1",
    "cafleet message wait 1 --timeout 300 --json",
    "cafleet message listen 1 --timeout 300",
    "cafleet message ack 1",
    "cafleet message show 1",
)
# The list above is fixed by the report's format; the other agents are asked about every verb.
MEMBER_COMMANDS = (*PROBE_COMMANDS, "cafleet message receive 1", "cafleet whoami")


class InstallState(StrEnum):
    """How an agent's installed skills and preset stand to this cafleet."""

    OK = auto()
    STALE = auto()
    NOT_INSTALLED = auto()
    ERROR = auto()


class Finding(NamedTuple):
    """Something in an agent's set-up that would fail a member, or that is worth a note."""

    file: str | None
    problem: str
    remedy: str
    broken: bool = True  # otherwise it is only a note


class Situation(NamedTuple):
    """One agent as it would be started from here."""

    agent: base.Agent
    install: InstallState
    cwd: str | None
    database: str | None

    @property
    def reinstall(self) -> str:
        """The remedy for a preset that is missing or changed."""
        return f"run: cafleet setup --coding-agent {self.agent.name}"

    def project_folders(self) -> list[str]:
        """From the working directory up to its repository's root."""
        return up_to_repository_root(self.cwd) if self.cwd else []


def check_preset(site: Situation, fault: Callable[[str], str | None]) -> Iterator[Finding]:
    """Compare a preset with the bundled one. `fault` says how an edited text fails a member."""
    path = site.agent.preset_path()
    if not path or site.install is InstallState.STALE:  # already reported, with the same remedy
        return
    try:
        text = read_text(path)
        if text is None:
            yield Finding(
                path, "is missing", site.reinstall, broken=site.install is InstallState.OK
            )
        elif text != bundled_preset(site.agent):
            why = fault(text)
            problem = f"was edited and {why}" if why else "was edited"
            yield Finding(path, problem, site.reinstall, broken=bool(why))
    except UNREADABLE as error:
        yield unreadable(path, error)._replace(remedy=site.reinstall)


def bundled_preset(agent: base.Agent) -> str | None:
    """The preset that `setup` installs for an agent."""
    return agent.preset and read_text(os.path.join(settings.bundled("presets"), agent.preset[0]))


# Python's own parser reports too deep a nesting as MemoryError.
UNREADABLE = (OSError, ValueError, SyntaxError, RecursionError, MemoryError)


def unreadable(path: str, error: BaseException) -> Finding:
    """The finding for a file that cannot be read or parsed."""
    cause = getattr(error, "strerror", None) or error
    return Finding(path, f"cannot be read: {cause}", "correct or remove the file")


def read_text(path: str) -> str | None:
    """A file without its BOM and with plain line ends, or None if there is none."""
    try:
        # Not blocking, or a FIFO under this name would hang the report.
        with open(
            path, encoding="utf-8-sig", opener=lambda name, how: os.open(name, how | os.O_NONBLOCK)
        ) as file:
            if not os.path.isfile(path):
                raise OSError("not a regular file")
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return None


def lookup(document: Any, *keys: str) -> Any:
    """A nested value, or None, whatever shape the user gave the document."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document
