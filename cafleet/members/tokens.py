"""Launch tokens. Every process that a member starts inherits its token, and is found by it.

A token names its database, its fleet and its member. So agents can be found and ended even when
their private records are lost.
"""

import os
import re
from typing import NamedTuple

import psutil

from cafleet.settings import LAUNCH_VARIABLE
from cafleet.store.private.callers import database_key
from cafleet.system import processes


class Owner(NamedTuple):
    """Whose launch a token is."""

    fleet_id: int
    member_id: int


def new(database: str, fleet_id: int, member_id: int) -> str:
    """A token for one launch."""
    return f"{database_key(database)}-{fleet_id}-{member_id}-{os.urandom(6).hex()}"


def owner(database: str, token: str) -> Owner | None:
    """Whom a token names, if it is one of this database's."""
    match = re.fullmatch(
        rf"{database_key(database)}-([0-9]{{1,18}})-([0-9]{{1,18}})-[0-9a-f]+", token
    )
    return Owner(fleet_id=int(match[1]), member_id=int(match[2])) if match else None


def carriers(token: str) -> list[psutil.Process]:
    """The processes of one launch."""
    return processes.by_variable(LAUNCH_VARIABLE).get(token, [])


def carriers_by_owner(database: str) -> dict[Owner, list[psutil.Process]]:
    """The processes of every launch of this database's members."""
    found: dict[Owner, list[psutil.Process]] = {}
    for token, running in processes.by_variable(LAUNCH_VARIABLE).items():
        if whose := owner(database, token):
            found.setdefault(whose, []).extend(running)
    return found


def carriers_of_member(database: str, member_id: int) -> list[psutil.Process]:
    """The processes of every launch of one member."""
    found = carriers_by_owner(database).items()
    return [one for whose, running in found if whose.member_id == member_id for one in running]
