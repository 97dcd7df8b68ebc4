"""Creating members."""

import time
from collections.abc import Callable

import trio

from cafleet import agents, panes
from cafleet.actors import hosts, launcher, launches, plans, prompts, seats, worktrees
from cafleet.actors.plans import Plan
from cafleet.actors.runner import Actor
from cafleet.actors.waiting import holding
from cafleet.errors import CafleetError, UsageError
from cafleet.machines.creation import CREATION
from cafleet.panes import Site
from cafleet.panes.base import Location
from cafleet.store import approvals, fleets, members, monitors, private, unfinished
from cafleet.store.connection import Database
from cafleet.store.locks import Lock
from cafleet.store.records import Fleet, Member, Placement, now


class Creation(Actor):
    table = CREATION
    founds = restarts = False

    def __init__(self, db: Database, fleet_id: int, plan: Plan, site: Site) -> None:
        super().__init__()
        self.db, self.fleet_id, self.plan, self.site = db, fleet_id, plan, site
        self.registered = trio.Event()  # or failed to be
        self.member_id: int
        self.marker: Lock
        self.folder: private.Folder
        self.location: Location

    @property
    def pending(self) -> Placement:
        session, window = self.site.near[:2] if self.site.near else ("", "")
        return Placement(self.site.multiplexer.name, session, window, None, self.plan.agent, now())

    @property
    def ids(self) -> prompts.Ids:
        director_id = fleets.get(self.db, self.fleet_id).director_member_id
        return prompts.Ids(self.fleet_id, self.member_id, director_id, self.plan.agent)

    def moved(self, source: str, trigger: str, target: str) -> None:
        self.registered.set()

    async def create(self) -> Member:
        if await self.run() == "created":
            self.leave_trail(self.folder)
            return members.active(self.db, self.member_id)
        primary = next(iter(self.faults.values()))
        category = UsageError if isinstance(primary, UsageError) else CafleetError
        raise category("\n".join(map(self._describe, self.faults))) from primary

    def register(self) -> int:
        """The member's rows, inside the transaction of `registering`."""
        fleet = joinable(self.db, self.fleet_id)
        if not members.find_active(self.db, fleet.director_member_id or 0):
            raise CafleetError(
                f"fleet {fleet.fleet_id}'s root Director (member {fleet.director_member_id})"
                " is not active."
            )
        monitors.check_room(self.db, self.fleet_id, self.plan.role)
        about = self.plan.name, self.plan.description
        member_id = members.register(self.db, self.fleet_id, *about, self.pending)
        if self.plan.role == "monitor":
            monitors.appoint(self.db, self.fleet_id, member_id, self.plan.built_in, self.founds)
        return member_id

    async def registering(self) -> str:
        with self.db.transaction():
            self.member_id = self.register()
            self.folder = private.of_member(self.db.real_path, self.member_id)
            self.folder.remove()  # of a database that once had this path
            if self.founds:
                self.folder.write("founding", self.fleet_id)
            self.marker = unfinished.marker(self.db, self.member_id)
            self.marker.take(wait=True)
        return "registered"

    async def branching(self) -> str:
        await worktrees.add(self.db, self.fleet_id, self.member_id, self.plan.name, self.plan.cwd)
        return "branched"

    async def rendering(self) -> str:
        launches.write(self.db, self.ids, self.plan, self.marker.path)
        plans.save(self.db, self.fleet_id, self.member_id, self.plan)
        return "rendered"

    async def splitting(self) -> str:
        multiplexer, near = self.site
        group, argv = f"fleet-{self.fleet_id}", launcher.argv(self.folder)
        # Creators that measured a window at the same time would all find room in it.
        async with holding(private.of_database(self.db.real_path).lock("layout.lock")):
            if near and self.plan.role != "director":
                self.location = await multiplexer.open(near, group, argv)
            else:
                self.location = await multiplexer.open_apart(near, f"ca{group}", argv)
        return "split"

    async def launching(self) -> str:
        pane = self.location.pane
        await panes.owner(pane).launch(pane, launcher.argv(self.folder))
        return "launched"

    async def placing(self) -> str:
        program = seats.BUILT_IN if self.plan.built_in else self.plan.agent
        program = seats.LINK if self.plan.host else program
        seats.save(
            self.db, seats.Seat(self.member_id, self.location.pane, program, True, time.time())
        )
        placement = seats.placement(self.location, self.plan.agent)
        if not members.place(self.db, self.member_id, placement):
            raise _Vanished("placement row vanished before pane-id patch")
        unfinished.finish(self.marker)
        return "placed"

    async def killing(self) -> str:
        await panes.owner(self.location.pane).close(self.location.pane)
        return "killed"

    async def deregistering(self) -> str:
        members.deregister(self.db, self.member_id)
        if not self.founds:
            self._forget()
        return "deregistered"

    async def pruning(self) -> str:
        await worktrees.remove(self.db, self.member_id)
        return "pruned"

    async def dissolving(self) -> str:
        fleets.delete(self.db, self.fleet_id)
        self._forget()
        return "dissolved"

    def _forget(self) -> None:
        """Last of all: until now, the next command would finish the rollback."""
        self.folder.remove()
        unfinished.finish(self.marker)

    def _describe(self, state: str) -> str:
        fault = self.faults[state]
        if state == "splitting":
            return f"tmux split-window failed: {fault}\npane ID unknown; pane cleanup unconfirmed"
        if state == "launching":
            return f"tmux split-window failed: {fault}"
        if state == "placing" and not isinstance(fault, _Vanished):
            return f"placement update failed: {fault}"
        if state == "killing":
            return f"cleanup failed for pane {self.location.pane.id}: {fault}"
        if state in ("deregistering", "pruning"):
            return f"cleanup failed for member {self.member_id}: {fault}"
        if state == "dissolving":
            return f"cleanup failed for fleet {self.fleet_id}: {fault}"
        return str(fault)


