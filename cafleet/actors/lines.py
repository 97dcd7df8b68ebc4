"""The line that tells an agent of its mail."""

import re
from collections.abc import Collection
from typing import NamedTuple

from cafleet.agents.base import Agent
from cafleet.screen import Screen, columns
from cafleet.store import deliveries, messages
from cafleet.store.connection import Database
from cafleet.text import one_line

# Claude Code wraps a longer paste in tags that tell the model not to follow it.
MAX_CHARACTERS = 799
# More than this many waiting messages share one wake.
MAX_SEPARATE = 5


class Line(NamedTuple):
    text: str
    message_ids: tuple[int, ...] = ()


def for_mail(
    db: Database, member_id: int, agent: Agent, screen: Screen, unclear: Collection[int]
) -> Line | None:
    """The next line to type. `unclear` messages may have gone in before, so never as bodies."""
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
        or message.message_id in unclear
        or len(body) > MAX_CHARACTERS
        or len(inline.encode("utf-16-le")) // 2 > MAX_CHARACTERS
        or columns(inline) > room(screen)
        or (agent.syntax and re.search(agent.syntax, body))
    ):
        return Line(inline, (message.message_id,))
    unclear = set(unclear)
    covered = [i for i in waiting if together or i == message.message_id or i in unclear]
    what = "it" if len(covered) == 1 else f"{len(covered)} messages"
    return Line(f"{prefix} Run cafleet message receive {member_id} to read {what}. ", (*covered,))


def room(screen: Screen) -> int:
    """How much a composer shows without scrolling, less what wrapping at words wastes."""
    return (screen.width - 8) * max(2, screen.height // 3) * 3 // 4
