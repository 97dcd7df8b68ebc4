"""The records of folders that members can write, and of what the person has approved."""

import os
from hashlib import sha256
from typing import NamedTuple

from cafleet import settings
from cafleet.store.private.record import RecordFile
from cafleet.system.files import Folder


class Exposure(NamedTuple):
    """A folder that members could write, and the agents' settings that it is known to hold."""

    root: str
    approved: dict[str, str]  # a checksum for each path, from the root
    holders: tuple[str, ...]  # the keys of the members that can write it now
    placeholders: tuple[str, ...] = ()  # the names that their sandboxes may leave in it
    is_checkout: bool = False
    stands: bool = False  # its placeholders stay for as long as it has a holder


class ApprovedOpenings(NamedTuple):
    """The user's own agent settings that reach past a boundary, as they were shown."""

    lines: tuple[str, ...]


def folder() -> Folder:
    """Where these records lie. Members of any database can share a project."""
    return Folder(settings.private_root()) / "exposed"


def file_of(root: str) -> RecordFile[Exposure]:
    """The record of one folder."""
    return _file(sha256(os.fsencode(root)).hexdigest()[:24])


def _file(name: str) -> RecordFile[Exposure]:
    remedy = "look over the agents' settings in your projects, and remove the file"
    return RecordFile(folder(), name, Exposure, remedy=remedy)


def files() -> list[RecordFile[Exposure]]:
    """The record of every such folder."""
    names = (name.removesuffix(".json") for name in folder().names() if name.endswith(".json"))
    return list(map(_file, names))


def openings_file() -> RecordFile[ApprovedOpenings]:
    """The approval is the user's, whatever the project."""
    return RecordFile(Folder(settings.private_root()), "openings", ApprovedOpenings, durable=True)
