"""The member machine's actor, and the small process that runs it beside each member's agent.

That process also runs the member's delivery machine, and ends when the agent does.
"""

import gc
import math
import sys
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial

import trio

from cafleet.activity import Activity
from cafleet.actors.delivery import Delivery, RecordEvent
from cafleet.actors.runner import Actor, Transition
from cafleet.errors import CafleetError, MultiplexerError
from cafleet.machines.member import ANY, MEMBER, State, Trigger
from cafleet.machines.table import FAILED
from cafleet.members import alerts, bindings, exposure, observation, placeholders
from cafleet.members.observation import Observation
from cafleet.members.waiting import ring_of, writing
from cafleet.members.worktrees import fetching
from cafleet.roles import Role
from cafleet.store import doorbell, events, format, locks, members
from cafleet.store.connection import Database
from cafleet.store.events import Event
from cafleet.store.private import callers, project
from cafleet.store.private.member import Binding, Occupant, folder_of
from cafleet.store.private.project import Form
from cafleet.system import event_loop, processes, watch
from cafleet.system.backoff import Backoff
from cafleet.system.clock import now
from cafleet.system.concurrency import acquire, first_of
from cafleet.system.locks import Lock

TRIGGERS = {
    Activity.STARTING: Trigger.LAUNCHED,
    Activity.IDLE: Trigger.RESTED,
    Activity.WORKING: Trigger.WORKED,
    Activity.BLOCKED: Trigger.PROMPTED,
    Activity.FAILED: Trigger.ERRED,
    Activity.EXITED: Trigger.ENDED,
    Activity.GONE: Trigger.LOST,
    Activity.UNKNOWN: Trigger.OBSCURED,
}
LOOK_SECONDS = 30  # with no sign of a change, as when the agent is suspended
HANDOVER_SECONDS = 5  # for the actor of an agent that was just replaced to notice
REPORT_SECONDS = 10


class Life(Actor, table=MEMBER):
    """Looks at a member whenever its pane has output, and stores each change of its state."""

    logs_every_step = False

    def __init__(
        self, db: Database, binding: Binding, bell: doorbell.Bell, record: RecordEvent
    ) -> None:
        super().__init__(f"member {binding.member_id}")
        self.db, self.binding, self.bell, self.record = db, binding, bell, record
        self.member_id = binding.member_id
        self.seen: Observation | None = None
        self.has_looked = False
        self.rested = trio.Event()
        # A working agent draws all the time, so looks come further apart while nothing changes.
        self.pauses = Backoff(0.1, 1)
        self.output: Callable[[], Awaitable[None]] | None = None
        self._watches = ExitStack()

    async def follow(self) -> None:
        """Run the machine, going on from the state that an earlier actor stored."""
        stored = events.last_state(self.db, self.member_id, MEMBER.name)
        with self._watches:
            await self.run(next((state for state in ANY if str(state) == stored), None))

    async def _watching(self) -> Trigger:
        if self.seen and self.seen.is_lost and not self._is_running():
            await self._report_end(self.seen)
            return Trigger.RELEASED
        if self.has_looked:
            await self._until_change()
        self.has_looked = True
        if not self._is_still_ours():
            return Trigger.RELEASED
        self.seen = await self._look()
        if self.seen.is_lost:
            self.tidy()
        elif self.seen.activity is not Activity.WORKING:
            self.rested.set()
        if self.binding.role is Role.MONITOR and not self.seen.is_lost:
            alerts.report_dead_loop(self.db, self.binding.fleet_id)
        return TRIGGERS[self.seen.activity]

    starting = idle = working = blocked = failed = exited = gone = unknown = _watching

    def moved(self, transition: Transition) -> None:
        source, trigger, target = transition
        if target in (source, State.UNWATCHED):
            self.trail.pop()
            return
        self.pauses.reset()
        self.leave_trail(folder_of(self.db.real_path, self.member_id))
        reason = self.faults[source] if trigger is FAILED else self.seen and self.seen.detail
        self.record(MEMBER.name, transition, str(reason))

    def tidy(self) -> None:
        """Clear away the placeholders that its sandbox has left."""
        with suppress(CafleetError, OSError):
            exposure.tidy(callers.member_key(self.db.real_path, self.member_id))

    async def tidy_at_rest(self) -> None:
        """Tidy after each rest, once what its last command left is old enough to go."""
        while True:
            await self.rested.wait()
            self.rested = trio.Event()
            await trio.sleep(placeholders.GRACE_SECONDS)
            self.tidy()

    def _is_still_ours(self) -> bool:
        """False once the member has been deleted, or restarted in another pane."""
        binding = bindings.load(self.db, self.member_id)
        is_bound = binding is not None and binding.pane == self.binding.pane
        return is_bound and members.find_active(self.db, self.member_id) is not None

    def _pid(self) -> int:
        known = bindings.agent_process(self.db, self.binding)
        return known.pid if known else self.binding.pane.pid

    def _is_running(self) -> bool:
        known = bindings.agent_process(self.db, self.binding)
        return bool(processes.find(known) if known else processes.running(self.binding.pane.pid))

    async def _look(self) -> Observation:
        try:
            with trio.fail_after(LOOK_SECONDS):
                seen = await observation.look(self.db, self.binding)
        except (MultiplexerError, trio.TooSlowError) as error:
            if not self._is_running():
                return Observation(Activity.EXITED, observation.AGENT_ENDED)
            return Observation(Activity.UNKNOWN, str(error) or "its multiplexer does not answer")
        has_screen = self.binding.occupant is Occupant.AGENT
        if has_screen and not self.output and seen.view and seen.view.tty:
            self.output = self._watches.enter_context(watch.writes_to(seen.view.tty))
            return await self._look()  # for what was drawn before the watch began
        return seen

    async def _until_change(self) -> None:
        """Wait for output and let it settle. A ring or the agent's exit cuts that short."""

        async def output_settles() -> None:
            began = trio.current_time()
            is_sure = self.seen and self.seen.activity not in (Activity.STARTING, Activity.UNKNOWN)
            with trio.move_on_after(LOOK_SECONDS if is_sure else LOOK_SECONDS / 10):
                await (self.output or trio.sleep_forever)()
            if trio.current_time() - began > 1:
                self.pauses.reset()
            await trio.sleep(self.pauses.next())

        await trio.sleep(0.02)  # whatever goes wrong below, this is no busy loop
        exits = partial(processes.wait_for_exit, self._pid())
        await first_of(output_settles, partial(ring_of, self.bell), exits)

    async def _report_end(self, seen: Observation) -> None:
        """Tell the Director if this was its monitor, unless somebody is replacing that."""
        member = members.find_active(self.db, self.member_id)
        # When the whole server has gone, so has the Director, and `up` brings both back.
        if self.binding.role is not Role.MONITOR or seen.activity is Activity.GONE:
            return
        with trio.move_on_after(REPORT_SECONDS), suppress(CafleetError):
            while (
                member
                and member.placement
                and locks.pane_lock(self.db.real_path, member.placement).is_held()
            ):
                await trio.sleep(0.05)
            async with writing(self.db):
                if member and self._is_still_ours():
                    alerts.monitor_ended(self.db, member.fleet_id, "its pane has closed")


