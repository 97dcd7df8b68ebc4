"""Whether a member of each agent would work: its version, and its own configuration."""

import os
import re
import shutil
import signal
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

import trio

from cafleet.agents.checks import Finding, InstallState, Situation

VERSION_SECONDS = 4.0


class Readiness(NamedTuple):
    """What was found of one agent."""

    coding_agent: str
    binary: str | None
    version: str | None
    tested: str
    findings: list[Finding]


async def assess(site: Situation) -> Readiness:
    """Ask an agent for its version, and run the `check` in its package's `checks` module."""
    name, tested = site.agent.name, site.agent.tested
    check = import_module(f"cafleet.agents.{name}.checks").check
    if not (binary := shutil.which(name)):
        # With no member to start, nothing in its configuration can fail one.
        absent = Finding(None, "not found on PATH", f"install it to run {name} members", False)
        return Readiness(
            coding_agent=name, binary=None, version=None, tested=tested, findings=[absent]
        )
    binary = os.path.abspath(binary)
    findings = [] if site.install is InstallState.ERROR else list(check(site))
    if fault := site.agent.sandbox_fault():
        problem = f"members can only edit files and send messages, because {fault.cause}"
        findings.append(Finding(None, problem, fault.remedy, broken=False))
    version = await _version(binary)
    if version is None:
        findings.append(
            Finding(binary, "did not give its version", f"try: {name} --version", False)
        )
    elif not version.startswith(tested.removesuffix("x")):
        problem = f"version {version} is outside the tested range ({tested})"
        findings.append(Finding(None, problem, f"if members misbehave, install {tested}", False))
    return Readiness(
        coding_agent=name, binary=binary, version=version, tested=tested, findings=findings
    )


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
    """Kill a command with its children: an agent's is often a script around the real program."""
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
