"""What the local pane of a member on another machine runs: its link, and a view of its pane.

Each side tells the other its whole state again after a break, so nothing has to be replayed.
Whatever the other side says is done as this member and no other.
"""

import sys
import termios
from contextlib import closing, suppress
from functools import partial

import trio

from cafleet import actors
from cafleet.actors import hosts, mail
from cafleet.actors.hosts import Record, UnreachableError, Wire
from cafleet.actors.waiting import first_of, ring_of
from cafleet.errors import CafleetError, StorageError
from cafleet.store import deliveries, doorbell, fleets, history, members, messages, private
from cafleet.store.connection import Database
from cafleet.store.format import connect
from cafleet.store.records import Message
from cafleet.text import one_line

BEAT_SECONDS = 1
SILENCE_SECONDS = 3
STATES = ("starting", "idle", "working", "blocked", "failed", "unknown")
BATCH = 20


class Link:
    def __init__(self, db: Database, member_id: int, bell: doorbell.Bell) -> None:
        self.db, self.member_id, self.bell = db, member_id, bell
        self.folder = private.of_member(db.real_path, member_id)
        self.post = self.folder.read("post")
        self.host: str = self.post["host"]
        self.down: str | None = f"the link to {self.host} is starting"
        self.seen: object = None

    async def run(self) -> None:
        """Until the agent ends or the member is deleted."""
        await first_of(self._stay_connected, self._hold_while_down, self._show_pane)

    def _see(self, state: str, detail: str, progress: int | None = None) -> None:
        if self.seen != (seen := (state, one_line(detail)[:500], progress)):
            self.folder.write("sight", seen)
            self.seen = seen

    def _lose(self, why: object) -> None:
        self.down = f"the link to {self.host} is down ({why})"
        self._see("unknown", self.down)
        doorbell.ring(self.db.real_path, {doorbell.actor(self.member_id)})

    async def _stay_connected(self) -> None:
        pause = 0.2
        while True:
            try:
                async with hosts.connect(self.host) as wire:
                    await first_of(partial(self._tell, wire), partial(self._hear, wire))
                return
            except (UnreachableError, StorageError, OSError) as error:
                pause = min(pause * 1.5, 3) if self.down else 0.2
                self._lose(str(error).removeprefix(f"cannot reach {self.host}: "))
            except (CafleetError, ValueError, TypeError, LookupError) as error:
                self._see("exited", f"on {self.host}: {error}")
                return
            await trio.sleep(pause)

    async def _hold_while_down(self) -> None:
        while True:
            with suppress(StorageError):
                if not members.find_active(self.db, self.member_id):
                    return
                if self.down and (waiting := deliveries.waiting(self.db, self.member_id)):
                    deliveries.record_hold(self.db, self.member_id, self.down, False, waiting[-1])
            with trio.move_on_after(30):
                await ring_of(self.bell)

    async def _tell(self, wire: Wire) -> None:
        db, fleet_id = self.db, self.post["fleet_id"]
        told: Record = {}
        await wire.send(do="serve", member_id=self.member_id, **self.post)
        topics = doorbell.inbox(self.member_id), doorbell.verdict(self.member_id)
        with doorbell.listen(db.real_path, *topics) as bell:
            while True:
                with db.transaction("DEFERRED"):
                    unread = messages.unread_ids(db, self.member_id)
                    # Only the Director's placement is needed there.
                    roster = [
                        one if one.kind == "director" else one._replace(placement=None)
                        for one in members.ever_in(db, fleet_id)
                    ]
                    state = {"team": (fleets.get(db, fleet_id), roster), "unread": unread}
                new = sorted({*unread} - {*told.get("unread", ())})
                changed = {key: value for key, value in state.items() if told.get(key) != value}
                await wire.send(**changed, mail=[row[:2] for row in history.rows(db, new[:BATCH])])
                for start in range(BATCH, len(new), BATCH):
                    await wire.send(
                        mail=[row[:2] for row in history.rows(db, new[start : start + BATCH])]
                    )
                told = state
                with trio.move_on_after(BEAT_SECONDS):
                    await ring_of(bell)

    async def _hear(self, wire: Wire) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                report = None
                with trio.move_on_after(SILENCE_SECONDS):
                    report = await wire.receive()
                if report is None:  # ssh decides when to give up
                    self._lose("no answer")
                    continue
                if "error" in report:
                    raise CafleetError(str(report["error"]))
                self.down = None
                self._record(report)
                for token, recipient, text in report["outbox"]:
                    nursery.start_soon(
                        self._answer,
                        wire,
                        token,
                        hosts.store_sent(self.db, self.member_id, token, recipient, text),
                    )
                state, detail, progress = report["sight"]
                if state not in STATES:
                    self._see("exited", f"its agent on {self.host} has ended")
                    return
                self._see(state, str(detail), None if progress is None else int(progress) % 2**32)

    def _record(self, report: Record) -> None:
        db, member_id = self.db, self.member_id
        waiting = deliveries.waiting(db, member_id)
        if told := {*report["told"]} & {*waiting}:
            deliveries.stamp(db, member_id, told)
        if acked := {*report["acked"]} & {*messages.unread_ids(db, member_id)}:
            messages.ack_all(db, sorted(acked))
        if report["hold"] and waiting:
            reason, failed, through = report["hold"]
            deliveries.record_hold(
                db, member_id, str(reason)[:500], bool(failed), min(int(through), waiting[-1])
            )

    async def _answer(self, wire: Wire, token: object, sent: Message | CafleetError) -> None:
        def verdict(message: Message) -> mail.Verdict:
            with closing(connect(self.db.path)) as db:
                return mail.verdicts(db, [message])[0]

        if isinstance(sent, CafleetError):
            await wire.send(token=token, reply={"error": str(sent)})
        else:
            found = await trio.to_thread.run_sync(verdict, sent)
            await wire.send(token=token, reply={"message": sent, "verdict": found})

    async def _show_pane(self) -> None:
        """A person can type here, as into any member's pane."""
        modes = termios.tcgetattr(0)
        modes[3] &= ~(termios.ISIG | termios.ECHO)  # a Ctrl-C meant for the agent ends no link
        termios.tcsetattr(0, termios.TCSANOW, modes)
        attach = hosts.ssh(self.host, "-t", "-q", "-e", "none", key=self.post["key"])
        while True:
            print(f"\x1b[H\x1b[2Jcafleet: {one_line(self.down or 'attaching')}", flush=True)
            if not self.down:
                await trio.run_process(attach, stdin=None, check=False)
            await trio.sleep(0.3)


async def live(database: str, member_id: int) -> None:
    with doorbell.listen(database, doorbell.actor(member_id)) as bell:
        await Link(connect(database), member_id, bell).run()


if __name__ == "__main__":
    actors.run(partial(live, sys.argv[1], int(sys.argv[2])))
