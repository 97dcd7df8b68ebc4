"""The creation machine's actor, and the sweep that finishes what a killed creator left.

The creator takes a lock in the transaction that registers the member, and removes its file when
the member is whole or wholly undone. A file that nobody holds is therefore a rollback to be run.
"""

from typing import Literal, NamedTuple

import trio

from cafleet import panes
from cafleet.actors.runner import Actor, Transition
from cafleet.errors import CafleetError, UsageError
from cafleet.machines.creation import CREATION, State, Trigger
from cafleet.members import (
    bindings,
    commands,
    launcher,
    launching,
    projects,
    specs,
    stopping,
)
from cafleet.members.commands import Prepared
from cafleet.members.registration import Register
from cafleet.members.waiting import writing
from cafleet.members.worktrees import making, removing, setup
from cafleet.panes import Site
from cafleet.panes.base import Location
from cafleet.store import fleets, members
from cafleet.store.connection import Database
from cafleet.store.private import project
from cafleet.store.private.database import DatabaseFolder
from cafleet.store.private.member import MemberFolder, MemberSpec, NewFleet, StartMode, folder_of
from cafleet.store.records import Member, Placement
from cafleet.system import output
from cafleet.system.clock import now
from cafleet.system.locks import Lock


class Order(NamedTuple):
    """Whom to create, how it gets its rows, and where its pane goes."""

    spec: MemberSpec
    register: Register
    site: Site


