"""The lines that cafleet types: for mail, for a ping, and for a monitor's wake."""

import re
from collections.abc import Collection
from typing import NamedTuple

from cafleet import agents
from cafleet.agents.base import Agent
from cafleet.errors import CafleetError
from cafleet.screen import Screen, columns
from cafleet.store import deliveries, messages
from cafleet.store.connection import Database
from cafleet.store.records import Member
from cafleet.text import one_line, plural

# Claude Code wraps a longer paste in tags that tell the model not to follow it.
MAX_CHARACTERS = 799
# More than this many waiting messages share one wake.
MAX_SEPARATE = 5
RESUME = "your work if something was still running. "
LOOKALIKES = {"\t": "⏎", "`": "ˋ", "$(": "$﹙", "|": "│"}


class Line(NamedTuple):
    """A line, and the messages that it tells of."""

    text: str
    message_ids: tuple[int, ...] = ()


def for_mail(
    db: Database, member_id: int, agent: Agent, screen: Screen, by_pointer: Collection[int]
) -> Line | None:
    """The next line to type. `by_pointer` messages may have gone in before, so never as bodies."""
    if not (waiting := deliveries.waiting(db, member_id)):
        return None
    message = messages.get(db, waiting[0])
    created_at = one_line(message.created_at)
    prefix = f"[cafleet msg {message.message_id} from {message.from_member_id} {created_at}]"
    body = message.text[: MAX_CHARACTERS + 1]
    # The prefix disarms a leading `/` or `!`, and the last space a final `\` or `@word`.
    inline = f"{prefix} {one_line(body.rstrip())} "
    together = len(waiting) > MAX_SEPARATE
    if not (
        together
        or message.message_id in by_pointer
        or len(body) > MAX_CHARACTERS
        or len(inline.encode("utf-16-le")) // 2 > MAX_CHARACTERS
        or columns(inline) > room(screen)
        or (agent.syntax and re.search(agent.syntax, body))
    ):
        return Line(inline, (message.message_id,))
    covered = [i for i in waiting if together or i == message.message_id or i in by_pointer]
    what = "it" if len(covered) == 1 else f"{len(covered)} messages"
    return Line(f"{prefix} Run cafleet message receive {member_id} to read {what}. ", (*covered,))


def room(screen: Screen) -> int:
    """How much a composer shows without scrolling, less what wrapping at words wastes."""
    return (screen.width - 8) * max(2, screen.height // 3) * 3 // 4


def ping(member_id: int) -> str:
    """The line that gets an agent going again."""
    return f"cafleet message poll {member_id} — then resume {RESUME}"


def wake(db: Database, director: Member, team: list[Member]) -> str:
    """The line that has a monitor member look at its fleet."""

    def entry(member: Member) -> str:
        agent = member.placement.coding_agent if member.placement else ""
        if agent not in agents.AGENTS:
            raise CafleetError(f"member {member.member_id} has invalid coding_agent '{agent}'")
        name = re.sub(r"[\t`|]|\$\(", lambda match: LOOKALIKES[match[0]], member.name)
        unacked = messages.unread_count(db, member.member_id)
        return f"{member.member_id} ({one_line(name)}; coding_agent={agent}; unacked={unacked})"

    check = f"health-check your {plural(len(team), 'member')}: {', '.join(map(entry, team))}"
    return (
        f"[cafleet] tick: fleet {director.fleet_id} —"
        f" {check if team else 'no members to health-check'}."
        f" Director: {entry(director)}. Follow your monitor role protocol. Resume {RESUME}"
    )
