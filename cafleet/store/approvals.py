"""The other machines that the user lets members run on."""

import re

from cafleet import settings
from cafleet.errors import CafleetError, UsageError
from cafleet.store import private


def destination(text: str) -> str:
    if not re.fullmatch(r"[^\s-]\S{0,254}", text) or not text.isprintable():
        raise UsageError(f"'{text}' is not an ssh destination")
    return text


def approved() -> list[str]:
    return list(private.Folder(settings.private_root()).read("hosts") or ())


def set_approval(host: str, approve: bool) -> None:
    others = {*approved()} - {host}
    hosts = sorted(others | {destination(host)} if approve else others)
    private.Folder(settings.private_root()).write("hosts", hosts, durable=True)


def check_approved(host: str) -> None:
    if host not in approved():
        raise CafleetError(f"{host} is not approved; its user can run: cafleet host approve {host}")
