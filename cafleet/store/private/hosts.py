"""The other machines that the user lets members run on."""

from typing import NamedTuple

from cafleet import settings
from cafleet.errors import CafleetError
from cafleet.store.private.record import RecordFile
from cafleet.system.files import Folder


class Hosts(NamedTuple):
    """Approved ssh destinations."""

    approved: tuple[str, ...]


def _file() -> RecordFile[Hosts]:
    return RecordFile(
        Folder(settings.private_root()),
        "hosts",
        Hosts,
        remedy="remove it, and approve each machine again",
        from_version_1=lambda names: {"approved": names},
    )


def approved() -> tuple[str, ...]:
    """The approved machines, by name."""
    hosts = _file().read()
    return hosts.approved if hosts else ()


def set_approval(host: str, approve: bool) -> None:
    """Give or withdraw a machine's approval."""
    others = set(approved()) - {host}
    _file().write(Hosts(approved=tuple(sorted(others | {host} if approve else others))))


def check_approved(host: str) -> None:
    """Fail, with the command that helps, unless a machine is approved."""
    if host not in approved():
        raise CafleetError(f"{host} is not approved; its user can run: cafleet host approve {host}")
