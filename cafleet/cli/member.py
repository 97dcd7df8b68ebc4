"""`cafleet member`."""

import re
from collections.abc import Callable
from functools import partial

import asyncclick as click

from cafleet import limits
from cafleet.cli.arguments import (
    AGENT,
    DESCRIPTION,
    ID,
    NAME,
    TEXT,
    ansi_option,
    body_options,
    check_one_source,
    fleet_argument,
    json_option,
    lines_option,
    member_argument,
)
from cafleet.cli.common import calling, emit, table, wait_for
from cafleet.cli.shapes import quoted
from cafleet.operations import bodies, roster
from cafleet.operations.names import MemberRef
from cafleet.roles import Role
from cafleet.store.records import Member
from cafleet.system.console import warn, write
from cafleet.text import compact_json, duration, one_line, plural

ROSTER_COLUMNS = {"member_id": 9, "name": 13, "kind": 8, "backend": 8, "pane_id": 7, "idle": 4}


@click.group()
def member() -> None:
    """Start, inspect and delete members.

    MEMBER_ID is an id, a name in any letter case, or `director`.
    """


@member.command()
@click.option("--fleet-id", type=ID, required=True, help="The fleet to join.")
@click.option("--name", type=NAME, required=True, help="The member's name.")
@click.option("--description", type=DESCRIPTION, required=True, help="What it is for.")
@click.option("--coding-agent", type=AGENT, help="Its agent. The default is the Director's.")
@click.option("--model", type=TEXT, help="Passed to the agent.")
@click.option("--effort", type=TEXT, help="The agent's reasoning effort.")
@click.option("--cwd", metavar="DIR", help="Its working directory, inside this project.")
@click.option("--host", metavar="DEST", help="Run it on this approved machine; --cwd is there.")
@click.option(
    "--worktree/--no-worktree", default=None, help="Give it a checkout and a branch of its own."
)
@click.option(
    "--base",
    type=NAME,
    metavar="NAME_OR_REF",
    help="Start that branch from a member's, or from a commit.",
)
@click.option("--role", type=click.Choice(["monitor"]), help="Make it the fleet's one monitor.")
@click.option("--supervise", is_flag=True, help="With that role: plain code, and no PROMPT.")
@body_options("PROMPT")
@json_option
def create(
    fleet_id: int,
    name: str,
    description: str,
    coding_agent: str | None,
    model: str | None,
    effort: str | None,
    cwd: str | None,
    host: str | None,
    worktree: bool | None,
    base: str | None,
    role: str | None,
    supervise: bool,
    text: str | None,
    file: str | None,
    as_json: bool,
) -> None:
    """Register a member and start its agent in a new pane.

    PROMPT may use {fleet_id}, {member_id}, {director_member_id} and {coding_agent}.
    """
    from cafleet.operations import staffing

    if not supervise:
        check_one_source(text, file, "PROMPT")
    elif not role or text is not None or file is not None:
        raise click.UsageError("--supervise goes with --role monitor, and takes no PROMPT.")
    if host and role:
        raise click.UsageError("a monitor runs on this machine, so it takes no --host.")
    caller = calling()
    new = staffing.NewMember(
        name=name,
        description=description,
        role=Role(role or Role.MEMBER),
        read_prompt=None if supervise else partial(bodies.body, caller, text, file),
        agent=coding_agent,
        model=model,
        effort=effort,
        cwd=cwd,
        host=host,
        worktree=worktree,
        base=base,
    )
    made = wait_for(staffing.create, caller, fleet_id, new)
    record = made.fields("member_id", "name", "registered_at")
    agent = record["placement"]["coding_agent"]
    emit(as_json, record, lambda: f"{made.member_id} {name} backend={agent} pane={made.pane_id}")


@member.command()
@member_argument
@json_option
def delete(member_id: MemberRef, as_json: bool) -> None:
    """Close a member's pane, end what it started, and deregister it."""
    from cafleet.operations import staffing

    (deleted,), pane_status, remarks, _ = wait_for(staffing.delete, calling(), member_id)
    member_id = deleted.member_id
    for remark in remarks:
        warn(remark)
    text = f"Member deleted.\n  member_id: {member_id}\n  pane_id:   {pane_status}"
    emit(as_json, {"member_id": member_id, "pane_status": pane_status}, lambda: text)


@member.command()
@member_argument
@json_option
def show(member_id: MemberRef, as_json: bool) -> None:
    """Show one member; in detail with --json."""
    found = roster.show_member(calling(), member_id)
    keys = ("member_id", "name", "description", "status", "registered_at", "kind")
    emit(as_json, found.fields(*keys), lambda: f"{found.member_id} {found.name} {found.status}")


@member.command("list")
@fleet_argument
@json_option
def list_members(fleet_id: int, as_json: bool) -> None:
    """List a fleet's active members."""
    listed = roster.list_members(calling(), fleet_id)

    def text() -> str:
        rows = [tuple(ROSTER_COLUMNS), tuple("-" * width for width in ROSTER_COLUMNS.values())]
        for one, traffic in listed:
            agent = one.placement.coding_agent if one.placement else "-"
            pane = (one.pane_id or "(pending)") if one.placement else "-"
            idle = "-" if traffic.idle is None else duration(traffic.idle)
            rows.append((str(one.member_id), one_line(one.name), one.kind, agent, pane, idle))
        lines = ("  ".join(map(str.ljust, row, ROSTER_COLUMNS.values())).rstrip() for row in rows)
        heading = plural(len(listed), "member")
        return "\n  ".join([f"{heading}:", *lines]) if listed else f"{heading}."

    records = [m.fields("member_id", "name", "kind") | a._asdict() for m, a in listed]
    emit(as_json, records, text)


