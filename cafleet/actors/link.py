"""The link machine's actor, and what the local pane of a member on another machine runs.

Each side tells the other its whole state again after a break, so nothing has to be replayed.
Whatever the other side says is done as this member and no other.
"""

import sys
import termios
from contextlib import closing, suppress
from functools import partial
from typing import Literal

import trio

from cafleet.activity import Activity
from cafleet.actors.delivery import deliver_inline
from cafleet.actors.runner import Actor, Transition
from cafleet.errors import CafleetError, StorageError, UnreachableError
from cafleet.machines.link import LINK, State, Trigger
from cafleet.machines.table import TERMINATED
from cafleet.members import remote, verdicts
from cafleet.members.remote import News, Report
from cafleet.members.waiting import ring_of, writing
from cafleet.roles import Role
from cafleet.store import deliveries, doorbell, fleets, format, history, members, messages
from cafleet.store.connection import Database
from cafleet.store.private.member import RemoteAssignment, RemoteState, folder_of
from cafleet.store.records import Message
from cafleet.store.replica import Answer, Outgoing
from cafleet.system import event_loop, output, ssh
from cafleet.system.backoff import Backoff
from cafleet.system.concurrency import first_of
from cafleet.text import one_line

SILENCE_SECONDS = 3
CHECK_SECONDS = 30
DETAIL_CHARACTERS = 500


