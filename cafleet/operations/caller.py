"""Who is calling, and what that caller may do.

A caller is a member, a Director, or the person: any process that is neither. A member may run its
role's verbs, as itself. A Director may run any verb, in its own fleets. The person may do anything.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from cafleet import settings
from cafleet.errors import AccessError, CafleetError
from cafleet.operations import guards
from cafleet.roles import UNASKED_VERBS, Role
from cafleet.store import members
from cafleet.store.connection import Database
from cafleet.store.private import callers
from cafleet.store.private.callers import Entry, Membership, Reach
from cafleet.system.identity import identify, lineage

UNRECORDED = (
    "cafleet has no record of the agent that runs this command. Its member was deleted, or"
    " 'cafleet setup' has to be run in another shell. If you are no agent, unset"
    f" {settings.LAUNCH_VARIABLE}"
)


class Caller:
    """Whoever runs an operation. With no role, it is the person."""

    def __init__(
        self,
        role: Role | None = None,
        memberships: Sequence[Membership] = (),
        reach: Reach | None = None,
    ) -> None:
        self.role = role
        self.memberships = sorted(memberships, key=lambda one: -one.member_id)  # newest first
        self.reach = reach  # None where it is not confined, or a sandbox sees to that
        self.member_ids = {one.member_id for one in memberships}
        self.fleet_ids = {i for one in memberships for i in (one.fleet_id, *one.started_fleets)}

    @classmethod
    def person(cls, db: Database) -> "Caller":
        """The person, on a database that is open already."""
        caller = cls()
        caller.db = db
        return caller

    @classmethod
    def of_this_process(cls) -> "Caller":
        """The caller, known by its ancestors or, where a sandbox hides those, by its token."""
        token = os.environ.get(settings.LAUNCH_VARIABLE)
        matches = [(entry, found) for entry in _entries(token) if (found := entry.file.read())]
        if not matches:
            return cls(Role.MEMBER, reach=Reach()) if token else cls()
        database = None
        with suppress(CafleetError):  # whatever opens the database reports that
            database = os.path.realpath(settings.database_path())
        # Any process can show a token, so of all that match, the least entitled counts.
        for entry, found in matches:
            if found.role is not Role.DIRECTOR:
                memberships = [found] if found.database == database else []
                is_outside = entry.token and entry.process.is_same(identify(entry.process.pid))
                return cls(found.role, memberships, found.reach if is_outside else None)
        memberships = [found for _, found in matches if found.database == database]
        return cls(Role.DIRECTOR, memberships) if memberships else cls()

    @cached_property
    def db(self) -> Database:
        """The database, once its guards have passed."""
        return guards.open_database(may_repair=not self.is_confined)

    @property
    def is_confined(self) -> bool:
        """Whether it is held to its role's verbs, and to acting as itself."""
        return self.role in (Role.MEMBER, Role.MONITOR)

    def member_in(self, fleet_id: int) -> int | None:
        """The member that it is in a fleet."""
        return next((one.member_id for one in self.memberships if one.fleet_id == fleet_id), None)

    def require(self, verb: str) -> None:
        """Fail unless it may run this verb. Every operation starts here."""
        if self.role and self.is_confined:
            if not self.memberships:
                raise AccessError(UNRECORDED)
            if verb not in UNASKED_VERBS[self.role]:
                raise AccessError(f"a {self.role} may not run 'cafleet {verb}'; ask the Director")

    def require_fleet(self, verb: str, fleet_id: int) -> None:
        """Fail unless it may run this verb on this fleet."""
        self.require(verb)
        if self.role and fleet_id not in self.fleet_ids:
            raise AccessError(f"fleet {fleet_id} is not yours; 'cafleet whoami' gives your ids")

    def check_teammate(self, member_id: int) -> None:
        """Fail if a member is of another fleet. A missing one is the store's to report."""
        member = members.find(self.db, member_id) if self.role else None
        if member and member.fleet_id not in self.fleet_ids:
            raise AccessError(
                f"member {member_id} is in another fleet; 'cafleet whoami' lists yours"
            )

    def check_acts_as(self, member_id: int) -> None:
        """Fail unless it may send and read as this member."""
        if not self.is_confined:
            self.check_teammate(member_id)
        elif member_id not in self.member_ids:
            own = self.memberships[0].member_id
            raise AccessError(f"you are member {own}, and can act only as yourself")


def _entries(token: str | None) -> list[Entry]:
    """The entries that this process matches: by descent first, and then by token."""
    if not os.environ.get("HOME") or not (entries := list(callers.entries())):
        return []
    ancestors = {process.pid: process for process in lineage(os.getpid())}
    by_descent = [e for e in entries if e.process.is_same(ancestors.get(e.process.pid))]
    return by_descent + [e for e in entries if token and e.token == token and e not in by_descent]
