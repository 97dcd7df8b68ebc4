"""Supervision's policy: from the facts, a memory and the time, what to do about one member.

It is pure, so it is tested by replaying ticks.
"""

from enum import StrEnum, auto
from typing import NamedTuple

from cafleet.activity import Activity
from cafleet.text import duration


class Thresholds(NamedTuple):
    """How long things may last, in seconds."""

    quiet: float  # an unchanged screen, before it counts as quiet
    held: float  # held mail, or an agent that has not started
    stalled: float  # work with no progress


class Facts(NamedTuple):
    """What one tick knows of a member, from its pane and from its mail."""

    member_id: int
    activity: Activity
    detail: str
    progress: int | None = 0  # a checksum of the conversation; None when there is no screen
    held: str | None = None
    listening: bool = False  # a command of its own is waiting for its mail
    resets_at: float | None = None  # when the usage limit on its screen ends
    newest_unread: int = 0
    newest_told: int = 0
    owed: int = 0
    reply_loop_with: int | None = None


class Incident(StrEnum):
    """A kind of trouble. Each is reported once for as long as it lasts."""

    ENDED = auto()
    BLOCKED = auto()
    FAILED = auto()
    WOKEN = auto()  # it still shows the failure that it was pinged about
    NEVER_STARTED = auto()
    UNSEEN = auto()
    HELD = auto()
    REPLY_LOOP = auto()
    STALLED = auto()
    UNREACHABLE = auto()
    UNANSWERED = auto()


class Memory(NamedTuple):
    """What is kept of a member between ticks."""

    activity: str = ""
    progress: int = 0
    since: float = 0  # when either of those last changed
    held_since: float | None = None
    due_since: float | None = None  # when it got mail that it has not been pinged about
    pinged: int = 0  # the newest message that it was pinged about
    reported: int = 0  # the newest for which the ping did not help
    incident: str | None = None  # the one that has been reported, while it lasts
    occasion: int | None = None  # tells that one from the next of its kind
    resume_at: float | None = None

    def has_reported(self, incident: Incident, occasion: int | None) -> bool:
        """Whether this very incident is the one that was reported."""
        return (self.incident, self.occasion) == (incident, occasion)


class Alert(NamedTuple):
    """What the Director is to be told."""

    incident: Incident
    evidence: str
    remedy: str
    occasion: int | None = None


class Decision(NamedTuple):
    """What to do at this tick."""

    memory: Memory  # as it is once the alert is stored and the ping has gone in
    alert: Alert | None = None
    ping: bool = False


def decide(facts: Facts, memory: Memory, now: float, limits: Thresholds) -> Decision:
    """Report new trouble, ping a quiet member that has work, or do nothing."""
    memory = _updated(facts, memory, now)
    if alert := _trouble(facts, memory, now, limits):
        if not memory.has_reported(alert.incident, alert.occasion):
            memory = memory._replace(incident=alert.incident, occasion=alert.occasion)
            return Decision(memory._replace(resume_at=facts.resets_at), alert)
        if memory.resume_at is not None and now >= memory.resume_at:
            # After this ping, a failure on any later screen is a new one.
            memory = memory._replace(incident=Incident.WOKEN, occasion=facts.progress)
            return Decision(memory._replace(resume_at=None), ping=True)
        if alert.incident is not Incident.UNREACHABLE:
            return Decision(memory)
    elif facts.progress is not None:  # a failed look ends no incident
        memory = memory._replace(incident=None, occasion=None, resume_at=None)

    if not _is_at_rest(facts) or _quiet_for(memory, now) < limits.quiet:
        return Decision(memory)
    # The ping itself changes the screen, so only new mail starts a new quiet period.
    if (cause := _cause(facts)) > memory.pinged:
        return Decision(memory._replace(pinged=cause, since=now, due_since=None), ping=True)
    if cause and memory.reported < memory.pinged:
        return Decision(memory._replace(reported=memory.pinged), _unanswered(facts))
    return Decision(memory)


def after_failed_ping(before: Memory, after: Memory) -> Memory:
    """The memory to keep when a ping did not go in, so that it is tried again."""
    return before._replace(incident=after.incident, occasion=after.occasion)


