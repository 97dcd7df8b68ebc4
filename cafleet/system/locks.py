"""Advisory locks between processes. The kernel frees one when its holder dies."""

import fcntl
import os
from contextlib import suppress

from cafleet.errors import CafleetError


def open_folder(path: str) -> int:
    """A descriptor for a folder, which is made if need be. A link in its place is refused."""
    with suppress(FileExistsError):
        os.mkdir(path, 0o700)
    return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


class Lock:
    """An exclusive lock on a file, which its holder may remove. `noun` names it in errors."""

    def __init__(self, path: str, noun: str = "") -> None:
        self.path, self._noun = path, noun
        self._folder, self._name = os.path.split(path)
        self._descriptor: int | None = None

    @property
    def is_ours(self) -> bool:
        """Whether this process holds it."""
        return self._descriptor is not None

    def take(self, *, create: bool = True) -> bool:
        """Take it if it is free. Without `create`, only if its file is there."""
        while self._descriptor is None:
            if not (create or os.path.exists(self.path)):
                return False
            try:
                descriptor = self._open(self._name, os.O_CREAT if create else 0)
            except FileNotFoundError:  # its last holder has just removed it, or its empty folder
                continue
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                return False
            if self._is_in_place(descriptor):
                self._descriptor = descriptor
            else:  # its last holder has removed the file, so this one excludes nobody
                os.close(descriptor)
        return True

    def create_held(self) -> None:
        """Make its file and take it in one step, so that it is never seen to be abandoned."""
        self._descriptor = self._open(hidden := f".{self._name}", os.O_CREAT)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        os.replace(os.path.join(self._folder, hidden), self.path)

    def is_held(self) -> bool:
        """Whether any process holds it. Asking makes no file."""
        return self._probe(fcntl.LOCK_NB) is None

    def is_abandoned(self) -> bool:
        """Whether its file is there with nobody holding it."""
        return self._probe(fcntl.LOCK_NB) is True

    def wait_until_free(self) -> None:
        """Block until its holder lets go, without taking it."""
        self._probe(0)

    def release(self) -> None:
        """Let go of it, if this process holds it."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def discard(self) -> None:
        """Let go of it and remove its file, if this process holds it."""
        if self._descriptor is not None:
            with suppress(OSError):
                folder = open_folder(self._folder)
                try:
                    os.unlink(self._name, dir_fd=folder)
                finally:
                    os.close(folder)
        self.release()

    def _probe(self, flags: int) -> bool | None:
        """Whether the file is there, or None while it is held."""
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return False
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | flags)
            return self._is_in_place(descriptor)
        except BlockingIOError:
            return None
        finally:
            os.close(descriptor)

    def _is_in_place(self, descriptor: int) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), os.lstat(self.path))
        except FileNotFoundError:
            return False

    def _open(self, name: str, flags: int) -> int:
        try:
            folder = open_folder(self._folder)
        except OSError as error:
            what = f"{self._noun}-lock" if self._noun else "lock"
            cause = f"cannot create {what} directory {self._folder}: {error.strerror}"
            raise CafleetError(cause) from error
        try:
            return os.open(name, flags | os.O_RDWR | os.O_NOFOLLOW, 0o600, dir_fd=folder)
        except FileNotFoundError:
            raise
        except OSError as error:
            what = f"{self._noun} lock".strip()
            raise CafleetError(f"cannot open {what} {self.path}: {error.strerror}") from error
        finally:
            os.close(folder)
