"""How a worker runs a command: as its own user, or confined by bubblewrap."""

import os
import re
import subprocess

from cafleet.capown.protocol import CapownError, home
from cafleet.system import sandbox
from cafleet.system.files import is_inside

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix")


class Shell:
    """How a worker runs commands: as its user, or confined to its workspace."""

    def __init__(self, workspace: str, confined: bool) -> None:
        self.mode = "bubblewrap" if confined else "host"
        self.environment = {k: v for k, v in os.environ.items() if not re.match("CAPOWN_", k)}
        self.sandbox = _sandbox(workspace) if confined else []
        if confined:
            self.environment = {
                k: v for k, v in os.environ.items() if re.fullmatch("PATH|LANG|LC_.*|TZ", k)
            }
            self.environment["HOME"] = "/tmp"
            trial = subprocess.run(self.argv(b"true", workspace), capture_output=True)
            if trial.returncode:
                raise CapownError(
                    "execution_failed",
                    f"bubblewrap does not work here: {trial.stderr.decode().strip()}",
                )

    def argv(self, command: bytes, cwd: str) -> list[str | bytes]:
        prefix = [*self.sandbox, "--chdir", cwd] if self.sandbox else []
        return [*prefix, "/bin/sh", "-c", "--", command]


def _sandbox(workspace: str) -> list[str]:
    """The system to read, the workspace to write, and no network, home or other process."""
    if not (binary := sandbox.program("bwrap")):
        raise CapownError("execution_failed", "--confined needs bubblewrap; install it first")
    argv = [binary, *sandbox.ISOLATION]
    for folder in SYSTEM:
        argv += ["--ro-bind-try", folder, folder]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", workspace, workspace]
    if any(is_inside(home(), folder) for folder in (workspace, *SYSTEM)):
        argv += ["--tmpfs", os.path.realpath(home())]
    return argv
