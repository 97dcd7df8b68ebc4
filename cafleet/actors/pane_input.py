"""The pane-input machine's actor: look, paste, prove, submit."""

import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Literal, NamedTuple

import trio

from cafleet import agents, panes
from cafleet.activity import Activity
from cafleet.actors.runner import Actor
from cafleet.agents import echo
from cafleet.agents.base import Agent
from cafleet.agents.reading import Dialog
from cafleet.errors import CafleetError, DeadlineError
from cafleet.machines.pane_input import PANE_INPUT, State, Trigger
from cafleet.members import attempts, lines, observation, remote
from cafleet.members.attempts import Composer, Decision
from cafleet.members.lines import Line
from cafleet.members.observation import Observation
from cafleet.members.waiting import writing
from cafleet.panes.base import Key, View
from cafleet.store import deliveries, locks, members
from cafleet.store.connection import Database
from cafleet.store.private.member import Attempt, folder_of
from cafleet.store.records import Member
from cafleet.system.backoff import Backoff
from cafleet.system.concurrency import acquire

NO_ECHO = "the pane did not echo the line, so Enter was not pressed"
NOT_TAKEN = "the line is unconfirmed: the agent has not taken it from its composer"
DRAFT = "a draft is in the composer"
MOST_ENTERS = 4
# Agents take Escape and a key that follows it closely for one chord, and repaint in steps.
KEY_GAP_SECONDS = 0.15
# In these, a deadline that passes only means that the agent is slow.
WATCHING = (State.SETTLING, State.PROVING, State.CONFIRMING)


class Manner(Enum):
    """How a line goes in."""

    QUEUED = auto()  # behind whatever the agent is doing
    PROMPT = auto()  # after interrupting it
    SHELL = auto()  # after interrupting it, through its shell shortcut


class Result(Enum):
    """How typing ended."""

    SENT = auto()
    NOTHING = auto()  # no mail was waiting any more
    HELD = auto()  # the pane is in use
    MOVED = auto()  # the member was restarted or deleted meanwhile
    LOST = auto()
    LOCK_BUSY = auto()
    LOCK_FAILED = auto()
    FAILED = auto()


class Outcome(NamedTuple):
    """How typing ended, and why."""

    result: Result
    reason: str = ""
    may_have_typed: bool = False

    @property
    def is_fault(self) -> bool:
        """Whether something needs fixing, where a hold clears by itself."""
        return self.result not in (Result.SENT, Result.NOTHING, Result.HELD, Result.MOVED)


