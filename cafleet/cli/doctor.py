"""`doctor`, and its report as text and as JSON."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import asyncclick as click

from cafleet import __version__
from cafleet.cli.arguments import json_option
from cafleet.cli.common import aligned, emit, wait_for
from cafleet.operations.caller import Caller
from cafleet.screen import columns
from cafleet.text import one_line, plural

if TYPE_CHECKING:
    from cafleet.operations.doctor import AgentState, Report

HEADER = ("coding agent", "path", "source", "setup")


@click.command()
@click.option("--host", metavar="DEST", help="Check that other machine instead.")
@json_option
def doctor(host: str | None, as_json: bool) -> None:
    """Check the multiplexer, the database and each coding agent. Exit 1 if any is broken."""
    from cafleet.operations.doctor import diagnose, diagnose_host

    caller = Caller.of_this_process()
    if host is not None:
        checks = wait_for(diagnose_host, caller, host)
        issues = sum(not check.ok for check in checks)
        record = {"host": host, "checks": [check._asdict() for check in checks], "issues": issues}
        lines = (f"{'✓' if c.ok else '✗'} {c.name}: {one_line(c.detail)}" for c in checks)
        emit(as_json, record, lambda: "\n".join(lines))
        sys.exit(1 if issues else 0)
    report = wait_for(diagnose, caller)
    emit(as_json, _record(report), lambda: _text(report))
    sys.exit(1 if any(report.issues.values()) else 0)


def _record(report: "Report") -> dict[str, Any]:
    def section(name: str, **fields: Any) -> dict[str, Any]:
        return {name: {"ok": not report.issues[name], **fields}}

    superseded = [
        dict(zip(("coding_agent", "path", "recorded_version", "installed_at"), row, strict=True))
        for row in report.superseded
    ]
    installed = [agent._asdict() for agent in report.agents]
    ready = [
        agent._asdict() | {"findings": [finding._asdict() for finding in agent.findings]}
        for agent in report.readiness
    ]
    return {
        **section("multiplexer", **report.multiplexer._asdict()),
        **section("database", **report.database._asdict()),
        **section(
            "coding_agents", cli_version=__version__, agents=installed, superseded=superseded
        ),
        **section("member_permissions", findings=[b._asdict() for b in report.blockers or ()]),
        "issues": sum(report.issues.values()),
        **section("member_readiness", agents=ready),
    }


def _text(report: "Report") -> str:
    details = {
        "multiplexer": _multiplexer(report),
        "database": [report.database.error or f"schema {report.database.schema_version} (head)"],
        "coding_agents": _coding_agents(report),
        "member_permissions": _permissions(report),
        "member_readiness": _readiness(report),
    }
    lines = [f"cafleet {__version__}"]
    for name, count in report.issues.items():
        lines.append(f"{'✗' if count else '✓'} {name.replace('_', ' ')}")
        lines += [f"  {one_line(line)}" for line in details[name]]
    total = sum(report.issues.values())
    return "\n".join([*lines, f"{plural(total, 'issue') if total else 'no issues'} found"])


def _multiplexer(report: "Report") -> Iterator[str]:
    found = report.multiplexer
    if found.error is not None:
        yield found.error
        return
    for name in ("backend", "session", "window_id", "pane_id"):
        yield f"{name}: {getattr(found, name)}"
    yield f"presence: {found.presence_var}={found.presence_value}"


def _coding_agents(report: "Report") -> Iterator[str]:
    rows = aligned([HEADER, *(tuple(map(one_line, _cells(agent))) for agent in report.agents)])

    def rule(left: str, joint: str, right: str) -> str:
        return left + joint.join("─" * (columns(cell) + 2) for cell in rows[0]) + right

    header, *body = (f"│ {' │ '.join(row)} │" for row in rows)
    yield from (rule(*"┌┬┐"), header, rule(*"├┼┤"), *body, rule(*"└┴┘"))
    for row in report.superseded:
        yield f"note: {row.coding_agent} was previously set up at {_short(row.path)}"


def _cells(agent: "AgentState") -> tuple[str, ...]:
    name, by_variable = agent.coding_agent, agent.source != "default"
    remedy = f"cafleet setup --coding-agent {name}"
    setup = {
        "ok": f"✓ {agent.recorded_version}",
        "stale": f"✗ {agent.recorded_version} → {remedy}",
        "not_installed": f"– {remedy}",
        "error": f"✗ {agent.source} is not an absolute path" if by_variable else f"✗ {agent.error}",
    }[agent.state]
    raw = os.environ[agent.source] if by_variable else ""
    path = _short(agent.path) if agent.path else raw
    return name, path, f"${agent.source}" if by_variable else agent.source, setup


def _permissions(report: "Report") -> Iterator[str]:
    if report.blockers is None:
        yield "claude: – not installed"
    elif not report.blockers:
        yield "claude: no setting blocks the member broker commands"
    for blocker in report.blockers or ():
        yield f"{blocker.coding_agent}: {_short(blocker.file)} {blocker.complaint}"


def _readiness(report: "Report") -> Iterator[str]:
    for agent in report.readiness:
        if not agent.findings:
            yield f"{agent.coding_agent}: {agent.version} is a tested version"
        for file, problem, remedy, broken in agent.findings:
            subject = f"{_short(file)} " if file else ""
            yield f"{'' if broken else 'note: '}{agent.coding_agent}: {subject}{problem} — {remedy}"


def _short(path: str) -> str:
    home = os.environ.get("HOME", "").rstrip("/")
    return "~" + path.removeprefix(home) if home and f"{path}/".startswith(f"{home}/") else path
