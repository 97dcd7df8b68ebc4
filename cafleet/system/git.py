"""Running git so that nothing in a repository can make it run a program."""

import os

from cafleet.errors import CafleetError
from cafleet.system import commands

SAFELY = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "--no-optional-locks")


async def run(folder: str, *arguments: str, **variables: str) -> str:
    """What a git command prints. The caller's own GIT_ variables have no say in it."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    argv = ["git", "-C", folder, *SAFELY, *arguments]
    done = await commands.run(argv, environment=inherited | variables)
    if done.returncode:
        raise CafleetError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)