class PaneInput(Actor, table=PANE_INPUT):
    """Types a given text into a member's pane, or else the line for its next message."""

    logs_every_step = False

    def __init__(
        self, db: Database, member: Member, text: str | None = None, manner: Manner = Manner.QUEUED
    ) -> None:
        super().__init__(f"member {member.member_id}")
        assert member.placement
        self.db, self.member, self.text, self.manner = db, member, text, manner
        self.lock = locks.pane_lock(db.real_path, member.placement)
        self.folder = folder_of(db.real_path, member.member_id)
        self.seen: Observation = observation.UNBOUND
        self.attempt = Attempt(text="", message_ids=(), at=0, screen=0, copies=0)
        self.outcome: Outcome | None = None
        self.enters = 0
        self.interrupted: Activity | None = None  # what it was doing when Escape was pressed
        self.began_typing = False

    async def type(self) -> Outcome:
        """Run the machine, and say how it ended."""
        await self.run()
        self.leave_trail(self.folder)
        return (self.outcome or self._outcome_of_faults())._replace(
            may_have_typed=self.began_typing
        )

    async def locking(self) -> Literal[Trigger.LOCKED]:
        await acquire(self.lock)
        return Trigger.LOCKED

    async def looking(
        self,
    ) -> Literal[
        Trigger.FREE, Trigger.UNFINISHED, Trigger.BUSY, Trigger.NOTHING, Trigger.HELD, Trigger.LOST
    ]:
        current = members.find_active(self.db, self.member.member_id)
        if not current or current.placement != self.member.placement:
            self.lock.discard()  # its pane has gone, and taking it has made its file again
            self.outcome = Outcome(Result.MOVED, "placement changed while acquiring pane input")
            return Trigger.HELD
        self.seen = await observation.look_at(self.db, self.member)
        if self.seen.is_lost:
            self.outcome = Outcome(Result.LOST, self.seen.detail)
            return Trigger.LOST
        if self._should_interrupt():
            return Trigger.BUSY
        if self.seen.obstacle:
            return self._hold(self.seen.obstacle)
        return self._choose_line()

    def _choose_line(
        self,
    ) -> Literal[Trigger.FREE, Trigger.UNFINISHED, Trigger.NOTHING, Trigger.HELD]:
        composer, member_id = self._composer, self.member.member_id
        by_pointer = attempts.maybe_delivered(self.db, member_id, self.folder)
        earlier = self.folder.attempt.read()
        match attempts.decide(composer, earlier, time.time()):
            case Decision.WAIT_FOR_DRAFT:
                return self._hold(DRAFT)
            case Decision.WAIT_FOR_ECHO:
                return self._hold(NO_ECHO)
            case Decision.FINISH if earlier:
                self.attempt = earlier
                return Trigger.UNFINISHED
            case Decision.PASTE_POINTER if earlier:
                by_pointer |= set(earlier.message_ids)
        line = Line(self.text) if self.text else None
        line = line or lines.for_mail(self.db, member_id, self._agent, composer.screen, by_pointer)
        if not line:
            self.outcome = Outcome(Result.NOTHING)
            return Trigger.NOTHING
        self.attempt = Attempt(
            text=line.text,
            message_ids=line.message_ids,
            at=time.time(),
            screen=composer.checksum,
            copies=echo.copies(composer.screen, line.text),
        )
        return Trigger.FREE

    def _should_interrupt(self) -> bool:
        reading = self.seen.reading
        if self.manner is Manner.QUEUED or self.interrupted or not reading or self._view.obstacle:
            return False
        if self.seen.activity is Activity.WORKING:
            return not echo.has_draft(reading, self._view.screen)
        return reading.dialog in (Dialog.PERMISSION, Dialog.QUESTION)

    async def interrupting(self) -> Literal[Trigger.INTERRUPTED]:
        self.interrupted = self.seen.activity
        for _ in range(self._agent.escapes if self.interrupted is Activity.WORKING else 1):
            await self._press("Escape")
        return Trigger.INTERRUPTED

    async def settling(self) -> Literal[Trigger.SETTLED, Trigger.RESTORED]:
        await self._watch(lambda: self.seen.activity not in (Activity.WORKING, Activity.BLOCKED))
        await trio.sleep(KEY_GAP_SECONDS)
        await self._watch(lambda: True)
        # The composer was empty a moment ago. Behind a dialog, though, a draft may have waited.
        is_put_back = self.interrupted is Activity.WORKING and self._has_text()
        return Trigger.RESTORED if is_put_back else Trigger.SETTLED

    async def clearing(self) -> Literal[Trigger.CLEARED]:
        # Only ever on text: in an empty composer this key ends two of the agents.
        await self._press("C-c")
        async with writing(self.db):  # what was put back may have been mail
            attempts.notify_again(self.db, self.member.member_id)
        await self._watch(lambda: not self._has_text())
        return Trigger.CLEARED

    async def pasting(self) -> Literal[Trigger.PASTED]:
        self._note_attempt(self.attempt)
        self.began_typing = True
        text, pane = self.attempt.text, self._view.location.pane
        if self.manner is Manner.SHELL and self._agent.shell_key:
            await self._press("!")
            text = text.removeprefix("! ")
        await panes.owner(pane).paste(pane, text)
        return Trigger.PASTED

    async def proving(self) -> Literal[Trigger.PROVED, Trigger.LEFT, Trigger.HELD]:
        await self._watch(lambda: self._is_echoed() or self._is_taken() or self._is_in_the_way())
        if self._is_taken():
            return Trigger.LEFT
        if self._is_echoed():
            return Trigger.PROVED
        return self._hold(self.seen.obstacle or self.seen.detail)

    async def submitting(self) -> Literal[Trigger.PRESSED, Trigger.MOVED]:
        self.enters += 1
        unpressed, view = self.attempt, self._view
        spot = echo.spot(view.screen, unpressed.text)
        self._note_attempt(unpressed._replace(submitting=True, spot=spot))
        if await panes.owner(view.location.pane).press(view, "Enter"):
            return Trigger.PRESSED
        self._note_attempt(unpressed)
        return Trigger.MOVED

    async def confirming(self) -> Literal[Trigger.LEFT, Trigger.HELD]:
        await self._watch(lambda: self._is_taken() or self._is_in_the_way())
        return Trigger.LEFT if self._is_taken() else self._hold(self.seen.detail)

    async def stamping(self) -> Literal[Trigger.STAMPED, Trigger.EARLIER]:
        if self.attempt.message_ids:
            async with writing(self.db):
                deliveries.stamp(self.db, self.member.member_id, self.attempt.message_ids)
        self.folder.attempt.forget()
        if self.text not in (None, self.attempt.text):
            self.enters = 0
            return Trigger.EARLIER
        self.outcome = Outcome(Result.SENT)
        return Trigger.STAMPED

    def releasing(self) -> Literal[Trigger.DONE]:
        self.lock.release()
        return Trigger.DONE

    def can_press_again(self) -> bool:
        return self.enters < MOST_ENTERS

    @property
    def _view(self) -> View:
        assert self.seen.view
        return self.seen.view

    @property
    def _agent(self) -> Agent:
        assert self.seen.binding
        return agents.named(self.seen.binding.agent)

    @property
    def _composer(self) -> Composer:
        assert self.seen.reading
        return Composer(
            rules=self._agent.rules, screen=self._view.screen, reading=self.seen.reading
        )

    def _has_text(self) -> bool:
        return bool(self.seen.reading and self.seen.reading.composer)

    def _is_echoed(self) -> bool:
        is_open = self.seen.reading and not self.seen.obstacle
        return bool(is_open) and self._composer.echoes(self.attempt)

    def _is_taken(self) -> bool:
        return bool(self.seen.reading) and self._composer.has_taken(self.attempt)

    def _is_in_the_way(self) -> bool:
        return self.seen.is_lost or self.seen.activity is Activity.BLOCKED

    def _hold(self, reason: str) -> Literal[Trigger.HELD]:
        self.outcome = Outcome(Result.HELD, reason)
        return Trigger.HELD

    def _note_attempt(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.folder.attempt.write(attempt)

    async def _press(self, key: Key) -> None:
        if not await panes.owner(self._view.location.pane).press(self._view, key):
            raise CafleetError("the pane has changed")
        await trio.sleep(KEY_GAP_SECONDS)

    async def _watch(self, has_happened: Callable[[], bool]) -> None:
        """Look again until something has happened. The state's deadline is the other way out."""
        assert self.seen.binding
        binding, pauses = self.seen.binding, Backoff(0.001, 0.05)
        while True:
            self.seen = await observation.look(self.db, binding)
            if has_happened():
                return
            await trio.sleep(pauses.next())

    def _outcome_of_faults(self) -> Outcome:
        if fault := self.faults.get(State.LOCKING):
            if isinstance(fault, DeadlineError):
                return Outcome(Result.LOCK_BUSY, "pane input remained busy")
            return Outcome(Result.LOCK_FAILED, f"pane input: {fault}")
        for state, fault in self.faults.items():
            if not (state in WATCHING and isinstance(fault, DeadlineError)):
                return Outcome(Result.FAILED, str(fault))
        return Outcome(Result.HELD, NOT_TAKEN if self.enters else NO_ECHO)


async def ping(db: Database, member: Member) -> Outcome:
    """Have a member check its inbox and go on, on whichever machine its agent is."""
    try:
        if assignment := remote.assignment_of(db, member.member_id):
            await remote.ask_about(assignment, remote.Action.PING)
            return Outcome(Result.SENT)
    except (CafleetError, OSError) as error:
        return Outcome(Result.FAILED, str(error))
    return await PaneInput(db, member, lines.ping(member.member_id)).type()
