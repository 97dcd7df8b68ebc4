"""Reading the end of members' panes. Nothing of it is stored."""

import hashlib
import re
from typing import NamedTuple

from cafleet import panes
from cafleet.actors import sight
from cafleet.errors import CafleetError
from cafleet.screen import CSI
from cafleet.store import fleets, members
from cafleet.store.connection import Database
from cafleet.store.records import Member, now


class Entry(NamedTuple):
    member_id: int
    name: str
    kind: str
    coding_agent: str | None
    pane_id: str | None
    lines: int
    content: str | None = None
    captured_at: str | None = None
    content_sha256: str | None = None
    error: str | None = None


def tail(raw: str, lines: int, ansi: bool) -> str:
    rows = raw.split("\n")
    while rows and not re.sub(CSI, "", rows[-1]).strip():
        rows.pop()
    rows = rows[-lines:]
    return "\n".join(rows if ansi else (re.sub(CSI, "", r).rpartition("\r")[2] for r in rows))


async def _entries(db: Database, roster: list[Member], lines: int, ansi: bool) -> list[Entry]:
    sights, at = await sight.look_at_all(db, roster, history=lines), now()
    entries = []
    for member in roster:
        agent = member.placement.coding_agent if member.placement else None
        entry = Entry(member.member_id, member.name, member.kind, agent, member.pane_id, lines)
        if view := sights[member.member_id].view:
            content = tail(view.screen.ansi, lines, ansi)
            digest = hashlib.sha256(content.encode()).hexdigest()
            entry = entry._replace(content=content, captured_at=at, content_sha256=digest)
        elif member.pane_id:
            entry = entry._replace(error=f"capture failed: {sights[member.member_id].detail}")
        else:
            entry = entry._replace(error="pane not available (pending placement)")
        entries.append(entry)
    return entries


async def of_member(db: Database, member_id: int, lines: int, ansi: bool) -> Entry:
    member = members.placed(db, member_id, "capture")
    if lines <= 0:
        raise CafleetError(f"capture failed: capture_pane: lines must be positive, got {lines}")
    (entry,) = await _entries(db, [member], lines, ansi)
    if entry.error:
        raise CafleetError(entry.error)
    return entry


async def of_fleet(db: Database, fleet_id: int, lines: int, ansi: bool) -> list[Entry]:
    fleets.live(db, fleet_id)
    panes.from_environment()
    roster = [m for m in members.roster(db, fleet_id) if m.placement or m.kind == "director"]
    roster.sort(key=lambda member: member.kind != "director")
    return await _entries(db, roster, lines, ansi)
