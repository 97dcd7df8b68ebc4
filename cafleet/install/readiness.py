"""Whether a member of each agent would work: its version, and its own configuration."""

import os
import re
import shutil
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

import trio

from cafleet.install import codex_checks, opencode_checks
from cafleet.install.checks import Finding, Site

VERSION_SECONDS = 4.0


class Support(NamedTuple):
    tested: str  # the release series that the screen rules and the flags were tested with
    check: Callable[[Site], Iterable[Finding]] = lambda site: ()


SUPPORT = {
    "claude": Support("2.1.x"),  # its settings have a section of their own
    "codex": Support("0.177.x", codex_checks.check),
    "opencode": Support("1.19.x", opencode_checks.check),
}


class Readiness(NamedTuple):
    coding_agent: str
    binary: str | None
    version: str | None
    tested: str
    findings: list[Finding]


async def assess(site: Site) -> Readiness:
    name = site.agent.name
    tested, check = SUPPORT[name]
    if not (binary := shutil.which(name)):
        # With no member to start, nothing in its configuration can fail one.
        absent = Finding(None, "not found on PATH", f"install it to run {name} members", False)
        return Readiness(name, None, None, tested, [absent])
    binary = os.path.abspath(binary)
    findings = [] if site.state == "error" else list(check(site))
    version = await _version(binary)
    if version is None:
        findings.append(
            Finding(binary, "did not give its version", f"try: {name} --version", False)
        )
    elif not version.startswith(tested.removesuffix("x")):
        problem = f"version {version} is outside the tested range ({tested})"
        findings.append(Finding(None, problem, f"if members misbehave, install {tested}", False))
    return Readiness(name, binary, version, tested, findings)


async def _version(binary: str) -> str | None:
    with trio.move_on_after(VERSION_SECONDS), suppress(OSError):
        done = await trio.run_process(
            [binary, "--version"],
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            cwd="/",  # where no project's configuration is loaded
            start_new_session=True,
            deliver_cancel=_kill_group,
        )
        found = re.search(r"\b\d+\.\d+\.\d+[\w.+-]*", done.stdout.decode(errors="replace"))
        if found and not done.returncode:
            return found[0]
    return None


async def _kill_group(process: trio.Process) -> None:
    """An agent's command is often a script around the real program."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
