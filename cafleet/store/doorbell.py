"""Waking other processes without polling: each listener owns a FIFO beside the database.

FIFOs work across Codex's sandbox, where sockets and process ids do not. A ring carries no data,
so a lost one only delays a listener until its periodic check. Members can write this folder, so
no link in it is ever followed.
"""

import errno
import os
import select
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from cafleet.system.locks import open_folder

ANY_CHANGE = "change"


def life(member_id: int) -> str:
    """The topic of a member's actor: the member was moved or deleted, or its link has news."""
    return f"life-{member_id}"


def delivery(member_id: int) -> str:
    """The topic of whoever passes on a member's mail: there may be some to pass on."""
    return f"actor-{member_id}"


def inbox(member_id: int) -> str:
    """The topic of commands that wait for a member's mail."""
    return f"inbox-{member_id}"


def verdict(member_id: int) -> str:
    """The topic of senders: a message to this member was typed, held or acknowledged."""
    return f"verdict-{member_id}"


def monitor(fleet_id: int) -> str:
    """The topic of a fleet's monitor loop."""
    return f"monitor-{fleet_id}"


class Bell:
    """One listener's FIFO."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        """The descriptor that becomes readable at a ring."""
        return self._descriptor

    def silence(self) -> None:
        """Forget the rings so far. Call it before looking at the database, so none is missed."""
        with suppress(BlockingIOError):
            os.read(self._descriptor, 1 << 16)

    def wait(self, seconds: float) -> None:
        """Block until a ring, or for so long."""
        select.select([self], [], [], max(0, seconds))
        self.silence()


@contextmanager
def listen(database: str, *topics: str) -> Iterator[Bell]:
    """Listen to these topics for the length of a block."""
    folder = open_folder(database + ".bells")
    token = os.urandom(6).hex()
    # A FIFO with no reader is swept away as stale, so it gets its real names only once open.
    os.mkfifo(token, 0o600, dir_fd=folder)
    descriptor = os.open(token, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
    names = [f"{topic}.{token}" for topic in topics]
    try:
        for name in names:
            os.link(token, name, src_dir_fd=folder, dst_dir_fd=folder)
        os.unlink(token, dir_fd=folder)
        yield Bell(descriptor)
    finally:
        for name in names:
            with suppress(OSError):
                os.unlink(name, dir_fd=folder)
        os.close(descriptor)
        os.close(folder)


def ring(database: str, topics: Collection[str]) -> None:
    """Wake every listener of these topics."""
    _press_all(database, topics, b"!")


def _press_all(database: str, topics: Collection[str], signal: bytes) -> set[str]:
    heard: set[str] = set()
    try:
        folder = open_folder(database + ".bells")
    except OSError:
        return heard
    try:
        for name in os.listdir(folder):
            topic = name.partition(".")[0]
            if topic in topics and _press(folder, name, signal):
                heard.add(topic)
    finally:
        os.close(folder)
    return heard


def _press(folder: int, name: str, signal: bytes) -> bool:
    try:
        descriptor = os.open(name, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
    except OSError as error:
        if error.errno == errno.ENXIO:
            with suppress(OSError):
                os.unlink(name, dir_fd=folder)
        return False
    try:
        if not stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            return False
        # A full FIFO is already ringing.
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(descriptor, signal)
        return True
    finally:
        os.close(descriptor)


def with_listeners(database: str, topics: Collection[str]) -> set[str]:
    """Those of these topics that somebody listens to. It tells who is alive, in a sandbox too."""
    return _press_all(database, topics, b"")
