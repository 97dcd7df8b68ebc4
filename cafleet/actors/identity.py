"""Which member is calling, for an agent that has lost its context."""

import os

from cafleet import actors
from cafleet.actors import plans
from cafleet.actors.launcher import MARK_VARIABLE
from cafleet.errors import CafleetError
from cafleet.store import fleets, members
from cafleet.store.connection import Database
from cafleet.store.records import Member


def caller(db: Database) -> Member:
    # A launched member's mark is enough, which matters where a sandbox denies the multiplexer.
    if mark := os.environ.get(MARK_VARIABLE):
        for fleet in fleets.listing(db):
            for member in members.roster(db, fleet["fleet_id"]):
                if plans.mark(db, member.member_id) == mark:
                    return member
    return actors.run(lambda: _by_pane(db))


async def _by_pane(db: Database) -> Member:
    from cafleet import panes
    from cafleet.actors import seats

    here = await panes.own_location()
    for member in members.in_pane(db, here.pane.id):
        seat = await seats.find(db, member)
        if seat and seat.pane == here.pane:
            return member
    raise CafleetError(f"pane {here.pane.id} is not the pane of any active member")