@member.command("events")
@member_argument
@json_option
def list_events(member_id: MemberRef, as_json: bool) -> None:
    """Show a member's recent transitions, oldest first."""
    recent = roster.list_events(calling(), member_id)
    rows = [
        (e.at, e.machine, f"{e.source} --{e.trigger}--> {e.state}", e.reason and one_line(e.reason))
        for e in recent
    ]
    header = ("AT", "MACHINE", "TRANSITION", "REASON")
    records = [event._asdict() for event in recent]
    emit(as_json, records, lambda: table(header, rows) if rows else "No events found.")


@member.command()
@member_argument
@click.argument("text", type=TEXT)
@json_option
def prompt(member_id: MemberRef, text: str, as_json: bool) -> None:
    """Interrupt a member and submit one line as its user would."""
    from cafleet.operations.panes import interrupt

    target = wait_for(interrupt, calling(), member_id, limits.input_line(text, "text"), shell=False)
    record = {"member_id": target.member_id, "pane_id": target.pane_id, "text": text}
    said = f"Sent prompt {quoted(text)} to member {target.name} ({target.pane_id})."
    emit(as_json, record, lambda: said)


@member.command("exec")
@member_argument
@body_options("COMMAND")
@json_option
def execute(member_id: MemberRef, text: str | None, file: str | None, as_json: bool) -> None:
    """Interrupt a member and run one command through its agent's shell shortcut."""
    from cafleet.operations.panes import interrupt

    check_one_source(text, file, "COMMAND")
    caller = calling()
    command = re.sub(r"\r?\n\Z", "", bodies.read(caller, file)) if file is not None else text or ""
    target = wait_for(
        interrupt, caller, member_id, limits.input_line(command, "command"), shell=True
    )
    assert target.placement
    record = {
        "member_id": target.member_id,
        "pane_id": target.pane_id,
        "coding_agent": target.placement.coding_agent,
        "command": command,
        "dispatched": True,
    }
    said = f"Dispatched native command to member {target.member_id} ({target.pane_id})."
    emit(as_json, record, lambda: f"{said} Inspect the pane for its result.")


@member.command()
@member_argument
@lines_option(None)
@ansi_option
@json_option
def capture(member_id: MemberRef, lines: int, ansi: bool, as_json: bool) -> None:
    """Print the end of a member's pane."""
    from cafleet.operations.panes import capture_member

    entry = wait_for(capture_member, calling(), member_id, lines, ansi)
    keys = ("member_id", "pane_id", "lines", "content", "captured_at", "content_sha256")
    record = {key: getattr(entry, key) for key in keys}
    write(compact_json(record) + "\n" if as_json else entry.content or "")


@member.command()
@member_argument
@json_option
def ping(member_id: MemberRef, as_json: bool) -> None:
    """Have a member check its inbox and go on, without interrupting it."""
    from cafleet.operations import panes

    target = wait_for(panes.ping, calling(), member_id)
    record = {
        "member_id": target.member_id,
        "pane_id": target.pane_id,
        "skipped": not target.pane_id,
    }
    text = f"Pinged member {target.name} ({target.pane_id}) — poll keystroke dispatched."
    if not target.pane_id:
        text = (
            f"Member {target.name} has no pane yet (pending placement) — ping skipped;"
            " it will poll its inbox on spawn."
        )
    emit(as_json, record, lambda: text)


@member.command()
@member_argument
@click.option("--fresh", is_flag=True, help="Start from its prompt, in a new conversation.")
@json_option
def restart(member_id: MemberRef, fresh: bool, as_json: bool) -> None:
    """Start a member's agent again, with its id, its mail and its conversation."""
    from cafleet.operations import staffing

    _report_restart(as_json, *wait_for(staffing.restart, calling(), member_id, fresh=fresh))


def _permission_options(command: Callable[..., None]) -> Callable[..., None]:
    allow = "A command that runs outside the sandbox; * is anything."
    for option in (
        click.option("--network", is_flag=True, help="The network."),
        click.option(
            "--dir", "dirs", metavar="DIR", multiple=True, help="A folder that it may edit."
        ),
        click.option("--allow", type=NAME, multiple=True, help=allow),
    ):
        command = option(command)
    return command


@member.command()
@member_argument
@_permission_options
@json_option
def grant(
    member_id: MemberRef, allow: tuple[str], dirs: tuple[str], network: bool, as_json: bool
) -> None:
    """Widen what a member may do, and restart it so that this holds."""
    from cafleet.operations import staffing

    if not any(more := staffing.Grants(allow=allow, dirs=dirs, network=network)):
        raise click.UsageError("give --allow, --dir or --network.")
    _report_restart(as_json, *wait_for(staffing.grant, calling(), member_id, more))


@member.command()
@member_argument
@_permission_options
@json_option
def revoke(
    member_id: MemberRef, allow: tuple[str], dirs: tuple[str], network: bool, as_json: bool
) -> None:
    """Take back these grants, or with no option all of them, and restart the member."""
    from cafleet.operations import staffing

    less = staffing.Grants(allow=allow, dirs=dirs, network=network)
    _report_restart(
        as_json, *wait_for(staffing.revoke, calling(), member_id, less if any(less) else None)
    )


def _report_restart(as_json: bool, again: Member, resumed: bool) -> None:
    record = {"member_id": again.member_id, "pane_id": again.pane_id, "resumed": resumed}
    how = "in its conversation" if resumed else "from its prompt"
    emit(as_json, record, lambda: f"Restarted member {again.name} ({again.pane_id}) {how}.")