class Creation(Actor, table=CREATION):
    """Creates one member. With no order, it can only roll one back."""

    def __init__(self, db: Database, order: Order | None) -> None:
        super().__init__("a new member")
        self.db, self._order = db, order
        self.registered = trio.Event()  # or failed to be
        self.fleet_id = self.member_id = 0  # until it is registered; no row has these
        self.lock: Lock | None = None
        self._prepared: Prepared | None = None
        self._location: Location | None = None

    async def create(self) -> Member:
        """Run the machine, and return the member or raise what went wrong."""
        if await self.run() is State.CREATED:
            self.leave_trail(self._folder)
            return members.active(self.db, self.member_id)
        primary = next(iter(self.faults.values()))
        category = UsageError if isinstance(primary, UsageError) else CafleetError
        raise category("\n".join(self._describe_faults())) from primary

    async def roll_back(self, member_id: int, lock: Lock) -> None:
        """Undo the creation that a lock stands for, from as far as it can have come."""
        self.member_id, self.lock, self.subject = member_id, lock, f"member {member_id}"
        await self.run(State.KILLING)

    async def registering(self) -> Literal[Trigger.REGISTERED]:
        spec, register, site = self._ordered
        pending = Placement(
            backend=site.multiplexer.name,
            mux_session=site.near.session if site.near else "",
            mux_window_id=site.near.window if site.near else "",
            mux_pane_id=None,
            coding_agent=spec.agent,
            created_at=now(),
        )
        async with writing(self.db):
            self.fleet_id, self.member_id, creates_fleet = register(self.db, spec, pending)
            self.subject = f"member {self.member_id}"
            if creates_fleet:
                self._folder.new_fleet.write(NewFleet(fleet_id=self.fleet_id))
            self.lock = DatabaseFolder(self.db.real_path).creation_locks.lock(str(self.member_id))
            self.lock.create_held()
        return Trigger.REGISTERED

    async def branching(self) -> Literal[Trigger.BRANCHED]:
        spec = self._ordered.spec
        await making.add(self.db, self.fleet_id, self.member_id, spec)
        return Trigger.BRANCHED

    async def equipping(self) -> Literal[Trigger.EQUIPPED]:
        await setup.run(self.db, self.member_id, self._ordered.spec, output.warn)
        return Trigger.EQUIPPED

    def rendering(self) -> Literal[Trigger.RENDERED]:
        db, spec = self.db, self._ordered.spec
        self._prepared = commands.prepare(db, self.fleet_id, self.member_id, spec, StartMode.NEW)
        specs.save(db, self.fleet_id, self.member_id, spec)
        return Trigger.RENDERED

    async def splitting(self) -> Literal[Trigger.SPLIT]:
        assert self._prepared
        site = self._ordered.site
        self._location = await launching.open_pane(self.db, self._prepared, site, self._argv)
        return Trigger.SPLIT

    async def launching(self) -> Literal[Trigger.LAUNCHED]:
        assert self._location
        await panes.owner(self._location.pane).launch(self._location.pane, self._argv)
        return Trigger.LAUNCHED

    async def placing(self) -> Literal[Trigger.PLACED]:
        assert self._prepared and self._location and self.lock
        await launching.place(self.db, self._prepared, self._location)
        self.lock.discard()
        return Trigger.PLACED

    async def killing(self) -> Literal[Trigger.KILLED]:
        self._folder.launch.forget()  # so that a launcher which outlives this starts nothing
        if self._location:
            await panes.owner(self._location.pane).close(self._location.pane)
        else:
            await stopping.stop_agent(self.db, self.member_id)
        return Trigger.KILLED

    async def deregistering(self) -> Literal[Trigger.DEREGISTERED]:
        async with writing(self.db):
            members.deregister(self.db, self.member_id)
        return Trigger.DEREGISTERED

    async def pruning(self) -> Literal[Trigger.PRUNED]:
        await removing.remove(self.db, self.member_id)
        return Trigger.PRUNED

    async def dissolving(self) -> Literal[Trigger.DISSOLVED]:
        new_fleet = self._folder.new_fleet.read()
        assert new_fleet
        self.fleet_id = new_fleet.fleet_id
        async with writing(self.db):
            director = fleets.director(self.db, self.fleet_id)
            fleets.delete(self.db, self.fleet_id)
        binding = director and bindings.load(self.db, director.member_id)
        if binding and binding.fleet_id == self.fleet_id:
            bindings.forget(self.db, binding.member_id)
        projects.forget(self.db.real_path, self.fleet_id)
        return Trigger.DISSOLVED

    def forgetting(self) -> Literal[Trigger.FORGOTTEN]:
        if self.lock and {State.DEREGISTERING, State.DISSOLVING} & self.faults.keys():
            self.lock.release()  # its file stays, so the next command tries again
        elif self.lock:
            bindings.forget(self.db, self.member_id)
            self.lock.discard()
        return Trigger.FORGOTTEN

    def wants_worktree(self) -> bool:
        return self._ordered.spec.worktree and not self._ordered.spec.host

    def has_worktree(self) -> bool:
        return project.worktree_file(self.db.real_path, self.member_id).exists()

    def creates_fleet(self) -> bool:
        return self._folder.new_fleet.read() is not None

    def moved(self, transition: Transition) -> None:
        self.registered.set()

    @property
    def _ordered(self) -> Order:
        assert self._order
        return self._order

    @property
    def _folder(self) -> MemberFolder:
        return folder_of(self.db.real_path, self.member_id)

    @property
    def _argv(self) -> list[str]:
        assert self.lock
        return launcher.argv(self._folder, self.lock)

    def _describe_faults(self) -> list[str]:
        """Each fault in the contract's words."""
        pane = self._location.pane.id if self._location else ""
        forms: dict[object, str] = {
            State.SPLITTING: (
                "tmux split-window failed: {}\npane ID unknown; pane cleanup unconfirmed"
            ),
            State.LAUNCHING: "tmux split-window failed: {}",
            State.PLACING: "placement update failed: {}",
            State.KILLING: f"cleanup failed for pane {pane}: {{}}",
            State.DEREGISTERING: f"cleanup failed for member {self.member_id}: {{}}",
            State.PRUNING: f"cleanup failed for member {self.member_id}: {{}}",
            State.DISSOLVING: f"cleanup failed for fleet {self.fleet_id}: {{}}",
        }
        return [
            str(fault)
            if isinstance(fault, launching.VanishedError)
            else forms.get(state, "{}").format(fault)
            for state, fault in self.faults.items()
        ]


async def sweep(db: Database) -> None:
    """Roll back every creation whose creator was killed."""
    locks = DatabaseFolder(db.real_path).creation_locks
    for member_id in locks.numbers():
        lock = locks.lock(str(member_id))
        with trio.move_on_after(1):  # a launcher holds it for an instant, to learn that it is free
            while not lock.take(create=False) and lock.is_abandoned():
                await trio.sleep(0.01)
        if lock.is_ours:
            await Creation(db, None).roll_back(member_id, lock)
