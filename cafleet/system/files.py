"""Folders that only their owner can read, and files that are replaced in one step."""

import os
import re
import stat
from contextlib import suppress

from cafleet.system.locks import Lock


class Folder:
    """A folder that need not exist yet."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.file(name))

    def file(self, name: str) -> str:
        """The path of an entry."""
        return os.path.join(self.path, name)

    def make(self) -> None:
        """Create it and any missing parent, all for the owner alone."""
        if not os.path.isdir(self.path):
            Folder(os.path.dirname(self.path)).make()
            with suppress(FileExistsError):
                os.mkdir(self.path, 0o700)

    def names(self) -> list[str]:
        """Its entries, less hidden ones: files being written, and what a file manager leaves."""
        try:
            return sorted(name for name in os.listdir(self.path) if not name.startswith("."))
        except (FileNotFoundError, NotADirectoryError):
            return []

    def numbers(self) -> list[int]:
        """The numbers that entries are named after, whatever their extension."""
        stems = {name.partition(".")[0] for name in self.names()}
        return sorted(int(stem) for stem in stems if stem.isascii() and stem.isdigit())

    def write(self, name: str, text: str, mode: int = 0o600, *, durable: bool = False) -> str:
        """Replace a file in one step and return its path. A durable one survives a power cut."""
        self.make()
        return self.replace(name, text, mode, durable=durable)

    def replace(self, name: str, text: str, mode: int = 0o600, *, durable: bool = False) -> str:
        """As `write`, but fail if the folder has been removed."""
        scratch = self.file(f".{name}.{os.urandom(4).hex()}")
        try:
            with open(os.open(scratch, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
                file.write(text.encode(errors="surrogateescape"))
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(scratch, self.file(name))
        except OSError:
            with suppress(OSError):
                os.unlink(scratch)
            raise
        return self.file(name)

    def unlink(self, name: str) -> None:
        """Remove a file, if it is there."""
        with suppress(FileNotFoundError):
            os.unlink(self.file(name))

    def lock(self, name: str) -> Lock:
        """A lock whose file lies here."""
        self.make()
        return Lock(self.file(name))

    def remove_if_empty(self) -> None:
        """Remove it, unless it holds something."""
        with suppress(OSError):
            os.rmdir(self.path)

    def remove(self) -> None:
        """Remove it with all that it holds, even parts that a tool has made read-only."""
        import shutil  # 3 ms that store-only verbs need not pay

        shutil.rmtree(self.path, ignore_errors=True)
        for folder, inner, _ in os.walk(self.path) if not os.path.islink(self.path) else ():
            for path in (os.path.join(folder, name) for name in (".", *inner)):
                with suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(self.path, ignore_errors=True)


def upwards(folder: str) -> list[str]:
    """A folder and all that contain it, innermost first."""
    parent = os.path.dirname(folder)
    return [folder] if parent == folder else [folder, *upwards(parent)]


def repository_root(folder: str) -> str | None:
    """The top of the git checkout that a folder lies in."""
    return next((up for up in upwards(folder) if os.path.exists(os.path.join(up, ".git"))), None)


def up_to_repository_root(folder: str) -> list[str]:
    """A folder and those above it in the same checkout. Outside any, the folder alone."""
    folders = upwards(folder)
    return folders[: folders.index(repository_root(folder) or folder) + 1]


def is_inside(path: str, folder: str) -> bool:
    """Whether a path is a folder or lies under it, once links are followed."""
    folder = os.path.realpath(folder)
    return os.path.commonpath([os.path.realpath(path), folder]) == folder


def literal_pattern(path: str) -> str:
    """A path as a gitignore pattern that matches only itself."""
    return re.sub(r"[\\*?\[\]]", r"\\\g<0>", path)


def is_placeholder(path: str) -> bool:
    """Whether a file is the empty one by which a sandbox guards a name.

    One that somebody saved or checked out can be written by its owner and read by others.
    """
    with suppress(OSError):
        about = os.lstat(path)
        has_mode = stat.S_IMODE(about.st_mode) in (0o444, 0o400, 0o600, 0)
        return stat.S_ISREG(about.st_mode) and not about.st_size and has_mode
    return False
