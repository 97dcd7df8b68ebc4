"""Members by name. Wherever an id is taken, so is a name in any letter case, and `director`."""

from collections.abc import Collection
from contextlib import suppress

from cafleet.errors import CafleetError, UsageError
from cafleet.operations.caller import Caller
from cafleet.roles import Role
from cafleet.store import fleets, members
from cafleet.store.records import Member
from cafleet.text import one_line

MemberRef = int | str  # an id, or a name


def resolve(
    caller: Caller, ref: MemberRef, fleet_id: int | None = None, *, deleted: bool = False
) -> int:
    """The id that a reference means. With `deleted`, a former member's name will do as well.

    A name is looked for in the given fleet, or else the caller's, or else the current folder's. In
    a folder that has no fleet, it is looked for in all of them.
    """
    if isinstance(ref, int):
        return ref
    fleet_ids = [fleet_id] if fleet_id is not None else caller.fleet_ids or nearby_fleets(caller)
    everyone = members.of_fleets(caller.db, fleet_ids)
    found = _named(ref, [member for member in everyone if member.is_active])
    if not (found := found or (_named(ref, everyone) if deleted else [])):
        raise CafleetError(f"Member {one_line(ref)} not found")
    if len(found) > 1:
        choices = ", ".join(f"{member.member_id} (fleet {member.fleet_id})" for member in found)
        raise UsageError(
            f"'{one_line(ref)}' names several members; give one of their ids: {choices}"
        )
    return found[0].member_id


def resolve_pair(caller: Caller, first: MemberRef, second: MemberRef) -> tuple[int, int]:
    """The ids of two members of one fleet. The more telling reference picks the fleet."""
    if isinstance(first, str) and (isinstance(second, int) or _is_director(first)):
        second_id, first_id = _resolve_beside(caller, second, first)
        return first_id, second_id
    return _resolve_beside(caller, first, second)


def teammate(caller: Caller, verb: str, ref: MemberRef, *, deleted: bool = False) -> int:
    """The id of a member that the caller may run this verb on."""
    caller.require(verb)
    caller.check_teammate(member_id := resolve(caller, ref, deleted=deleted))
    return member_id


def reader(caller: Caller, verb: str, ref: MemberRef) -> int:
    """The id of a member that the caller may run this verb as."""
    caller.require(verb)
    caller.check_acts_as(member_id := resolve(caller, ref))
    return member_id


def _resolve_beside(caller: Caller, known: MemberRef, other: MemberRef) -> tuple[int, int]:
    known_id = resolve(caller, known)
    if isinstance(other, int):
        return known_id, other
    caller.check_teammate(known_id)
    member = members.find(caller.db, known_id)
    return known_id, resolve(caller, other, member.fleet_id if member else None)


def _is_director(name: str) -> bool:
    return name.casefold() == Role.DIRECTOR


def _named(name: str, candidates: list[Member]) -> list[Member]:
    if _is_director(name):
        return [member for member in candidates if member.kind is Role.DIRECTOR]
    return [member for member in candidates if member.name.casefold() == name.casefold()]


def nearby_fleets(caller: Caller) -> Collection[int]:
    """The fleets of the current folder, or all of them where it has none."""
    from cafleet.members import projects

    live = {fleet.fleet_id for fleet in fleets.listing(caller.db)}
    with suppress(CafleetError):  # the working directory may be gone
        for level in projects.fleets_here(caller.db.real_path):
            if here := live.intersection(level):
                return here
    return live
