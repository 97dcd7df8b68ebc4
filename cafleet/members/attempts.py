"""Deciding what to do about a composer, given what an earlier attempt may have left in it.

`decide` is pure. The rule behind it is that a body is typed at most once: wherever one may have
gone in, its message is named by a pointer from then on.
"""

import zlib
from enum import Enum, auto
from typing import NamedTuple

from cafleet.agents import echo
from cafleet.agents.base import ScreenRules
from cafleet.agents.reading import Reading
from cafleet.screen import Screen
from cafleet.store import deliveries
from cafleet.store.connection import Database
from cafleet.store.private.member import Attempt, MaybeDelivered, MemberFolder, folder_of

# A paste that was never echoed may still be on its way. Wait this long before another.
REPASTE_SECONDS = 3


class Decision(Enum):
    """What to do next."""

    PASTE = auto()
    PASTE_POINTER = auto()  # the earlier line may have gone in
    FINISH = auto()  # it is still in the composer, and only needs its Enter
    WAIT_FOR_DRAFT = auto()
    WAIT_FOR_ECHO = auto()


class Composer(NamedTuple):
    """An agent's screen, as its rules read it."""

    rules: ScreenRules
    screen: Screen
    reading: Reading

    @property
    def checksum(self) -> int:
        """A number that changes with the screen's text."""
        return zlib.crc32("".join(self.screen.rows).encode())

    def holds(self, attempt: Attempt) -> bool:
        """Whether the line, and nothing else, is waiting to be submitted."""
        if self.reading.composer is not None:
            return echo.in_composer(self.rules, self.reading.composer, attempt.text)
        return echo.ends_at_cursor(self.screen, attempt.text)

    def shows_new_copy(self, attempt: Attempt) -> bool:
        """Whether the line is on the screen more often than before it was pasted."""
        return echo.copies(self.screen, attempt.text) > attempt.copies

    def echoes(self, attempt: Attempt) -> bool:
        """Whether the paste has been proved, so that Enter is safe."""
        if self.reading.composer is not None:
            return self.holds(attempt)
        return self.shows_new_copy(attempt) and bool(echo.spot(self.screen, attempt.text))

    def has_taken(self, attempt: Attempt) -> bool:
        """Whether the line has left the composer since its Enter."""
        if not attempt.submitting:
            return False
        if (rest := self.reading.composer) is not None:
            remains = self.holds(attempt) or echo.skeleton(attempt.text) in echo.skeleton(rest)
            return not (rest and remains)
        if self.reading.dialog:
            # The turn may have asked for something at once. Its transcript then shows the line.
            return self.shows_new_copy(attempt)
        return echo.spot(self.screen, attempt.text) != attempt.spot


def decide(composer: Composer, earlier: Attempt | None, now: float) -> Decision:
    """What to do about a pane that shows no dialog."""
    if earlier and composer.holds(earlier):
        return Decision.FINISH
    if echo.has_draft(composer.reading, composer.screen):
        return Decision.WAIT_FOR_DRAFT
    if not earlier:
        return Decision.PASTE
    if earlier.submitting:
        return Decision.PASTE_POINTER
    if composer.shows_new_copy(earlier):
        # With no cursor to go by, a line that was echoed and not proved has joined a draft.
        is_empty = composer.screen.cursor or composer.reading.composer == ""
        return Decision.PASTE_POINTER if is_empty else Decision.WAIT_FOR_DRAFT
    if earlier.screen == composer.checksum or abs(now - earlier.at) < REPASTE_SECONDS:
        return Decision.WAIT_FOR_ECHO
    return Decision.PASTE


def maybe_delivered(db: Database, member_id: int, folder: MemberFolder) -> set[int]:
    """The messages that must go by pointer. If a record of that is damaged, all of them must."""
    noted = folder.maybe_delivered.read()
    if (not noted and folder.maybe_delivered.exists()) or (
        not folder.attempt.read() and folder.attempt.exists()
    ):
        noted = MaybeDelivered(message_ids=tuple(deliveries.waiting(db, member_id)))
        folder.maybe_delivered.write(noted)
        folder.attempt.forget()
    return set(noted.message_ids if noted else ())


def notify_again(db: Database, member_id: int) -> None:
    """Have a member told of all its unread mail afresh, by pointer: it may have seen the bodies."""
    folder = folder_of(db.real_path, member_id)
    with db.transaction():
        seen = maybe_delivered(db, member_id, folder) | set(deliveries.reopen(db, member_id))
        if (attempt := folder.attempt.read()) and attempt.submitting:
            seen |= set(attempt.message_ids)
        unread = sorted(seen & set(deliveries.waiting(db, member_id)))
        folder.maybe_delivered.write(MaybeDelivered(message_ids=tuple(unread)))
        folder.attempt.forget()
