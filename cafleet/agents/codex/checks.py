"""What would make a Codex member fail without a word."""

import ast
import glob
import os
import tomllib
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from cafleet.agents import checks
from cafleet.agents.base import dedicated_folder
from cafleet.agents.checks import MEMBER_COMMANDS, Finding, Situation
from cafleet.system.files import is_inside

# A member runs with approvals off, so a prompt is a refusal too.
REFUSALS = {"forbidden": "forbids", "prompt": "prompts for"}


class Rule(NamedTuple):
    """One `prefix_rule` of a rules file."""

    line: int
    pattern: list[Any]  # each item is a word, or a list of alternatives
    decision: str

    def matches(self, command: str) -> bool:
        """Whether the rule covers a command."""
        words = command.split()
        return 0 < len(self.pattern) <= len(words) and all(
            word in (item if isinstance(item, list) else [item])
            for item, word in zip(self.pattern, words, strict=False)
        )


def check(site: Situation) -> Iterator[Finding]:
    """Examine the preset, the config files, the rules and the database's folder."""
    yield from checks.check_preset(site, _preset_fault)
    projects = (os.path.join(folder, ".codex") for folder in site.project_folders())
    for folder in dict.fromkeys([site.agent.config_folder(), *projects]):
        yield from _check_config(os.path.join(folder, "config.toml"))
        for path in rule_files(folder):
            if path != site.agent.preset_path():
                yield from _check_rules(path)
    yield from _check_database_folder(site)


def rule_files(folder: str) -> list[str]:
    """The files of rules in a folder of settings."""
    return sorted(glob.glob(os.path.join(glob.escape(folder), "rules", "*.rules")))


def _check_config(path: str) -> Iterator[Finding]:
    try:
        tomllib.loads(checks.read_text(path) or "")
    except checks.UNREADABLE as error:
        yield checks.unreadable(path, error)


def _check_rules(path: str) -> Iterator[Finding]:
    try:
        for refusal in _refusals(rules_in(checks.read_text(path) or "")):
            yield Finding(path, refusal, "remove or narrow that rule; the strictest match wins")
    except checks.UNREADABLE as error:
        yield checks.unreadable(path, error)


def _preset_fault(text: str) -> str | None:
    rules = rules_in(text)
    unmatched = (c for c in MEMBER_COMMANDS if not any(rule.matches(c) for rule in rules))
    return next(_refusals(rules), None) or next(
        (f'no longer allows "{c}"' for c in unmatched), None
    )


def _refusals(rules: list[Rule]) -> Iterator[str]:
    for rule in rules:
        command = next(filter(rule.matches, MEMBER_COMMANDS), None)
        if command and rule.decision in REFUSALS:
            yield f'{REFUSALS[rule.decision]} "{command}" at line {rule.line}'


def rules_in(text: str) -> list[Rule]:
    """The literal rules of a Starlark file, whose syntax is Python's. Nothing in it is run."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text, "rules")
    rules = []
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Name(id="prefix_rule")):
                given = dict(zip(("pattern", "decision"), node.args, strict=False))
                given |= {keyword.arg or "": keyword.value for keyword in node.keywords}
                with suppress(KeyError, TypeError, ValueError):  # computed, so beyond a reader
                    pattern = list(ast.literal_eval(given["pattern"]))
                    decision = ast.literal_eval(given.get("decision", ast.Constant("allow")))
                    rules.append(Rule(node.lineno, pattern, str(decision)))
    return rules


def _check_database_folder(site: Situation) -> Iterator[Finding]:
    if not site.database:
        return
    database = os.path.realpath(site.database)
    if site.cwd and is_inside(database, site.cwd):  # writable in the sandbox anyway
        return
    with suppress(OSError):  # the database section tells of a missing or closed folder
        if not dedicated_folder(database):
            yield Finding(
                os.path.dirname(database),
                "holds more than the database, so it is not opened to the sandbox, where a cafleet"
                " command with a pipe then fails, and no file can be hidden from a member",
                "move the other files out, or point CAFLEET_DATABASE_URL at a folder of its own",
            )