async def accompany(db: Database, binding: Binding) -> None:
    """Run a member's machines until its agent ends, and store their events as they come."""
    member_id = binding.member_id
    to_store, stored = trio.open_memory_channel[Event](math.inf)

    def record(machine: str, transition: Transition, reason: str | None) -> None:
        source, trigger, target = map(str, transition)
        event = Event(
            at=now(), machine=machine, source=source, trigger=trigger, state=target, reason=reason
        )
        to_store.send_nowait(event)

    async def store_events() -> None:
        async for event in stored:
            # Neither a full disk nor a lock that stands still may end the actor.
            with trio.move_on_after(REPORT_SECONDS), suppress(CafleetError):
                async with writing(db):
                    events.record(db, member_id, event)

    async def follow_life() -> None:
        with doorbell.listen(db.real_path, doorbell.life(member_id)) as bell:
            life = Life(db, binding, bell, record)
            await first_of(life.follow, life.tidy_at_rest)

    async def deliver() -> None:
        with doorbell.listen(db.real_path, doorbell.delivery(member_id)) as bell:
            await Delivery(db, member_id, bell, record).run()

    jobs: list[Callable[[], Awaitable[None]]] = [follow_life]
    if binding.occupant is Occupant.AGENT:  # a link passes its member's mail on by itself
        jobs.append(deliver)
    if (
        tree := project.worktree_file(db.real_path, member_id).read_if_whole()
    ) and tree.form is Form.OWN:
        jobs.append(partial(fetching.follow, db, member_id, tree))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(store_events)
        with to_store:
            await first_of(*jobs)


async def main(database: str, member_id: int) -> None:
    """Be a member's one actor, unless it has one or has been deleted."""
    folder = folder_of(database, member_id)
    if not folder.binding.exists():
        return
    with trio.move_on_after(HANDOVER_SECONDS) as handover:
        await acquire(Lock(folder.file("actor.lock")))
    if not handover.cancelled_caught:
        db = format.connect(database)
        if binding := bindings.load(db, member_id):
            await accompany(db, binding)


if __name__ == "__main__":
    gc.freeze()
    event_loop.run_in_background(partial(main, sys.argv[1], int(sys.argv[2])))
