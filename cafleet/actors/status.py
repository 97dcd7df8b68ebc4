"""What each member of a fleet is doing now."""

from typing import NamedTuple

from cafleet.actors import sight
from cafleet.store import deliveries, fleets, members, messages
from cafleet.store.connection import Database
from cafleet.text import one_line


class Status(NamedTuple):
    member_id: int
    name: str
    kind: str
    state: str
    detail: str
    unacked: int
    held: str | None


async def of_fleet(db: Database, fleet_id: int) -> list[Status]:
    fleets.live(db, fleet_id)
    roster = members.roster(db, fleet_id)
    sights = await sight.look_at_all(db, roster)
    statuses = []
    for member in roster:
        seen, hold = sights[member.member_id], deliveries.hold(db, member.member_id)
        unacked = messages.unread_count(db, member.member_id)
        statuses.append(
            Status(
                *(member.member_id, member.name, member.kind, seen.state, one_line(seen.detail)),
                *(unacked, hold.reason if hold else None),
            )
        )
    return statuses
