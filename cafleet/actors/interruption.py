"""`member prompt` and `member exec`: the deliberate interrupt, and then a proven line."""

from contextlib import suppress

import trio

from cafleet import panes
from cafleet.actors import hosts
from cafleet.actors.typist import Typist, point_again
from cafleet.agents import echo
from cafleet.errors import CafleetError
from cafleet.panes.base import Key
from cafleet.store import episodes, members
from cafleet.store.connection import Database
from cafleet.store.records import Member

# Agents take Escape and a key that follows it closely for one chord, and repaint in steps.
KEY_GAP_SECONDS = 0.15


class Interrupter(Typist):
    def __init__(self, db: Database, member: Member, text: str, *, shell: bool) -> None:
        super().__init__(db, member, f"! {text} " if shell else f"{text} ")
        self.shell = shell
        self.interrupted: str | None = None  # the state that Escape was pressed in
        self.began_typing = False

    def interrupts(self) -> bool:
        if self.interrupted or self.view.obstacle or not self.sight.reading:
            return False
        if self.sight.state == "working":
            return not echo.has_draft(self.found, self.view.screen)
        return self.found.dialog in ("permission", "question")

    async def interrupting(self) -> str:
        self.interrupted = self.sight.state
        for _ in range(self.agent.escapes if self.interrupted == "working" else 1):
            await self._press("Escape")
        return "interrupted"

    async def settling(self) -> str:
        await self.watch(lambda: self.sight.state not in ("working", "blocked"))
        await trio.sleep(KEY_GAP_SECONDS)
        await self.watch(lambda: True)
        # The composer was empty a moment ago. Behind a dialog, though, a draft may have waited.
        put_back = self.interrupted == "working" and self.sight.reading and self.found.composer
        return "restored" if put_back else "settled"

    async def clearing(self) -> str:
        # Only ever on text: in an empty composer this key ends two of the agents.
        await self._press("C-c")
        point_again(self.db, self.member.member_id)  # what was put back may have been mail
        await self.watch(lambda: not (self.sight.reading and self.found.composer))
        return "cleared"

    async def paste(self, text: str) -> None:
        self.began_typing = True
        if self.shell and self.agent.shell_key:
            await self._press("!")
            text = text.removeprefix("! ")
        await super().paste(text)

    async def _press(self, key: Key) -> None:
        if not await panes.owner(self.view.location.pane).press(self.view, key):
            raise CafleetError("the pane has changed")
        await trio.sleep(KEY_GAP_SECONDS)

    async def dispatch(self, noun: str) -> Member:
        kind, cause = await self.type()
        who = f"member {self.member.member_id}"
        if kind == "sent":
            return self.member
        if self.began_typing:
            raise CafleetError(
                f"{noun} delivery to {who} is uncertain: {cause}. Inspect the pane before retrying."
            )
        if cause == "pane input remained busy":
            raise CafleetError(f"{who}'s {cause}; {noun} was not dispatched.")
        if cause.startswith(("pane input: ", "placement changed")):
            raise CafleetError(f"{who} {cause}")
        raise CafleetError(f"{noun} was not dispatched to {who}: {cause}")


async def interrupt(db: Database, member_id: int, text: str, *, shell: bool) -> Member:
    if members.active(db, member_id).kind == "director":
        raise CafleetError(f"cannot {'exec in' if shell else 'prompt'} the Director's own pane")
    member = members.placed(db, member_id, "exec" if shell else "prompt")
    if hosts.is_remote(db, member_id):
        await hosts.ask_beside(db, member_id, do="interrupt", text=text, shell=shell)
    else:
        noun = "native command" if shell else "prompt"
        await Interrupter(db, member, text, shell=shell).dispatch(noun)
    with suppress(CafleetError):
        episodes.forget(db, member_id)  # if it is stuck in the same way again, that is news
    return member
