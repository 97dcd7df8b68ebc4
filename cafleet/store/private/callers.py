"""Which processes are which member.

Every command looks here. A file's name holds its process and its launch token, so finding the
caller takes one listing, however many members there are.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from cafleet import settings
from cafleet.roles import Role
from cafleet.store.private.record import RecordFile
from cafleet.system.files import Folder, is_inside
from cafleet.system.identity import ProcessIdentity


class Reach(NamedTuple):
    """The files that a member's `cafleet` may touch for it, when that runs outside the sandbox."""

    readable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    writable: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()

    def can_read(self, path: str) -> bool:
        """Whether a path lies in a readable folder and is not hidden."""
        is_readable = any(is_inside(path, folder) for folder in self.readable)
        return is_readable and not any(is_inside(path, one) for one in self.hidden)


class Membership(NamedTuple):
    """What a process that belongs to a member is entitled to."""

    database: str
    fleet_id: int
    member_id: int
    role: Role
    reach: Reach = Reach()
    pane_variables: dict[str, str] | None = None  # of a pane that cafleet did not open
    pane_process: ProcessIdentity | None = None  # while this lives, they name that pane
    started_fleets: tuple[int, ...] = ()  # which a Director has brought up besides its own


class Entry(NamedTuple):
    """A file's name. Descendants of the process, and whatever has the token, are the member."""

    member_key: str
    process: ProcessIdentity
    token: str  # empty unless cafleet launched it

    @property
    def file(self) -> RecordFile[Membership]:
        """The record behind the name."""
        name = f"{self.member_key}_{self.process.pid}_{self.process.started}_{self.token}"
        remedy = "restart that member, or delete it, from another shell"
        return RecordFile(_folder(), name, Membership, remedy=remedy)


NO_PROCESS = ProcessIdentity(pid=0, started=0)


def _folder() -> Folder:
    return Folder(settings.private_root()) / "callers"


def database_key(database: str) -> str:
    """A short name for a database's path."""
    return f"{zlib.crc32(os.fsencode(database)):08x}"


def member_key(database: str, member_id: int) -> str:
    """A short name for a member, among those of all databases."""
    return f"{database_key(database)}-{member_id}"


def entries() -> Iterator[Entry]:
    """Every entry, of every database."""
    for name in _folder().names():
        with suppress(ValueError):
            key, pid, started, token = name.removesuffix(".json").split("_")
            process = ProcessIdentity(pid=int(pid), started=float(started))
            yield Entry(member_key=key, process=process, token=token)


def of_member(database: str, member_id: int) -> list[Entry]:
    """A member's entry, if it has one."""
    key = member_key(database, member_id)
    return [entry for entry in entries() if entry.member_key == key]


def save(membership: Membership, process: ProcessIdentity | None, token: str | None) -> None:
    """Make this the member's one entry."""
    key = member_key(membership.database, membership.member_id)
    process = process or NO_PROCESS
    process = process._replace(started=float(process.started))
    new = Entry(member_key=key, process=process, token=token or "")
    new.file.write(membership)
    for entry in of_member(membership.database, membership.member_id):
        if entry != new:
            entry.file.forget()


def forget(database: str, member_id: int) -> None:
    """Remove a member's entry."""
    for entry in of_member(database, member_id):
        entry.file.forget()
