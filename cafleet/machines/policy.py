"""Supervision's policy: from an observation, a memory and the time, what to do about a member."""

from typing import NamedTuple

from cafleet.text import duration


class Patience(NamedTuple):
    """In seconds."""

    quiet: float  # an unchanged screen, before it counts as quiet
    held: float  # held mail, or an agent that has not started
    stalled: float  # work with no progress


class Observation(NamedTuple):
    member_id: int
    state: str
    detail: str
    progress: int | None = 0  # a checksum of the conversation; None when there is no screen
    held: str | None = None
    listening: bool = False  # a command of its own is waiting for its mail
    resets_at: float | None = None  # when the usage limit on its screen ends
    newest_unread: int = 0
    newest_told: int = 0
    owed: int = 0
    rally_with: int | None = None


class Memory(NamedTuple):
    state: str = ""
    progress: int = 0
    since: float = 0  # when either of those last changed
    held_since: float | None = None
    due_since: float | None = None  # when it got mail that it has not been pinged about
    pinged: int = 0  # the newest message that it was pinged about
    reported: int = 0  # the newest for which the ping did not help
    told: str | None = None  # the episode that has been reported, while it lasts
    resume_at: float | None = None


class Alert(NamedTuple):
    episode: str
    evidence: str
    remedy: str


class Decision(NamedTuple):
    memory: Memory  # as it is once the alert is stored and the ping has gone in
    alert: Alert | None = None
    ping: bool = False


def decide(seen: Observation, memory: Memory, now: float, patience: Patience) -> Decision:
    memory = _observe(seen, memory, now)
    if alert := _trouble(seen, memory, now, patience):
        if alert.episode != memory.told:
            return Decision(memory._replace(told=alert.episode, resume_at=seen.resets_at), alert)
        if memory.resume_at is not None and now >= memory.resume_at:
            return Decision(memory._replace(told=_woken(seen), resume_at=None), ping=True)
        if alert.episode != "unreachable":
            return Decision(memory)
    elif seen.progress is not None:  # a failed look ends no episode
        memory = memory._replace(told=None, resume_at=None)

    if not _at_rest(seen) or _quiet_for(memory, now) < patience.quiet:
        return Decision(memory)
    # The ping itself changes the screen, so only new mail starts a new quiet period.
    if (cause := _cause(seen)) > memory.pinged:
        return Decision(memory._replace(pinged=cause, since=now, due_since=None), ping=True)
    if cause and memory.reported < memory.pinged:
        return Decision(memory._replace(reported=memory.pinged), _unanswered(seen))
    return Decision(memory)


def _woken(seen: Observation) -> str:
    """After the ping at a limit's reset, a failure on any later screen is a new one."""
    return f"woken {seen.progress}"


def _cause(seen: Observation) -> int:
    return max(seen.newest_unread, seen.owed)


def _at_rest(seen: Observation) -> bool:
    return seen.state in ("idle", "unknown") and seen.progress is not None and not seen.held


def _quiet_for(memory: Memory, now: float) -> float:
    return now - max(memory.since, memory.due_since or 0)


def _observe(seen: Observation, memory: Memory, now: float) -> Memory:
    def started(earlier: float | None, holds: object) -> float | None:
        return None if not holds else now if earlier is None else min(earlier, now)

    screen = seen.state, seen.progress or 0
    return memory._replace(
        state=screen[0],
        progress=screen[1],
        since=min(memory.since, now) if screen == memory[:2] else now,
        held_since=started(memory.held_since, seen.held),
        due_since=started(memory.due_since, _cause(seen) > memory.pinged),
    )


def _trouble(seen: Observation, memory: Memory, now: float, patience: Patience) -> Alert | None:
    """The first of these that holds is the member's episode."""
    member, lasted = seen.member_id, now - memory.since
    look = f"Look with: cafleet member capture {member}"
    if seen.state in ("exited", "gone"):
        return Alert("ended", seen.detail, f"Resume it with: cafleet member restart {member}")
    if seen.state == "blocked":
        # Another dialog counts once it holds still, for a person may be typing into this one.
        same = lasted < patience.quiet and (memory.told or "").startswith("blocked")
        return Alert(str(memory.told) if same else f"blocked {seen.progress}", seen.detail, look)
    if seen.state == "failed":
        remedy = "It is pinged once the limit resets. " if seen.resets_at else ""
        woken = memory.told == _woken(seen)
        episode = _woken(seen) if woken else f"failed after {seen.newest_told}"
        return Alert(episode, seen.detail, remedy + look)
    if seen.state == "starting" and lasted >= patience.held:
        return Alert("never started", f"it has not started in {duration(lasted)}", look)
    if seen.state == "unknown" and seen.progress is None and lasted >= patience.quiet:
        return Alert("unseen", seen.detail, "Check with: cafleet doctor")
    if memory.held_since is not None and (held := now - memory.held_since) >= patience.held:
        return Alert("held", f"its mail has been held for {duration(held)}: {seen.held}", look)
    if seen.rally_with:
        evidence = f"it and member {seen.rally_with} keep answering each other"
        return Alert("rally", evidence, f"End it with: cafleet member prompt {member} 'Stop.'")
    if seen.state == "working" and lasted >= patience.stalled and not seen.listening:
        remedy = f"Interrupt it with: cafleet member prompt {member} 'Report where you are.'"
        return Alert("stalled", f"its screen has shown no progress for {duration(lasted)}", remedy)
    unpinged = _quiet_for(memory, now) if memory.due_since is not None else 0
    if _at_rest(seen) and unpinged >= patience.held + 2 * patience.quiet:
        return Alert("unreachable", f"no ping has gone in for {duration(unpinged)}", look)
    return None


def _unanswered(seen: Observation) -> Alert:
    evidence = f"it has not reported complete or blocked since message {seen.owed}"
    if seen.newest_unread:
        evidence = f"message {seen.newest_unread} is still unread"
    remedy = f"Look with: cafleet member capture {seen.member_id}"
    return Alert("unanswered", f"after a ping, {evidence}", remedy)
