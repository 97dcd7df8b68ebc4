"""One pass of supervision: look once, ask the policy, and store its alerts."""

import time
from typing import NamedTuple

import trio

from cafleet import settings
from cafleet.activity import Activity
from cafleet.agents import resets
from cafleet.members import alerts, policy, status
from cafleet.members.policy import Decision, Facts, Memory, Thresholds
from cafleet.members.status import Surveyed
from cafleet.members.waiting import writing
from cafleet.roles import Role
from cafleet.store import doorbell, fleets, incidents, locks, members
from cafleet.store.connection import Database
from cafleet.store.records import Member


class Finding(NamedTuple):
    """A member about which the policy has decided something."""

    row: Surveyed
    before: Memory
    decision: Decision

    @property
    def summary(self) -> str | None:
        """The alert in one sentence, if there is one."""
        alert = self.decision.alert
        return alert and alerts.describe(self.row.member, self.row.seen.activity, alert.evidence)


class Review(NamedTuple):
    """What a pass found. Its pings and its calls to the person are still to be made."""

    rows: list[Surveyed]
    findings: list[Finding]


class Supervisor:
    """Supervises one fleet, whose ticks are so many seconds apart."""

    def __init__(self, db: Database, fleet_id: int, tick: int) -> None:
        self.db, self.fleet_id = db, fleet_id
        self.thresholds = Thresholds(
            quiet=tick * 0.9,  # two ticks running, give or take their jitter
            held=settings.count("CAFLEET_MONITOR_HELD_SECONDS", 120),
            stalled=settings.count("CAFLEET_MONITOR_STALL_SECONDS", 1800),
        )
        # The wall clock, which a later run can compare with, but without its jumps.
        self._epoch = time.time() - trio.current_time()

    async def review(self) -> Review:
        """Make one pass. An alert and its memory are one commit, so none is lost or repeated."""
        rows = await status.survey(self.db, self.fleet_id)
        status.start_missing_actors(self.db, (row.seen for row in rows))
        if findings := self._decide([row for row in rows if row.member.kind is not Role.MONITOR]):
            async with writing(self.db):
                for finding in findings:
                    self._store(finding)
        return Review(rows=rows, findings=findings)

    async def note_failed_ping(self, finding: Finding) -> None:
        """Remember that a ping did not go in, so that the next pass tries again."""
        memory = policy.after_failed_ping(finding.before, finding.decision.memory)
        async with writing(self.db):
            incidents.remember(self.db, finding.row.member.member_id, memory._asdict())

    def _decide(self, rows: list[Surveyed]) -> list[Finding]:
        db, now = self.db, self._epoch + trio.current_time()
        ids = [row.member.member_id for row in rows]
        memories = incidents.memories(db, self.fleet_id)
        mail = incidents.mail(db, ids, fleets.get(db, self.fleet_id).director_member_id)
        listening = doorbell.with_listeners(db.real_path, set(map(doorbell.inbox, ids)))
        findings = []
        for row in rows:
            member_id, state, detail = row.member.member_id, row.status.state, row.status.detail
            facts = Facts(
                member_id=member_id,
                activity=state,
                detail=detail,
                progress=row.seen.progress,
                held=row.status.held,
                listening=doorbell.inbox(member_id) in listening,
                resets_at=resets.reset_time(detail, now) if state is Activity.FAILED else None,
                **mail[member_id]._asdict(),
            )
            memory = Memory(**memories.get(member_id, {}))
            decision = policy.decide(facts, memory, now, self.thresholds)
            is_expected = decision.alert and self._is_being_replaced(row.member)
            if decision != Decision(memory) and not is_expected:
                findings.append(Finding(row=row, before=memory, decision=decision))
        return findings

    def _is_being_replaced(self, member: Member) -> bool:
        """Whether somebody is deleting or restarting it, so that its exit is no news."""
        if not (member.placement and member.pane_id):
            return False
        is_locked = locks.pane_lock(self.db.real_path, member.placement).is_held()
        return is_locked or members.find_active(self.db, member.member_id) != member

    def _store(self, finding: Finding) -> None:
        member, alert = finding.row.member, finding.decision.alert
        incidents.remember(self.db, member.member_id, finding.decision.memory._asdict())
        if alert and member.kind is not Role.DIRECTOR:
            alerts.tell_director(self.db, self.fleet_id, f"{finding.summary} {alert.remedy}")
