"""One pass of supervision: look once, ask the policy, and do what it says."""

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress

import trio

from cafleet import panes, settings
from cafleet.actors import alerts, launcher, pings, status
from cafleet.actors.sight import Sight
from cafleet.actors.status import Status
from cafleet.agents import usage
from cafleet.errors import CafleetError
from cafleet.machines.policy import Alert, Decision, Memory, Observation, Patience, decide
from cafleet.store import doorbell, episodes, fleets, locks, members
from cafleet.store.connection import Database
from cafleet.store.records import Member, now
from cafleet.text import compact_json

NOTIFY_SECONDS = 5


class Supervisor:
    def __init__(
        self,
        db: Database,
        fleet_id: int,
        tick: int,
        show: Callable[[list[Status]], None],
        say: Callable[[str], None],
    ) -> None:
        self.db, self.fleet_id, self.show, self.say = db, fleet_id, show, say
        self.patience = Patience(
            quiet=tick * 0.9,  # two ticks running, give or take their jitter
            held=settings.count("CAFLEET_MONITOR_HELD_SECONDS", 120),
            stalled=settings.count("CAFLEET_MONITOR_STALL_SECONDS", 1800),
        )
        # The wall clock, which a later run can compare with, but without its jumps.
        self._epoch = time.time() - trio.current_time()

    async def tick(self) -> None:
        rows = await status.survey(self.db, self.fleet_id)
        director_id = fleets.get(self.db, self.fleet_id).director_member_id or 0
        memories = episodes.recall(self.db, self.fleet_id)
        ids = [member.member_id for member, _, _ in rows]
        bells = {topic(i) for i in ids for topic in (doorbell.actor, doorbell.inbox)}
        heard = doorbell.ring(self.db.real_path, bells, silently=True)
        at = self._epoch + trio.current_time()
        news = []
        mail = episodes.mail(self.db, ids, director_id)
        for member, seen, row in rows:
            has_actor = doorbell.actor(member.member_id) in heard
            if seen.seat and not (has_actor or seen.lost) and member.kind != "director":
                launcher.start_actor(self.db.real_path, member.member_id)
            if member.kind == "monitor":
                continue
            observation = Observation(
                *(member.member_id, row.state, row.detail),
                *(
                    seen.progress,
                    row.held,
                    doorbell.inbox(member.member_id) in heard,
                ),
                usage.reset_time(row.detail, at) if row.state == "failed" else None,
                **mail[member.member_id]._asdict(),
            )
            memory = Memory(*memories.get(member.member_id, ()))
            decision = decide(observation, memory, at, self.patience)
            if decision != Decision(memory) and not (decision.alert and self._in_hand(member)):
                news.append((member, seen, memory, decision))
        if news:
            self._record([(member, seen, decision) for member, seen, _, decision in news])
        async with trio.open_nursery() as nursery:
            for member, seen, memory, decision in news:
                if decision.ping:
                    nursery.start_soon(self._ping, member, memory, decision.memory)
                if decision.alert and member.kind == "director":
                    nursery.start_soon(self._call_person, member, seen, decision.alert, rows)
        self.show([row for _, _, row in rows])

    def _in_hand(self, member: Member) -> bool:
        """Whether somebody is deleting or restarting it, so that its exit is no news."""
        if not (member.placement and member.pane_id):
            return False
        lock = locks.pane_lock(self.db.real_path, member.placement)
        try:
            return not lock.take() or members.find_active(self.db, member.member_id) != member
        finally:
            lock.release()

    def _record(self, news: list[tuple[Member, Sight, Decision]]) -> None:
        """An alert and the memory of it are one commit, so it is neither lost nor repeated."""
        said = []
        with self.db.transaction():
            for member, seen, (memory, alert, _) in news:
                episodes.remember(self.db, member.member_id, memory)
                if alert:
                    said.append(alerts.describe(member, seen.state, alert.evidence))
                if alert and member.kind != "director":
                    alerts.tell_director(self.db, self.fleet_id, f"{said[-1]} {alert.remedy}")
        for text in said:
            self.say(f"{now()} {text}")

    async def _ping(self, member: Member, before: Memory, after: Memory) -> None:
        if (await pings.ping(self.db, member)).kind != "sent":
            with suppress(CafleetError):
                episodes.remember(self.db, member.member_id, before._replace(told=after.told))

    async def _call_person(
        self, director: Member, seen: Sight, alert: Alert, rows: list[status.Row]
    ) -> None:
        text = f"cafleet: the Director of fleet {self.fleet_id} is {seen.state} and needs you"
        views = (other.view for other in (seen, *(row.seen for row in rows)))
        if view := next(filter(None, views), None):
            with suppress(CafleetError, OSError):
                await panes.owner(view.location.pane).announce(view, text)
        if not (command := os.environ.get("CAFLEET_NOTIFY_COMMAND")):
            return
        event = {
            "fleet_id": self.fleet_id,
            "member_id": director.member_id,
            "name": director.name,
            "state": seen.state,
            "detail": alert.evidence,
            "pane_id": director.pane_id,
            "at": now(),
        }
        with trio.move_on_after(NOTIFY_SECONDS):
            done = await trio.run_process(
                command,
                shell=True,
                stdin=(compact_json(event) + "\n").encode(),
                stdout=subprocess.DEVNULL,
                check=False,
            )
            if not done.returncode:
                return
        with suppress(OSError):
            self.say(f"{now()} CAFLEET_NOTIFY_COMMAND failed, or took over {NOTIFY_SECONDS}s")
