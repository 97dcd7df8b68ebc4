"""Getting a member's waiting mail into its pane, and recording why when it will not go."""

import time
from collections.abc import Iterable

import trio

from cafleet.actors import launcher, seats
from cafleet.actors.typist import Outcome, Typist
from cafleet.store import deliveries, members, private
from cafleet.store.connection import Database
from cafleet.store.records import Member


async def deliver_next(db: Database, member_id: int) -> Outcome:
    member = members.find_active(db, member_id)
    waiting = deliveries.waiting(db, member_id)
    if not (member and member.pane_id):
        return Outcome("nothing")
    if not waiting:
        return await _deliver_note(db, member)
    outcome = await Typist(db, member).type()
    if outcome.kind not in ("sent", "nothing"):
        deliveries.record_hold(db, member_id, outcome.reason, outcome.kind != "held", waiting[-1])
    return outcome


async def _deliver_note(db: Database, member: Member) -> Outcome:
    """A line of cafleet's own that was left for the member's actor."""
    folder = private.of_member(db.real_path, member.member_id)
    if not (note := folder.read("note")):
        return Outcome("nothing")
    if (outcome := await Typist(db, member, note).type()).kind == "sent":
        folder.forget("note")
    return outcome


async def stand_in(db: Database, member_ids: Iterable[int], until: float) -> None:
    """Do the work of actors that are not running, and start them again for what comes later."""

    async def drain(member_id: int) -> None:
        outcome = await deliver_next(db, member_id)
        while outcome.kind == "sent" and time.monotonic() < until:
            outcome = await deliver_next(db, member_id)
        if outcome.kind not in ("lost", "failed") and seats.load(db, member_id):
            launcher.start_actor(db.real_path, member_id)

    async with trio.open_nursery() as nursery:
        for member_id in member_ids:
            nursery.start_soon(drain, member_id)
