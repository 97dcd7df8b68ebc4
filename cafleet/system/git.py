"""Running git so that nothing in a repository can make it run a program."""

import os
import subprocess
from collections.abc import Sequence

from cafleet.errors import CafleetError
from cafleet.system import commands

SAFELY = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "--no-optional-locks")
BLOCKING_SECONDS = 60
SUBMODULE_MODE = "160000 "


def environment(**variables: str) -> dict[str, str]:
    """The caller's own GIT_ variables have no say, except in where its settings are."""
    kept = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
    inherited = {k: v for k, v in os.environ.items() if k in kept or not k.startswith("GIT_")}
    return inherited | variables


async def run(
    folder: str, *arguments: str, stdin: str = "", wrapper: Sequence[str] = (), **variables: str
) -> str:
    """What a git command prints. `wrapper` is a command that runs it, such as a sandbox."""
    argv = _argv(folder, arguments, wrapper)
    done = await commands.run(argv, stdin=os.fsencode(stdin), environment=environment(**variables))
    return _output(arguments, done)


def _argv(folder: str, arguments: Sequence[str], wrapper: Sequence[str]) -> list[str]:
    return [*wrapper, "git", "-C", folder, *SAFELY, *arguments]


def _output(arguments: Sequence[str], done: subprocess.CompletedProcess[bytes]) -> str:
    if done.returncode:
        raise CafleetError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


async def ask(folder: str, *arguments: str) -> str:
    """The answer to a question that git fails on when it has none. That gives an empty text."""
    try:
        return (await run(folder, *arguments)).strip()
    except CafleetError:
        return ""


def run_now(folder: str, *arguments: str, wrapper: Sequence[str] = (), **variables: str) -> str:
    """As `run`, but with no event loop, which cannot start inside Codex's sandbox."""
    try:
        done = subprocess.run(
            _argv(folder, arguments, wrapper),
            env=environment(**variables),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=BLOCKING_SECONDS,
        )
    except subprocess.TimeoutExpired as error:
        raise CafleetError(f"git {arguments[0]} took too long") from error
    return _output(arguments, done)


def glance(folder: str, *arguments: str) -> str:
    """As `ask`, for a look at the index or the layout by code that does not wait."""
    try:
        return run_now(folder, *arguments).removesuffix("\n")
    except (CafleetError, OSError):
        return ""


def entries(output: str) -> list[str]:
    """The items of a listing that was asked for with -z."""
    return output.split("\0")[:-1]


def quoted(path: str) -> str:
    """A path as git reads it from a line, whatever bytes it has."""
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'
