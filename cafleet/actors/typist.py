"""Typing one line into a member's pane: look, paste, prove, submit."""

import time
import zlib
from collections.abc import Callable
from typing import NamedTuple

import trio

from cafleet import agents, panes
from cafleet.actors import lines, sight
from cafleet.actors.lines import Line
from cafleet.actors.runner import Actor, DeadlineError
from cafleet.actors.sight import Sight
from cafleet.actors.waiting import acquire
from cafleet.agents import echo
from cafleet.agents.base import Agent
from cafleet.agents.reading import Reading
from cafleet.machines.pane_input import PANE_INPUT
from cafleet.panes.base import View
from cafleet.store import deliveries, locks, members, private
from cafleet.store.connection import Database
from cafleet.store.records import Member

NO_ECHO = "the pane did not echo the line, so Enter was not pressed"
NOT_TAKEN = "the line is unconfirmed: the agent has not taken it from its composer"
DRAFT = "a draft is in the composer"
# A paste that was never echoed may still be on its way. Wait this long before another.
REPASTE_SECONDS = 3


class Attempt(NamedTuple):
    """A line that may be in the pane. It is noted first, so that a crash leaves no mystery."""

    text: str
    message_ids: tuple[int, ...]
    at: float
    screen: int  # a checksum of the screen before the paste
    copies: int  # how often that screen already showed the line
    submitting: bool = False
    spot: list[int] | None = None  # where an unrecognised screen showed it


class Outcome(NamedTuple):
    kind: str  # sent, nothing, held, lost or failed
    reason: str = ""