class Link(Actor, table=LINK):
    """Keeps one member linked until its agent ends."""

    logs_every_step = False

    def __init__(self, db: Database, assignment: RemoteAssignment) -> None:
        super().__init__(f"member {assignment.member_id}")
        self.db, self.assignment = db, assignment
        self.member_id, self.host = assignment.member_id, assignment.host
        self.folder = folder_of(db.real_path, self.member_id)
        self.down: str | None = f"the link to {self.host} is starting"  # why, while it is
        self.pauses = Backoff(0.2, 3, factor=1.5)
        self.session: ssh.Session | None = None
        self.state: RemoteState | None = None
        self.break_cause: CafleetError | None = None
        self.may_pass = False

    async def connecting(self) -> Literal[Trigger.CONNECTED]:
        self.session = await ssh.start(self.host, remote.COMMAND.format(""))
        async with remote.explaining_breaks(self.host, self.session):
            await remote.greet(self.host, self.session)
        return Trigger.CONNECTED

    async def relaying(self) -> Literal[Trigger.ENDED]:
        assert self.session
        lines = self.session.lines
        async with remote.explaining_breaks(self.host, self.session):
            await first_of(partial(self._tell, lines), partial(self._hear, lines))
        return Trigger.ENDED

    async def disconnecting(self) -> Literal[Trigger.DISCONNECTED]:
        session, self.session = self.session, None
        if session:
            await session.close()
        if self.may_pass:
            self._lose(str(self.break_cause).removeprefix(f"cannot reach {self.host}: "))
        elif self.break_cause:
            self._note_state(Activity.EXITED, f"on {self.host}: {self.break_cause}")
        return Trigger.DISCONNECTED

    async def pausing(self) -> Literal[Trigger.PAUSED]:
        await trio.sleep(self.pauses.next())
        return Trigger.PAUSED

    def can_reconnect(self) -> bool:
        return self.may_pass

    def moved(self, transition: Transition) -> None:
        source, trigger, target = transition
        if target is State.DISCONNECTING:
            self.break_cause = cause = self.faults.pop(source, None)
            # Whatever keeps a link from being made can be put right there, such as its release.
            is_passing = source is State.CONNECTING or isinstance(
                cause, UnreachableError | StorageError
            )
            self.may_pass = is_passing and trigger is not TERMINATED
        self.leave_trail(self.folder)

    def _note_state(self, activity: Activity, detail: str, progress: int | None = None) -> None:
        state = RemoteState(activity, one_line(detail)[:DETAIL_CHARACTERS], progress)
        if state != self.state:
            self.folder.remote_state.write_if_possible(state)
            if not self.state or self.state.activity is not activity:
                doorbell.ring(self.db.real_path, {doorbell.life(self.member_id)})
            self.state = state

    def _lose(self, why: str) -> None:
        self.down = f"the link to {self.host} is down ({why})"
        self._note_state(Activity.UNKNOWN, self.down)
        doorbell.ring(self.db.real_path, {doorbell.delivery(self.member_id)})

    async def _tell(self, lines: ssh.Lines) -> None:
        """Send the request, and then whatever changes of the roster and the member's mail."""
        db, member_id = self.db, self.member_id
        await remote.send(
            lines, remote.Request(action=remote.Action.SERVE, assignment=self.assignment)
        )
        told_team: News | None = None
        told_mail: dict[int, str] | None = None
        topics = doorbell.inbox(member_id), doorbell.verdict(member_id)
        with doorbell.listen(db.real_path, *topics) as bell:
            while True:
                with db.transaction("DEFERRED"):
                    team, unread = self._team(), messages.unread_times(db, member_id)
                news = team if team != told_team else News()
                await remote.send(
                    lines, news._replace(unread=tuple(unread) if unread != told_mail else None)
                )
                # By time as well as id: a database that was restored can use an id again.
                for message_id, _ in sorted(unread.items() - (told_mail or {}).items()):
                    for row in history.rows(db, [message_id]):
                        await remote.send(lines, News(message=row.message, notified=row.notified))
                told_team, told_mail = team, unread
                with trio.move_on_after(remote.BEAT_SECONDS):
                    await ring_of(bell)

    def _team(self) -> News:
        """The fleet and its roster. Of the placements, only the Director's is needed there."""
        fleet_id = self.assignment.fleet_id
        roster = (
            member if member.kind is Role.DIRECTOR else member._replace(placement=None)
            for member in members.ever_in(self.db, fleet_id)
        )
        return News(fleet=fleets.get(self.db, fleet_id), roster=tuple(roster))

    async def _hear(self, lines: ssh.Lines) -> None:
        """Act on each report, until one says that the agent has ended."""
        async with trio.open_nursery() as nursery:
            while True:
                with trio.move_on_after(SILENCE_SECONDS) as silence:
                    report = await remote.receive(lines, Report)
                if silence.cancelled_caught:  # ssh decides when to give up
                    self._lose("no answer")
                    continue
                if report.error or not report.state:
                    raise CafleetError(report.error or "its report has no state")
                self.down = None
                self.pauses.reset()
                await self._store_progress(report)
                if outgoing := report.outgoing:
                    async with writing(self.db):
                        stored = remote.store_outgoing(self.db, self.member_id, outgoing)
                    nursery.start_soon(self._answer, lines, outgoing, stored)
                activity, detail, progress = report.state
                if activity.is_lost:
                    self._note_state(Activity.EXITED, f"its agent on {self.host} has ended")
                    return
                self._note_state(activity, detail, None if progress is None else progress % 2**32)

    async def _store_progress(self, report: Report) -> None:
        db, member_id = self.db, self.member_id
        waiting = deliveries.waiting(db, member_id)
        told = set(report.told) & set(waiting)
        acked = set(report.acked) & set(messages.unread_ids(db, member_id))
        if not (told or acked or (report.hold and waiting)):
            return
        async with writing(db):
            if told:
                deliveries.stamp(db, member_id, told)
            messages.ack_all(db, sorted(acked))
            if report.hold and waiting:
                reason, failed, through = report.hold
                through = max(0, min(through, waiting[-1]))
                deliveries.record_hold(db, member_id, reason[:DETAIL_CHARACTERS], failed, through)

    async def _answer(
        self, lines: ssh.Lines, outgoing: Outgoing, stored: Message | CafleetError
    ) -> None:
        """Tell the member what became of a message, as a sender here would be told."""

        def await_verdict(message: Message) -> verdicts.Verdict:
            with closing(format.connect(self.db.path)) as db:
                return verdicts.await_all(db, [message], deliver_inline)[0]

        if isinstance(stored, CafleetError):
            answer = Answer(token=outgoing.token, remark=str(stored))
        else:
            notified, remark = await trio.to_thread.run_sync(
                await_verdict, stored, abandon_on_cancel=True
            )
            answer = Answer(token=outgoing.token, message=stored, notified=notified, remark=remark)
        await remote.send(lines, News(answer=answer))

    async def hold_mail_while_down(self, bell: doorbell.Bell) -> None:
        """Tell senders why their mail waits. Returns once the member has been deleted."""
        db, member_id = self.db, self.member_id
        while True:
            with suppress(StorageError):
                if not members.find_active(db, member_id):
                    return
                if (why := self.down) and (waiting := deliveries.waiting(db, member_id)):
                    async with writing(db):
                        deliveries.record_hold(db, member_id, why, False, waiting[-1])
            with trio.move_on_after(CHECK_SECONDS):
                await ring_of(bell)

    async def show_pane(self) -> None:
        """Show the agent's pane in this one, where a person can type as into any member's."""
        modes = termios.tcgetattr(0)
        modes[3] &= ~(termios.ISIG | termios.ECHO)  # a Ctrl-C meant for the agent ends no link
        termios.tcsetattr(0, termios.TCSANOW, modes)
        attach = ssh.argv(
            self.host, remote.COMMAND.format(self.assignment.key), "-t", "-q", "-e", "none"
        )
        while True:
            await output.write(f"\x1b[H\x1b[2Jcafleet: {one_line(self.down or 'attaching')}\n")
            if not self.down:
                await trio.run_process(attach, stdin=None, check=False)
            await trio.sleep(0.3)


async def main(database: str, member_id: int) -> None:
    """Run the link and the view, until the agent ends or the member is deleted."""
    db = format.connect(database)
    if assignment := remote.assignment_of(db, member_id):
        link = Link(db, assignment)
        with doorbell.listen(database, doorbell.delivery(member_id)) as bell:
            await first_of(link.run, partial(link.hold_mail_while_down, bell), link.show_pane)


if __name__ == "__main__":
    event_loop.run_in_background(partial(main, sys.argv[1], int(sys.argv[2])))
