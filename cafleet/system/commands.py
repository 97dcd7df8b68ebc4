"""Running a short command of cafleet's own, such as tmux or git."""

import subprocess
from collections.abc import Mapping, Sequence

import trio

from cafleet.system.concurrency import bare_errors


async def run(
    argv: Sequence[str], *, stdin: bytes = b"", environment: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run it to its end and return its output, whatever its exit code. Cancelling kills it."""
    with bare_errors():
        return await trio.run_process(
            argv,
            stdin=stdin,
            env=environment,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            start_new_session=True,  # a Ctrl-C that a machine defers must not reach it either
            deliver_cancel=_stop,
        )


async def _stop(process: trio.Process) -> None:
    process.terminate()  # git removes its lock files at this signal
    await trio.sleep(0.2)
    process.kill()
