"""Creating members."""

import time
from collections.abc import Callable

from cafleet import agents, panes
from cafleet.actors import launcher, plans, prompts, seats
from cafleet.actors.plans import Plan
from cafleet.actors.runner import Actor
from cafleet.actors.waiting import holding
from cafleet.errors import CafleetError, UsageError
from cafleet.machines.creation import CREATION
from cafleet.panes.base import Location
from cafleet.store import fleets, members, monitors, private, unfinished
from cafleet.store.connection import Database
from cafleet.store.locks import Lock
from cafleet.store.records import Fleet, Member


class Creation(Actor):
    table = CREATION
    founds = False

    def __init__(self, db: Database, fleet_id: int, plan: Plan, near: Location) -> None:
        super().__init__()
        self.db, self.fleet_id, self.plan, self.near = db, fleet_id, plan, near
        self.multiplexer = panes.owner(near.pane)
        self.member_id: int
        self.marker: Lock
        self.folder: private.Folder
        self.location: Location

    async def create(self) -> Member:
        if await self.run() == "created":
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
        pending = seats.placement(self.near, self.plan.agent)._replace(mux_pane_id=None)
        about = self.plan.name, self.plan.description
        member_id = members.register(self.db, self.fleet_id, *about, pending)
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

    async def rendering(self) -> str:
        values = {
            "fleet_id": self.fleet_id,
            "member_id": self.member_id,
            "director_member_id": fleets.get(self.db, self.fleet_id).director_member_id,
            "coding_agent": self.plan.agent,
        }
        plan = self.plan._replace(prompt=prompts.render(self.plan.prompt, values))
        plans.write_launch(self.db, self.fleet_id, self.member_id, plan)
        return "rendered"

    async def splitting(self) -> str:
        # Creators that measured a window at the same time would all find room in it.
        async with holding(private.of_database(self.db.real_path).lock("layout.lock")):
            group, argv = f"fleet-{self.fleet_id}", launcher.argv(self.folder)
            self.location = await self.multiplexer.open(self.near, group, argv)
        return "split"

    async def launching(self) -> str:
        await self.multiplexer.launch(self.location.pane, launcher.argv(self.folder))
        return "launched"

    async def placing(self) -> str:
        program = seats.BUILT_IN if self.plan.built_in else self.plan.agent
        seats.save(
            self.db, seats.Seat(self.member_id, self.location.pane, program, True, time.time())
        )
        placement = seats.placement(self.location, self.plan.agent)
        if not members.place(self.db, self.member_id, placement):
            raise _Vanished("placement row vanished before pane-id patch")
        unfinished.finish(self.marker)
        return "placed"

    async def killing(self) -> str:
        await self.multiplexer.close(self.location.pane)
        return "killed"

    async def deregistering(self) -> str:
        members.deregister(self.db, self.member_id)
        self.folder.remove()
        unfinished.finish(self.marker)
        return "deregistered"

    async def dissolving(self) -> str:
        fleets.delete(self.db, self.fleet_id)
        return "dissolved"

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
        if state == "deregistering":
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
    if not plan.built_in:
        agent.check_installed()
    return await Creation(db, fleet_id, plan, near).create()
