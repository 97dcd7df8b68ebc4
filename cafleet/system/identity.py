"""Names for a process and for a pane that never come to mean another one.

Every command asks who its ancestors are, so on Linux this reads /proc and spares the import of
psutil.
"""

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

START_TOLERANCE_SECONDS = 1.5


class ProcessIdentity(NamedTuple):
    """One process. Its pid alone is handed out again."""

    pid: int
    started: float  # on Linux since boot, so that setting the clock does not change it

    def is_same(self, other: "ProcessIdentity | None") -> bool:
        """Whether both name one process."""
        if other is None or other.pid != self.pid:
            return False
        return abs(other.started - self.started) < START_TOLERANCE_SECONDS


class Pane(NamedTuple):
    """One pane. Its id alone is not enough: a restarted server hands out the same ids."""

    backend: str
    socket: str
    server: str
    id: str
    pid: int  # of the process that the pane started


def identify(pid: int) -> ProcessIdentity | None:
    """The process that has this pid now."""
    return next(lineage(pid), None)


def lineage(pid: int) -> Iterator[ProcessIdentity]:
    """A process and then its ancestors, as far as they can be seen."""
    while pid and (found := _start_and_parent(pid)):
        started, parent = found
        yield ProcessIdentity(pid=pid, started=round(started, 2))
        pid = parent


if sys.platform == "linux":

    def _start_and_parent(pid: int) -> tuple[float, int] | None:
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                # From the third field on. The second, its name, can hold anything.
                fields = file.read().rpartition(b")")[2].split()
        except OSError:
            return None
        if fields[0] == b"Z":  # it has ended, and nobody has asked how
            return None
        return int(fields[19]) / os.sysconf("SC_CLK_TCK"), int(fields[1])

else:

    def _start_and_parent(pid: int) -> tuple[float, int] | None:
        import psutil

        try:
            process = psutil.Process(pid)
            return process.create_time(), process.ppid()
        except psutil.Error:
            return None
