"""A worker's files. Nothing here leaves the workspace, through a link or otherwise."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from heapq import nsmallest
from typing import BinaryIO

from cafleet.capown.protocol import CapownError, Record, home
from cafleet.system.files import is_inside

EDIT_BYTES = 32 << 20
FOLDER = os.O_RDONLY | os.O_DIRECTORY


def _failed(why: str) -> CapownError:
    return CapownError("execution_failed", why)


class Workspace:
    """File operations that stay inside one folder."""

    def __init__(self, root: str) -> None:
        self.root = os.path.realpath(root)
        if not os.path.isdir(self.root):
            raise CapownError("schema_invalid", f"the workspace {root} is not a folder")

    def resolve(self, path: str) -> str:
        try:
            real = os.path.realpath(os.path.join(self.root, os.path.expanduser(path)))
        except ValueError as error:
            raise CapownError("schema_invalid", f"invalid path: {error}") from error
        if not is_inside(real, self.root):
            raise CapownError("workspace_violation", f"{path} is outside the workspace")
        if is_inside(real, home()):
            raise CapownError("workspace_violation", f"{path} is capown's own")
        return real

    @contextmanager
    def _entry(self, path: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        """A path's folder, opened without following a link that was swapped in, and its name."""
        *parents, name = os.path.relpath(self.resolve(path), self.root).split(os.sep)
        try:
            with ExitStack() as opened:
                opened.callback(os.close, folder := os.open(self.root, FOLDER))
                for parent in parents:
                    if make:
                        with suppress(FileExistsError):
                            os.mkdir(parent, dir_fd=folder)
                    folder = os.open(parent, FOLDER | os.O_NOFOLLOW, dir_fd=folder)
                    opened.callback(os.close, folder)
                yield folder, name
        except OSError as error:
            raise _failed(f"{path}: {error.strerror}") from error

    def open(self, path: str) -> BinaryIO:
        with self._entry(path) as (folder, name):
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise _failed(f"{path} is not a regular file")
        return open(descriptor, "rb")

    @contextmanager
    def replacing(self, path: str, task_id: str) -> Iterator[BinaryIO]:
        """A file that takes the path's place, with its mode, once it is whole."""
        if path.endswith("/"):
            raise _failed(f"{path} is not a regular file")
        with self._entry(path, make=True) as (folder, name):
            old = None
            with suppress(FileNotFoundError):
                old = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if old and not stat.S_ISREG(old.st_mode):
                raise _failed(f"{path} is not a regular file")
            flags, scratch = os.O_WRONLY | os.O_CREAT | os.O_EXCL, _scratch(task_id)
            try:
                with open(
                    os.open(scratch, flags, 0o600 if old else 0o666, dir_fd=folder), "wb"
                ) as file:
                    yield file
                    file.flush()
                    if old:
                        with suppress(PermissionError):
                            os.fchown(file.fileno(), old.st_uid, old.st_gid)
                        os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
                    os.fsync(file.fileno())
                os.replace(scratch, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                self.discard(path, task_id)

    def discard(self, path: str, task_id: str) -> None:
        """Remove what an unfinished write left."""
        with suppress(CapownError), self._entry(path) as (folder, _):
            os.unlink(_scratch(task_id), dir_fd=folder)

    def edit(
        self, path: str, old: bytes, new: bytes, expected: str, dry_run: bool, task_id: str
    ) -> Record:
        with self.open(path) as file:
            content = file.read(EDIT_BYTES + 1)
        if len(content) > EDIT_BYTES:
            raise _failed(f"{path} is larger than the {EDIT_BYTES >> 20} MiB that edit takes")
        digest = sha256(content).hexdigest()
        if expected and expected.lower() != digest:
            raise _failed(f"{path} has changed; its hash is now {digest}")
        if (at := content.find(old)) < 0:
            endings = old.replace(b"\r\n", b"\n") in content.replace(b"\r\n", b"\n")
            hint = "; it would match but for CRLF line endings" if endings else ""
            raise _failed(f"the old text has 0 occurrences in {path}{hint}")
        if content.find(old, at + 1) >= 0:
            raise _failed(f"the old text has {max(2, content.count(old))} occurrences in {path}")
        if not dry_run:
            with self.replacing(path, task_id) as file:
                file.writelines(
                    (memoryview(content)[:at], new, memoryview(content)[at + len(old) :])
                )
        return {"sha256": digest}

    def listing(self, path: str, limit: int) -> list[Record]:
        """Folders first. One entry more than the limit says that there are others."""
        with self._entry(path) as (parent, name), ExitStack() as opened:
            opened.callback(
                os.close, folder := os.open(name, FOLDER | os.O_NOFOLLOW, dir_fd=parent)
            )
            entries = nsmallest(
                limit + 1,
                opened.enter_context(os.scandir(folder)),
                key=lambda entry: (not entry.is_dir(follow_symlinks=False), entry.name.lower()),
            )
            return [
                *map(_describe, entries[:limit]),
                *([{"truncated": True}] if entries[limit:] else []),
            ]


def _scratch(task_id: str) -> str:
    return f".capown-{task_id}"


def _describe(entry: os.DirEntry[str]) -> Record:
    if entry.is_file(follow_symlinks=False):
        with suppress(FileNotFoundError):
            return {"name": entry.name, "type": "file", "size": entry.stat().st_size}
    kind = "link" if entry.is_symlink() else "dir" if entry.is_dir() else "other"
    return {"name": entry.name, "type": kind}
