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

ANY_CHANGE = "change"


def actor(member_id: int) -> str:
    return f"actor-{member_id}"


def inbox(member_id: int) -> str:
    return f"inbox-{member_id}"


def verdict(member_id: int) -> str:
    return f"verdict-{member_id}"


def monitor(fleet_id: int) -> str:
    return f"monitor-{fleet_id}"


def open_folder(path: str) -> int:
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


class Bell:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def fileno(self) -> int:
        return self._descriptor

    def silence(self) -> None:
        """Call this before looking at the database, so that a later ring is kept."""
        with suppress(BlockingIOError):
            os.read(self._descriptor, 1 << 16)

    def wait(self, seconds: float) -> None:
        select.select([self], [], [], max(0, seconds))
        self.silence()


@contextmanager
def listen(database: str, *topics: str) -> Iterator[Bell]:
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


def ring(database: str, topics: Collection[str], *, silently: bool = False) -> set[str]:
    """Ring every listener of these topics, and return the topics that had one."""
    heard: set[str] = set()
    try:
        folder = open_folder(database + ".bells")
    except OSError:
        return heard
    try:
        for name in os.listdir(folder):
            topic = name.partition(".")[0]
            if topic in topics and _press(folder, name, b"" if silently else b"!"):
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


def without_actor(database: str, member_ids: Collection[int]) -> list[int]:
    alive = ring(database, {actor(member_id) for member_id in member_ids}, silently=True)
    return [member_id for member_id in member_ids if actor(member_id) not in alive]
