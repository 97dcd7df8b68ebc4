"""One typed, versioned record in a file of JSON."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from cafleet.errors import DamagedRecordError
from cafleet.system import codec
from cafleet.system.files import Folder

T = TypeVar("T")

VERSION = 2  # files of version 1 do not state theirs


def version_of(data: object) -> object:
    """The format version of a file's content."""
    return data.get("version", 1) if isinstance(data, dict) else 1


class RecordFile(Generic[T]):
    """Where a record lies, and what to do if it is damaged.

    A record with a `remedy` cannot be made again. It is synced to disk, and damage is an error that
    names the remedy. Damage to any other record is logged, and it then counts as missing.
    """

    def __init__(
        self,
        folder: Folder,
        name: str,
        kind: type[T],
        *,
        remedy: str | None = None,
        durable: bool = False,
        from_version_1: Callable[[Any], object] | None = None,
    ) -> None:
        self._folder, self._name, self._kind = folder, f"{name}.json", kind
        self._remedy, self._durable = remedy, durable or remedy is not None
        self._from_version_1 = from_version_1
        self.path = folder.file(self._name)

    def exists(self) -> bool:
        """Whether its file is there, damaged or not."""
        return os.path.exists(self.path)

    def read(self) -> T | None:
        """The record, or None if there is none."""
        try:
            with open(self.path, encoding="utf-8") as file:
                data = json.load(file)
            if version_of(data) == 1 and self._from_version_1:
                data = self._from_version_1(data)
            elif version_of(data) != VERSION:
                raise ValueError(f"its format is {version_of(data)}, not {VERSION}")
            return codec.decode(self._kind, data)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, TypeError, RecursionError, IsADirectoryError) as error:
            cause = "it is not JSON" if isinstance(error, json.JSONDecodeError) else error
            damage = f"the record {self.path} is damaged ({cause})"
            if self._remedy:
                raise DamagedRecordError(f"{damage}; {self._remedy}") from error
            from cafleet.system import log

            log.note(damage)
            return None

    def read_if_whole(self) -> T | None:
        """As `read`, but damage never raises. For listings, where it may be somebody else's."""
        with suppress(DamagedRecordError):
            return self.read()
        return None

    def write(self, record: T) -> None:
        """Replace the record in one step."""
        self._folder.make()
        self._replace(record)

    def write_if_possible(self, record: T) -> None:
        """Replace a record that is only an aid, unless its folder has gone or cannot be written."""
        with suppress(OSError):
            self._replace(record)

    def forget(self) -> None:
        """Remove the record."""
        self._folder.unlink(self._name)

    def _replace(self, record: T) -> None:
        text = json.dumps({"version": VERSION, **codec.encode(record)})
        self._folder.replace(self._name, text, durable=self._durable)
