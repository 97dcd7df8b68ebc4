"""Which of Claude Code's permission settings would keep a member from its mail."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from cafleet.agents.checks import (
    PROBE_COMMANDS,
    UNREADABLE,
    Finding,
    Situation,
    lookup,
    read_text,
)
from cafleet.text import wildcard_matches

AGENT = "claude"
MANAGED_ONLY = "allowManagedPermissionRulesOnly"
MANAGED_FILE = (
    "/Library/Application Support/ClaudeCode/managed-settings.json"
    if sys.platform == "darwin"
    else "/etc/claude-code/managed-settings.json"
)


class Blocker(NamedTuple):
    """A setting that would keep a member from a command."""

    coding_agent: str
    file: str
    list: str | None = None  # None for a file that cannot be read
    rule: str | None = None
    command: str | None = None

    @property
    def complaint(self) -> str:
        """What is wrong with the file, in the report's words."""
        if self.list is None:
            return "is not valid JSON"
        if self.list == MANAGED_ONLY:
            return (
                f'{MANAGED_ONLY} is true and its permissions.allow does not match "{self.command}"'
            )
        return f'permissions.{self.list} "{self.rule}" matches "{self.command}"'


def matches(rule: str, command: str) -> bool:
    """Whether a permission rule covers a shell command."""
    if not (rule.startswith("Bash(") and rule.endswith(")")):
        return rule == "Bash"
    pattern = rule[len("Bash(") : -1]
    if pattern.endswith(":*"):
        pattern = pattern.removesuffix(":*") + " *"
    return wildcard_matches(pattern, command)


def blockers(config_folder: str, cwd: str | None, managed: str = MANAGED_FILE) -> list[Blocker]:
    """Every such setting of the user, of the project and of the machine."""
    files = [os.path.join(config_folder, "settings.json")]
    if cwd:
        files += [os.path.join(cwd, ".claude", f"settings{kind}.json") for kind in ("", ".local")]
    # In the home folder the user's file is also the project's.
    return [
        blocker
        for file in dict.fromkeys([*files, managed])
        for blocker in _blockers_in(file, file == managed)
    ]


def _blockers_in(file: str, is_managed: bool) -> Iterator[Blocker]:
    try:
        if (text := read_text(file)) is None:
            return
        document = json.loads(text, parse_constant=_refuse_constant)
    except (OSError, ValueError, RecursionError):
        yield Blocker(AGENT, file)
        return
    for name in ("deny", "ask"):
        for rule in _rules(document, name):
            if probe := next((probe for probe in PROBE_COMMANDS if matches(rule, probe)), None):
                yield Blocker(AGENT, file, name, rule, probe)
    if is_managed and lookup(document, MANAGED_ONLY) is True:
        allowed = _rules(document, "allow")
        for probe in PROBE_COMMANDS:
            if not any(matches(rule, probe) for rule in allowed):
                yield Blocker(AGENT, file, MANAGED_ONLY, None, probe)
                return


def _rules(document: Any, name: str) -> list[str]:
    rules = lookup(document, "permissions", name)
    return [rule for rule in rules if isinstance(rule, str)] if isinstance(rules, list) else []


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is Python's JSON, not Claude Code's")


def check(site: Situation) -> Iterator[Finding]:
    """Note a sandbox that would stop a Director. The blockers have a section of their own."""
    path = os.path.join(site.agent.config_folder(), "settings.json")
    with suppress(*UNREADABLE):
        own = lookup(json.loads(read_text(path) or "{}"), "sandbox")
        if lookup(own, "enabled") and "cafleet" not in str(lookup(own, "excludedCommands")):
            yield Finding(
                path,
                "turns the sandbox on, where a Director that you start yourself reaches no pane",
                'add "cafleet *" to sandbox.excludedCommands, or start it with: cafleet up',
                broken=False,
            )
