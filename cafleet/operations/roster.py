"""Reading who there is: fleets, members, their events, and the caller itself."""

import os
from typing import NamedTuple

from cafleet.errors import CafleetError
from cafleet.operations import names
from cafleet.operations.caller import Caller
from cafleet.operations.names import MemberRef
from cafleet.store import events, fleets, members, messages
from cafleet.store.connection import Database
from cafleet.store.events import Event
from cafleet.store.fleets import ListedFleet
from cafleet.store.members import Traffic
from cafleet.store.private import callers
from cafleet.store.records import Fleet, Member
from cafleet.system import event_loop
from cafleet.system.identity import identify


class Self(NamedTuple):
    """What an agent that has lost its context needs to go on."""

    member: Member
    director_id: int | None
    unread: int
    team: list[Member]


def list_fleets(caller: Caller) -> list[ListedFleet]:
    """The fleets that are not deleted, newest first."""
    caller.require("fleet list")
    return fleets.listing(caller.db)


def show_fleet(caller: Caller, fleet_id: int) -> Fleet:
    """A fleet, deleted or not."""
    caller.require_fleet("fleet show", fleet_id)
    return fleets.get(caller.db, fleet_id)


def list_members(caller: Caller, fleet_id: int) -> list[tuple[Member, Traffic]]:
    """A fleet's active members."""
    caller.require_fleet("member list", fleet_id)
    with caller.db.transaction("DEFERRED"):
        roster = members.roster(caller.db, fleet_id)
        return [(member, members.traffic(caller.db, member.member_id)) for member in roster]


def list_correspondents(caller: Caller, fleet_id: int) -> list[Member]:
    """A fleet's active members, and the deleted ones that have mail."""
    caller.require_fleet("member list", fleet_id)
    return members.ever_in(caller.db, fleet_id)


def find_in_fleet(caller: Caller, fleet_id: int, ref: MemberRef) -> Member | None:
    """A member of a fleet, deleted or not."""
    caller.require_fleet("member show", fleet_id)
    member = members.find(caller.db, names.resolve(caller, ref, fleet_id, deleted=True))
    return member if member and member.fleet_id == fleet_id else None


def show_member(caller: Caller, ref: MemberRef) -> Member:
    """An active member."""
    return members.active(caller.db, names.teammate(caller, "member show", ref))


def list_events(caller: Caller, ref: MemberRef) -> list[Event]:
    """A member's recent transitions, oldest first, even after it was deleted."""
    member_id = names.teammate(caller, "member events", ref, deleted=True)
    if not members.find(caller.db, member_id):
        raise CafleetError(f"Member {member_id} not found")
    return events.recent(caller.db, member_id)


def whoami(caller: Caller) -> Self:
    """The calling member. For the person, the member whose pane this is."""
    caller.require("whoami")
    db = caller.db
    member_ids = [one.member_id for one in caller.memberships] or _founders_of_this_pane(db)
    me = next(filter(None, (members.find_active(db, i) for i in member_ids)), None)
    if not me and caller.role:
        raise CafleetError(f"Member {member_ids[0]} not found")
    me = me or _ask_the_multiplexer(db)
    return Self(
        member=me,
        director_id=fleets.get(db, me.fleet_id).director_member_id,
        unread=messages.unread_count(db, me.member_id),
        team=members.roster(db, me.fleet_id),
    )


def _founders_of_this_pane(db: Database) -> list[int]:
    """The Directors that `fleet create` bound to the pane of this environment, newest first."""
    unlaunched = (entry.file.read_if_whole() for entry in callers.entries() if not entry.token)
    found = [
        one.member_id
        for one in unlaunched
        if one and one.database == db.real_path and one.pane_variables and one.pane_process
        if all(os.environ.get(name, "") == value for name, value in one.pane_variables.items())
        if one.pane_process.is_same(identify(one.pane_process.pid))
    ]
    return sorted(found, reverse=True)


def _ask_the_multiplexer(db: Database) -> Member:
    from cafleet import panes
    from cafleet.members import bindings

    async def by_pane() -> Member:
        here = await panes.own_location()
        for member in members.in_pane(db, here.pane.id):
            binding = await bindings.find(db, member)
            if binding and binding.pane == here.pane:
                return member
        raise CafleetError(f"pane {here.pane.id} is not the pane of any active member")

    return event_loop.run(by_pane)
