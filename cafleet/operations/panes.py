"""Reading members' panes, and typing into them. Nothing that is read is stored."""

import hashlib
import re
from contextlib import suppress
from typing import NamedTuple

import trio

from cafleet import panes
from cafleet.actors import pane_input
from cafleet.actors.pane_input import Manner, PaneInput, Result
from cafleet.errors import CafleetError
from cafleet.members import observation, remote
from cafleet.members.waiting import writing
from cafleet.operations import names
from cafleet.operations.caller import Caller
from cafleet.operations.names import MemberRef
from cafleet.roles import Role
from cafleet.screen import CSI
from cafleet.store import fleets, incidents, members
from cafleet.store.connection import Database
from cafleet.store.records import Member
from cafleet.system.clock import now


class Capture(NamedTuple):
    """The end of one pane, or why it could not be read."""

    member_id: int
    name: str
    kind: Role
    coding_agent: str | None
    pane_id: str | None
    lines: int
    content: str | None = None
    captured_at: str | None = None
    content_sha256: str | None = None
    error: str | None = None


def _tail(raw: str, lines: int, ansi: bool) -> str:
    rows = raw.split("\n")
    while rows and not re.sub(CSI, "", rows[-1]).strip():
        rows.pop()
    rows = rows[-lines:]
    return "\n".join(rows if ansi else (re.sub(CSI, "", r).rpartition("\r")[2] for r in rows))


async def _capture(db: Database, roster: list[Member], lines: int, ansi: bool) -> list[Capture]:
    observations, at = await observation.look_at_all(db, roster, history=lines), now()

    def of(member: Member) -> Capture:
        seen = observations[member.member_id]
        capture = Capture(
            member_id=member.member_id,
            name=member.name,
            kind=member.kind,
            coding_agent=member.placement.coding_agent if member.placement else None,
            pane_id=member.pane_id,
            lines=lines,
        )
        if not member.pane_id:
            return capture._replace(error="pane not available (pending placement)")
        if not seen.view:
            return capture._replace(error=f"capture failed: {seen.detail}")
        content = _tail(seen.view.screen.ansi, lines, ansi)
        digest = hashlib.sha256(content.encode()).hexdigest()
        return capture._replace(content=content, captured_at=at, content_sha256=digest)

    return list(map(of, roster))


async def capture_member(caller: Caller, ref: MemberRef, lines: int, ansi: bool) -> Capture:
    """The last lines of a member's pane."""
    member = members.placed(caller.db, names.teammate(caller, "member capture", ref), "capture")
    if lines <= 0:
        raise CafleetError(f"capture failed: capture_pane: lines must be positive, got {lines}")
    (capture,) = await _capture(caller.db, [member], lines, ansi)
    if capture.error:
        raise CafleetError(capture.error)
    return capture


async def capture_fleet(caller: Caller, fleet_id: int, lines: int, ansi: bool) -> list[Capture]:
    """The last lines of every pane of a fleet, the Director's first."""
    caller.require_fleet("fleet capture", fleet_id)
    fleets.live(caller.db, fleet_id)
    panes.from_environment()
    roster = [
        m for m in members.roster(caller.db, fleet_id) if m.placement or m.kind is Role.DIRECTOR
    ]
    roster.sort(key=lambda member: member.kind is not Role.DIRECTOR)
    return await _capture(caller.db, roster, lines, ansi)


async def ping(caller: Caller, ref: MemberRef) -> Member:
    """Have a member check its inbox and go on. One that has no pane yet is skipped."""
    member = members.active(caller.db, names.teammate(caller, "member ping", ref))
    if member.placement and not member.pane_id:
        return member
    outcome = await pane_input.ping(caller.db, members.placed(caller.db, member.member_id, "ping"))
    if outcome.result is not Result.SENT:
        raise CafleetError(
            "send failed: tmux send-keys did not deliver the poll-trigger keystroke to pane"
            f" {member.pane_id}.\ncause: {outcome.reason}"
        )
    return member


async def interrupt(caller: Caller, ref: MemberRef, text: str, *, shell: bool) -> Member:
    """Interrupt a member, and submit one line as its user would: a prompt, or a shell command."""
    db, verb = caller.db, "exec" if shell else "prompt"
    member_id = names.teammate(caller, f"member {verb}", ref)
    if members.active(db, member_id).kind is Role.DIRECTOR:
        raise CafleetError(f"cannot {'exec in' if shell else 'prompt'} the Director's own pane")
    member = members.placed(db, member_id, verb)
    if assignment := remote.assignment_of(db, member_id):
        await remote.ask_about(assignment, remote.Action(verb), text)
    else:
        await _dispatch(db, member, text, shell=shell)
    with suppress(CafleetError), trio.move_on_after(5):
        async with writing(db):  # if it is stuck in the same way again, that is news
            incidents.forget(db, member_id)
    return member


async def _dispatch(db: Database, member: Member, text: str, *, shell: bool) -> None:
    """Type the line, or raise the contract's error."""
    line, manner = (f"! {text} ", Manner.SHELL) if shell else (f"{text} ", Manner.PROMPT)
    result, cause, may_have_typed = await PaneInput(db, member, line, manner).type()
    noun, who = "native command" if shell else "prompt", f"member {member.member_id}"
    if result is Result.SENT:
        return
    if may_have_typed:
        raise CafleetError(
            f"{noun} delivery to {who} is uncertain: {cause}. Inspect the pane before retrying."
        )
    if result is Result.LOCK_BUSY:
        raise CafleetError(f"{who}'s {cause}; {noun} was not dispatched.")
    if result in (Result.LOCK_FAILED, Result.MOVED):
        raise CafleetError(f"{who} {cause}")
    raise CafleetError(f"{noun} was not dispatched to {who}: {cause}")