class _Vanished(CafleetError):
    pass


def joinable(db: Database, fleet_id: int) -> Fleet:
    if not (fleet := fleets.find(db, fleet_id)):
        raise UsageError(f"Fleet '{fleet_id}' not found.")
    if fleet.deleted_at:
        raise CafleetError(f"fleet {fleet_id} is deleted")
    if fleet.director_member_id is None:
        raise CafleetError(
            f"fleet {fleet_id} has no root Director recorded; re-create the fleet with"
            " 'cafleet fleet create'."
        )
    return fleet


def inherited_agent(db: Database, fleet: Fleet) -> str:
    director_id = fleet.director_member_id or 0
    director = members.find_active(db, director_id)
    director = director if director and director.fleet_id == fleet.fleet_id else None
    if director and director.placement:
        return director.placement.coding_agent
    why = "has no placement row recording its backend"
    why = why if director else f"not found in fleet {fleet.fleet_id}"
    raise CafleetError(
        f"cannot resolve the member's coding agent: Director {director_id} {why}."
        " Re-run with an explicit --coding-agent."
    )


async def check_startable(plan: Plan) -> None:
    if plan.host:
        approvals.check_approved(plan.host)
        await hosts.ask(plan.host, do="check", plan=plan._replace(prompt="")._asdict())
    elif not plan.built_in:
        agents.named(plan.agent).check_installed()
        if plan.worktree:
            await worktrees.repository(plan.cwd)


async def create_member(
    db: Database, fleet_id: int, plan: Plan, read_prompt: Callable[[], str]
) -> Member:
    """The checks come in the contract's order, and the prompt is read only at its turn."""
    fleet = joinable(db, fleet_id)
    agent = agents.named(plan.agent or inherited_agent(db, fleet))
    agent.check_options(plan.model, plan.effort)
    monitors.check_room(db, fleet_id, plan.role)
    plan = plan._replace(agent=agent.name, prompt=read_prompt())
    near = await panes.own_location()
    await check_startable(plan)
    return await Creation(db, fleet_id, plan, Site.beside(near)).create()
