"""The fixed lines that get an agent going again."""

import re

from cafleet import agents
from cafleet.actors import hosts
from cafleet.actors.typist import Outcome, Typist
from cafleet.errors import CafleetError
from cafleet.store import members, messages
from cafleet.store.connection import Database
from cafleet.store.records import Member
from cafleet.text import one_line, plural

RESUME = "your work if something was still running. "
LOOKALIKES = {"\t": "⏎", "`": "ˋ", "$(": "$﹙", "|": "│"}


async def ping(db: Database, member: Member) -> Outcome:
    if hosts.is_remote(db, member.member_id):
        try:
            return Outcome(*await hosts.ask_beside(db, member.member_id, do="ping"))
        except (CafleetError, OSError) as error:
            return Outcome("failed", str(error))
    line = f"cafleet message poll {member.member_id} — then resume {RESUME}"
    return await Typist(db, member, line).type()


async def ping_member(db: Database, member_id: int) -> Member:
    """One that has no pane yet is skipped."""
    member = members.active(db, member_id)
    if member.placement and not member.pane_id:
        return member
    outcome = await ping(db, members.placed(db, member_id, "ping"))
    if outcome.kind != "sent":
        raise CafleetError(
            "send failed: tmux send-keys did not deliver the poll-trigger keystroke to pane"
            f" {member.pane_id}.\ncause: {outcome.reason}"
        )
    return member


def wake_line(db: Database, fleet_id: int, director: Member, team: list[Member]) -> str:
    def entry(member: Member) -> str:
        agent = member.placement.coding_agent if member.placement else ""
        if agent not in agents.AGENTS:
            raise CafleetError(f"member {member.member_id} has invalid coding_agent '{agent}'")
        name = re.sub(r"[\t`|]|\$\(", lambda match: LOOKALIKES[match[0]], member.name)
        unacked = messages.unread_count(db, member.member_id)
        return f"{member.member_id} ({one_line(name)}; coding_agent={agent}; unacked={unacked})"

    check = f"health-check your {plural(len(team), 'member')}: {', '.join(map(entry, team))}"
    return (
        f"[cafleet] tick: fleet {fleet_id} — {check if team else 'no members to health-check'}."
        f" Director: {entry(director)}. Follow your monitor role protocol. Resume {RESUME}"
    )
