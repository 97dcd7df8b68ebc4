"""Advisory locks between processes. The kernel frees one when its holder dies."""

import fcntl
import os

from cafleet.errors import CafleetError
from cafleet.store.doorbell import open_folder
from cafleet.store.records import Placement


class Lock:
    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor: int | None = None

    def take(self, *, wait: bool = False) -> bool:
        if self._descriptor is None:
            self._descriptor = self._open()
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            self.release()
            return False
        return True

    def is_abandoned(self) -> bool:
        """Whether the file is there with nobody holding it."""
        try:
            with open(self.path, "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return os.path.exists(self.path)
        except (BlockingIOError, FileNotFoundError):
            return False

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _open(self) -> int:
        path, name = os.path.split(self.path)
        try:
            folder = open_folder(path)
        except OSError as error:
            cause = f"cannot create pane input-lock directory {path}: {error.strerror}"
            raise CafleetError(cause) from error
        try:
            return os.open(name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=folder)
        except OSError as error:
            cause = f"cannot open pane input lock {self.path}: {error.strerror}"
            raise CafleetError(cause) from error
        finally:
            os.close(folder)


def pane_lock(database: str, placement: Placement) -> Lock:
    """The same file that every tool of this database format locks before it types."""
    import hashlib  # 3 ms that store-only verbs need not pay

    key = f"{placement.backend}\0{placement.mux_session}\0{placement.mux_pane_id}"
    return Lock(f"{database}.pane-locks/{hashlib.sha256(key.encode()).hexdigest()}.lock")