class Typist(Actor):
    """Types the member's next message, or a given text."""

    table = PANE_INPUT

    def __init__(self, db: Database, member: Member, text: str | None = None) -> None:
        super().__init__()
        assert member.placement
        self.db, self.member, self.text = db, member, text
        self.lock = locks.pane_lock(db.real_path, member.placement)
        self.folder = private.of_member(db.real_path, member.member_id)
        self.outcome: Outcome | None = None
        self.enters = 0
        self.resumed = False
        self.sight: Sight
        self.attempt: Attempt

    async def type(self) -> Outcome:
        await self.run()
        self.leave_trail(self.folder)
        if self.outcome:
            return self.outcome
        if isinstance(self.faults.get("locking"), DeadlineError):
            return Outcome("failed", "pane input remained busy")
        for state, fault in self.faults.items():
            if not (
                state in ("settling", "proving", "confirming") and isinstance(fault, DeadlineError)
            ):
                return Outcome(
                    "failed", f"pane input: {fault}" if state == "locking" else str(fault)
                )
        return Outcome("held", NOT_TAKEN if self.enters else NO_ECHO)

    async def free(self) -> str:
        return "type"

    async def locking(self) -> str:
        await acquire(self.lock)
        return "locked"

    async def looking(self) -> str:
        current = members.find_active(self.db, self.member.member_id)
        if not current or current.placement != self.member.placement:
            return self._end("held", "placement changed while acquiring pane input")
        self.sight = await sight.look_at(self.db, self.member)
        if self.sight.lost:
            return self._end("lost", self.sight.detail)
        if self.interrupts():
            return "busy"
        if self.sight.obstacle:
            return self._end("held", self.sight.obstacle)
        screen = self.view.screen
        earlier = self._earlier_attempt()
        if earlier and self._still_there(earlier):
            self.attempt, self.resumed = earlier, True
            return "unfinished"
        if echo.has_draft(self.found, screen):
            return self._end("held", DRAFT)
        checksum = zlib.crc32("".join(screen.rows).encode())
        unclear: tuple[int, ...] = (*(self.folder.read("unclear") or ()),)
        shown = earlier and echo.copies(screen, earlier.text) > earlier.copies
        if (
            earlier
            and shown
            and not (earlier.submitting or screen.cursor or self.found.composer == "")
        ):
            # With no cursor to go by, a line that was echoed and not proved has joined a draft.
            return self._end("held", DRAFT)
        if earlier and (earlier.submitting or shown):
            unclear += (*earlier.message_ids,)
        elif earlier and (
            earlier.screen == checksum or abs(time.time() - earlier.at) < REPASTE_SECONDS
        ):
            return self._end("held", NO_ECHO)
        if self.text:
            line: Line | None = Line(self.text)
        else:
            line = lines.for_mail(self.db, self.member.member_id, self.agent, screen, unclear)
        if not line:
            return self._end("nothing")
        self.attempt = Attempt(*line, time.time(), checksum, echo.copies(screen, line.text))
        self.resumed = False
        return "free"

    def interrupts(self) -> bool:
        return False

    async def pasting(self) -> str:
        self._note(self.attempt)
        await self.paste(self.attempt.text)
        return "pasted"

    async def paste(self, text: str) -> None:
        pane = self.view.location.pane
        await panes.owner(pane).paste(pane, text)

    async def proving(self) -> str:
        await self.watch(lambda: self._echoed() or self._left() or self._dialog())
        if self._left():
            return "left"
        if self._echoed():
            return "proved"
        return self._end("held", self.sight.obstacle or self.sight.detail)

    async def submitting(self) -> str:
        self.enters += 1
        spot = echo.spot(self.view.screen, self.attempt.text)
        unpressed = self.attempt
        self._note(self.attempt._replace(submitting=True, spot=spot))
        if await panes.owner(self.view.location.pane).press(self.view, "Enter"):
            return "pressed"
        self._note(unpressed)
        return "moved"

    async def confirming(self) -> str:
        await self.watch(lambda: self._left() or self._dialog())
        return "left" if self._left() else self._end("held", self.sight.detail)

    async def stamping(self) -> str:
        if self.attempt.message_ids:
            deliveries.stamp(self.db, self.member.member_id, self.attempt.message_ids)
        self.folder.forget("attempt")
        if self.resumed and self.text not in (None, self.attempt.text):
            self.enters = 0
            return "earlier"
        self.outcome = Outcome("sent")
        return "stamped"

    async def releasing(self) -> str:
        self.lock.release()
        return "done"

    @property
    def view(self) -> View:
        assert self.sight.view
        return self.sight.view

    @property
    def found(self) -> Reading:
        assert self.sight.reading
        return self.sight.reading

    @property
    def agent(self) -> Agent:
        assert self.sight.seat
        return agents.named(self.sight.seat.agent)

    def _end(self, kind: str, reason: str = "") -> str:
        self.outcome = Outcome(kind, reason)
        return kind

    def _note(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.folder.write("attempt", attempt)

    def _earlier_attempt(self) -> Attempt | None:
        record = self.folder.read("attempt")
        return Attempt(*record) if record else None

    async def watch(self, seen: Callable[[], bool]) -> None:
        """Look again until something is seen. The state's deadline is the only other way out."""
        assert self.sight.seat
        seat, pause = self.sight.seat, 0.001
        while True:
            self.sight = await sight.look(self.db, seat)
            if seen():
                return
            await trio.sleep(pause)
            pause = min(pause * 2, 0.05)

    def _dialog(self) -> bool:
        return self.sight.lost or self.sight.state == "blocked"

    def _still_there(self, attempt: Attempt) -> bool:
        if self.found.composer is not None:
            return echo.in_composer(self.agent.rules, self.found.composer, attempt.text)
        return echo.ends_at_cursor(self.view.screen, attempt.text)

    def _echoed(self) -> bool:
        if self.sight.obstacle or not self.sight.reading:
            return False
        if self.found.composer is not None:
            return self._still_there(self.attempt)
        screen, text = self.view.screen, self.attempt.text
        return echo.copies(screen, text) > self.attempt.copies and bool(echo.spot(screen, text))

    def _left(self) -> bool:
        if not (self.attempt.submitting and self.sight.reading):
            return False
        screen, text = self.view.screen, self.attempt.text
        if self.found.composer is not None:
            rest = self.found.composer
            return not rest or not (
                self._still_there(self.attempt) or echo.skeleton(text) in echo.skeleton(rest)
            )
        if self.found.dialog:
            # The turn may have asked for something at once. Its transcript then shows the line.
            return echo.copies(screen, text) > self.attempt.copies
        return echo.spot(screen, text) != self.attempt.spot


def point_again(db: Database, member_id: int) -> None:
    """Have a member told of all its unread mail afresh, by pointer: it may have seen the bodies."""
    folder = private.of_member(db.real_path, member_id)
    with db.transaction():
        unclear = {*deliveries.reopen(db, member_id), *(folder.read("unclear") or ())}
        if (record := folder.read("attempt")) and (attempt := Attempt(*record)).submitting:
            unclear |= {*attempt.message_ids}
        folder.write("unclear", sorted(unclear & {*deliveries.waiting(db, member_id)}))
        folder.forget("attempt")
