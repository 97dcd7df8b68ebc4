"""The records of a capown worker, which lie in its own folder."""

from typing import NamedTuple

from cafleet.store.private.record import RecordFile
from cafleet.system.files import Folder
from cafleet.system.identity import ProcessIdentity

OUTPUT_BYTES = 1 << 30


class Enrolment(NamedTuple):
    """Who a worker is, whom it works for, and the options that it remembers."""

    worker_name: str
    worker_id: str = ""
    token: str = ""
    masters: tuple[str, ...] = ()
    pins: tuple[str, ...] = ()
    workspace: str = ""
    confined: bool = False
    output_bytes: int = OUTPUT_BYTES


def enrolment_file(worker: Folder) -> RecordFile[Enrolment]:
    """A worker's enrolment."""
    remedy = "remove it, and join again with a new invitation"
    return RecordFile(worker, "enrolment", Enrolment, remedy=remedy, from_version_1=dict)


def leader_file(spool: Folder, serial: int) -> RecordFile[ProcessIdentity]:
    """The process that a task started, by which a later worker can end what is left of it."""
    return RecordFile(
        spool,
        str(serial),
        ProcessIdentity,
        from_version_1=lambda fields: dict(zip(ProcessIdentity._fields, fields, strict=True)),
    )
