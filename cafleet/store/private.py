"""The private folder: whatever decides what is run or killed.

Members can write the database, so nothing read from it is ever executed or signalled. Each
database has a folder here, at its own path under the private root.
"""

import json
import os
from contextlib import suppress
from typing import Any

from cafleet import settings
from cafleet.store.locks import Lock


class Folder:
    def __init__(self, path: str) -> None:
        self.path = path

    def __truediv__(self, name: str) -> "Folder":
        return Folder(self.file(name))

    def file(self, name: str) -> str:
        return os.path.join(self.path, name)

    def make(self) -> None:
        if not os.path.isdir(self.path):
            Folder(os.path.dirname(self.path)).make()
            with suppress(FileExistsError):
                os.mkdir(self.path, 0o700)

    def names(self) -> list[str]:
        try:
            return os.listdir(self.path)
        except FileNotFoundError:
            return []

    def read(self, name: str) -> Any:
        try:
            with open(self.file(f"{name}.json"), encoding="utf-8") as file:
                return json.load(file)
        except FileNotFoundError:
            return None

    def write(self, name: str, value: Any, *, durable: bool = False) -> None:
        self.write_text(f"{name}.json", json.dumps(value), durable=durable)

    def write_text(self, name: str, text: str, mode: int = 0o600, *, durable: bool = False) -> str:
        """Replace a file in one step. A durable one also survives a power cut."""
        self.make()
        scratch = self.file(f".{name}.{os.urandom(4).hex()}")
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(text.encode(errors="surrogateescape"))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(scratch, self.file(name))
        return self.file(name)

    def forget(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.file(f"{name}.json"))

    def lock(self, name: str) -> Lock:
        self.make()
        return Lock(self.file(name))

    def remove(self) -> None:
        import shutil  # 3 ms that store-only verbs need not pay

        shutil.rmtree(self.path, ignore_errors=True)


def of_database(database: str) -> Folder:
    return Folder(os.path.join(settings.private_root(), "db", database.lstrip("/")))


def of_member(database: str, member_id: int) -> Folder:
    return of_database(database) / "members" / str(member_id)