def _cause(facts: Facts) -> int:
    """The newest message that gives the member something to do."""
    return max(facts.newest_unread, facts.owed)


def _is_at_rest(facts: Facts) -> bool:
    is_still = facts.activity in (Activity.IDLE, Activity.UNKNOWN)
    return is_still and facts.progress is not None and not facts.held


def _quiet_for(memory: Memory, now: float) -> float:
    return now - max(memory.since, memory.due_since or 0)


def _updated(facts: Facts, memory: Memory, now: float) -> Memory:
    def started(earlier: float | None, holds: object) -> float | None:
        return None if not holds else now if earlier is None else min(earlier, now)

    progress = facts.progress or 0
    is_unchanged = (facts.activity, progress) == (memory.activity, memory.progress)
    return memory._replace(
        activity=facts.activity,
        progress=progress,
        since=min(memory.since, now) if is_unchanged else now,
        held_since=started(memory.held_since, facts.held),
        due_since=started(memory.due_since, _cause(facts) > memory.pinged),
    )


def _look(facts: Facts) -> str:
    return f"Look with: cafleet member capture {facts.member_id}"


def _trouble(facts: Facts, memory: Memory, now: float, limits: Thresholds) -> Alert | None:
    """The first of these that holds is the member's incident."""
    member, activity, look = facts.member_id, facts.activity, _look(facts)
    lasted = now - memory.since
    if activity.is_lost:
        remedy = f"Resume it with: cafleet member restart {member}"
        return Alert(Incident.ENDED, facts.detail, remedy)
    if activity is Activity.BLOCKED:
        # Another dialog counts once it holds still, for a person may be typing into this one.
        is_same = lasted < limits.quiet and memory.incident == Incident.BLOCKED
        dialog = memory.occasion if is_same else facts.progress
        return Alert(Incident.BLOCKED, facts.detail, look, occasion=dialog)
    if activity is Activity.FAILED:
        remedy = ("It is pinged once the limit resets. " if facts.resets_at else "") + look
        if memory.has_reported(Incident.WOKEN, facts.progress):
            return Alert(Incident.WOKEN, facts.detail, remedy, occasion=facts.progress)
        return Alert(Incident.FAILED, facts.detail, remedy, occasion=facts.newest_told)
    if activity is Activity.STARTING and lasted >= limits.held:
        return Alert(Incident.NEVER_STARTED, f"it has not started in {duration(lasted)}", look)
    if activity is Activity.UNKNOWN and facts.progress is None and lasted >= limits.quiet:
        return Alert(Incident.UNSEEN, facts.detail, "Check with: cafleet doctor")
    if memory.held_since is not None and (held := now - memory.held_since) >= limits.held:
        evidence = f"its mail has been held for {duration(held)}: {facts.held}"
        return Alert(Incident.HELD, evidence, look)
    if facts.reply_loop_with:
        evidence = f"it and member {facts.reply_loop_with} keep answering each other"
        remedy = f"End it with: cafleet member prompt {member} 'Stop.'"
        return Alert(Incident.REPLY_LOOP, evidence, remedy)
    if activity is Activity.WORKING and lasted >= limits.stalled and not facts.listening:
        evidence = f"its screen has shown no progress for {duration(lasted)}"
        remedy = f"Interrupt it with: cafleet member prompt {member} 'Report where you are.'"
        return Alert(Incident.STALLED, evidence, remedy)
    unpinged = _quiet_for(memory, now) if memory.due_since is not None else 0
    if _is_at_rest(facts) and unpinged >= limits.held + 2 * limits.quiet:
        return Alert(Incident.UNREACHABLE, f"no ping has gone in for {duration(unpinged)}", look)
    return None


def _unanswered(facts: Facts) -> Alert:
    evidence = f"it has not reported complete or blocked since message {facts.owed}"
    if facts.newest_unread:
        evidence = f"message {facts.newest_unread} is still unread"
    return Alert(Incident.UNANSWERED, f"after a ping, {evidence}", _look(facts))
