"""The removal machine's actor."""

from enum import Enum, auto
from typing import Literal, NamedTuple

from cafleet import panes
from cafleet.actors.runner import Actor, Transition
from cafleet.errors import CafleetError, DeadlineError
from cafleet.machines.removal import REMOVAL, State, Trigger
from cafleet.members import bindings, projects, remote, stopping, tokens
from cafleet.members.stopping import Stopped
from cafleet.members.waiting import writing
from cafleet.members.worktrees import removing
from cafleet.roles import Role
from cafleet.store import fleets, locks, members
from cafleet.store.connection import Database
from cafleet.store.private import project
from cafleet.store.private.member import folder_of
from cafleet.store.records import Member
from cafleet.system.concurrency import acquire
from cafleet.system.locks import Lock


class Scope(Enum):
    """What a removal's id names."""

    MEMBER = auto()  # one that is on the roster
    REMAINS = auto()  # whatever is left of a member, on the roster or not
    FLEET = auto()  # whose panes stay open, as the contract has it


class Removed(NamedTuple):
    """What a removal did."""

    members: list[Member]  # those that it took off the roster
    pane_status: str
    remarks: list[str]  # what the user should know
    kept_worktree: str | None


class Removal(Actor, table=REMOVAL):
    """Removes a member or a fleet, under the locks of its panes."""

    def __init__(self, db: Database, scope: Scope, target_id: int) -> None:
        super().__init__(f"{'fleet' if scope is Scope.FLEET else 'member'} {target_id}")
        self.db, self.scope, self.target_id = db, scope, target_id
        self.members: list[Member] = []
        self.locks: list[Lock] = []
        self.awaited: int | None = None  # whose lock is being waited for
        self.stopped = Stopped(fate="killed")
        self.remarks: list[str | None] = []

    async def remove(self) -> Removed:
        """Run the machine, and return what it did or raise why it could not."""
        if await self.run() is State.KEPT:
            raise self._refusal()
        member = self.members[0] if self.members else None
        pane_status = "(pending — no pane)" if member and member.placement else "(no placement)"
        if member and member.pane_id:
            pane_status = f"{member.pane_id} ({self.stopped.fate})"
        tree = None if self.is_fleet() else project.worktrees(self.db.real_path).get(self.target_id)
        return Removed(
            members=self.members,
            pane_status=pane_status,
            remarks=list(filter(None, self.remarks)),
            kept_worktree=tree.path if tree else None,
        )

    async def locking(self) -> Literal[Trigger.LOCKED]:
        while True:
            self.releasing()
            self.members = self._concerned()
            wanted = [
                (locks.pane_lock(self.db.real_path, member.placement), member.member_id)
                for member in self.members
                if member.placement and member.pane_id
            ]
            # Everyone takes them in the same order, so no two deleters wait for each other.
            for lock, self.awaited in sorted(wanted, key=lambda pair: pair[0].path):
                if all(lock.path != taken.path for taken in self.locks):
                    self.locks.append(lock)
                    await acquire(lock)
            self.awaited = None
            if self._is_unchanged():
                return Trigger.LOCKED

    async def closing(self) -> Literal[Trigger.CLOSED]:
        db, member_id = self.db, self.target_id
        is_unbound = self.scope is Scope.MEMBER and not bindings.load(db, member_id)
        if is_unbound and not tokens.carriers_of_member(db.real_path, member_id):
            await bindings.find(db, self.members[0])  # another tool may have started it
        self.stopped = await stopping.stop_agent(db, member_id)
        self.remarks.append(self.stopped.remark)
        return Trigger.CLOSED

    async def recalling(self) -> Literal[Trigger.RECALLED]:
        assignment = remote.assignment_of(self.db, self.target_id)
        assert assignment
        reply = await remote.ask_about(assignment, remote.Action.STOP)
        self.remarks.append(reply.remark)
        # It is still on the roster, so what it had queued can be stored.
        for outgoing in reply.unsent:
            async with writing(self.db):
                stored = remote.store_outgoing(self.db, self.target_id, outgoing)
            if isinstance(stored, CafleetError):
                self.remarks.append(
                    f"Member {self.target_id} had queued this ({stored}):\n{outgoing.text}"
                )
        return Trigger.RECALLED

    async def deregistering(self) -> Literal[Trigger.DEREGISTERED, Trigger.CHANGED]:
        async with writing(self.db):
            if self._concerned() != self.members:
                return Trigger.CHANGED
            if self.is_fleet():
                fleets.delete(self.db, self.target_id)
            elif self.members:
                members.deregister(self.db, self.target_id)
        return Trigger.DEREGISTERED

    def forgetting(self) -> Literal[Trigger.FORGOTTEN]:
        try:
            if self.is_fleet():
                self._forget_fleet()
            else:
                bindings.forget(self.db, self.target_id)
        finally:
            while self.locks:
                self.locks.pop().discard()
        return Trigger.FORGOTTEN

    async def tidying(self) -> Literal[Trigger.TIDIED]:
        if closed := self.stopped.closed:
            await panes.owner(closed.pane).tidy(closed)
        return Trigger.TIDIED

    async def pruning(self) -> Literal[Trigger.PRUNED]:
        self.remarks.append((await removing.remove(self.db, self.target_id)).remark)
        return Trigger.PRUNED

    def releasing(self) -> Literal[Trigger.RELEASED]:
        while self.locks:
            self.locks.pop().release()
        return Trigger.RELEASED

    def is_fleet(self) -> bool:
        return self.scope is Scope.FLEET

    def is_remote(self) -> bool:
        return folder_of(self.db.real_path, self.target_id).assignment.exists()

    def moved(self, transition: Transition) -> None:
        """Note the faults that do not stop a removal."""
        if not (fault := self.faults.get(transition.source)):
            return
        member_id = self.target_id
        if transition.source is State.RECALLING:
            self.remarks.append(f"Could not end the agent of member {member_id}: {fault}")
            if away := folder_of(self.db.real_path, member_id).assignment.read_if_whole():
                socket = f".local/state/cafleet/tmux-{away.key}"
                self.remarks.append(
                    f"End it later with: ssh {away.host} tmux -S {socket} kill-server"
                )
        elif transition.source is State.TIDYING:
            self.remarks.append(
                f"Member {member_id} was deregistered; optional layout restoration failed: {fault}"
            )
        elif transition.source in (State.FORGETTING, State.PRUNING):
            self.remarks.append(f"Could not clear up after {self.subject}: {fault}")

    def _concerned(self) -> list[Member]:
        """Who is to go, as the database has them now."""
        if self.scope is Scope.FLEET:
            return members.roster(self.db, self.target_id)
        if self.scope is Scope.REMAINS:
            found = members.find_active(self.db, self.target_id)
            return [found] if found else []
        member = members.active(self.db, self.target_id)
        if member.kind is Role.DIRECTOR:
            raise CafleetError(
                "cannot deregister the root Director; use 'cafleet fleet delete' instead"
            )
        return [member]

    def _is_unchanged(self) -> bool:
        """Whether the locks are the right ones. If not, their panes have gone, and so may they."""
        is_unchanged = False
        try:
            is_unchanged = self._concerned() == self.members
        finally:
            while self.locks and not is_unchanged:
                self.locks.pop().discard()
        return is_unchanged

    def _forget_fleet(self) -> None:
        """Forget the members that cafleet did not start. `down` still needs the others."""
        for member in self.members:
            binding = bindings.load(self.db, member.member_id)
            if binding and not binding.token and binding.fleet_id == self.target_id:
                bindings.forget(self.db, member.member_id)
        known = projects.records_of(self.db.real_path, self.target_id).project.read_if_whole()
        if known and not known.by_up:
            projects.forget(self.db.real_path, self.target_id)

    def _refusal(self) -> CafleetError:
        """The first fault, in the contract's words."""
        state, fault = next(iter(self.faults.items()))
        member = self.members[0] if self.members else None
        if state is State.LOCKING and isinstance(fault, DeadlineError):
            busy = "pane input remained busy for 5 seconds"
            if self.is_fleet():
                return CafleetError(
                    f"{self.subject} {busy} at member {self.awaited}; fleet was not deleted."
                )
            return CafleetError(f"{self.subject}'s {busy}; member was not deleted.")
        if state is State.LOCKING and self.awaited:
            return CafleetError(f"member {self.awaited} pane input: {fault}")
        if state is State.CLOSING and member and member.placement:
            return CafleetError(
                f"kill_pane failed for pane {member.pane_id}: {fault}. The"
                f" {member.placement.backend} server may be unreachable. Verify with"
                " 'cafleet doctor', then re-run the command."
            )
        if state is State.DEREGISTERING and (closed := self.stopped.closed):
            return CafleetError(f"pane {closed.pane.id} was closed, but deregister failed: {fault}")
        return fault
