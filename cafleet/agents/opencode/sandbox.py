"""A member's boundary as opencode's configuration. Its commands run in cafleet's own sandbox."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from cafleet import settings
from cafleet.agents import base, checks
from cafleet.agents.base import Confinement
from cafleet.agents.opencode.checks import CONFIG_FILES, jsonc
from cafleet.errors import CafleetError
from cafleet.system import sandbox, shell
from cafleet.system.files import repository_root, up_to_repository_root, upwards

VARIABLE = "OPENCODE_CONFIG_CONTENT"
FILE_TOOLS = ("read", "grep", "glob", "list", "edit")  # the guard turns these on
HARMLESS = ("bash", "skill", "todowrite", "todoread", "invalid", "external_directory")
WEB_TOOLS = ("webfetch", "websearch")


def config_for(confinement: Confinement, outside: tuple[str, ...]) -> dict[str, Any]:
    """The configuration that holds a member to its boundary."""
    boundary, folder, confined = confinement.boundary, confinement.folder, None
    if confinement.is_sandboxed:
        confined = folder.write("sandbox", f"#!/bin/sh\n{sandbox.script(boundary)}", 0o700)
    editable = boundary._replace(writable=(*confinement.roots, confinement.variables["TMPDIR"]))
    protected = (".git", *base.SETTINGS_FOLDERS, *base.SETTINGS_FILES)
    source = Path(settings.bundled("presets"), "opencode/guard.js").read_text("utf-8")
    guard = folder.write(
        "guard.js",
        f"const BOUNDARY = {json.dumps(editable._asdict())};\n"
        f"const PROTECTED = {json.dumps(protected)};\n{source}",
    )
    allowed = (*HARMLESS, *(WEB_TOOLS if boundary.network else ()))
    permission = dict.fromkeys(FILE_TOOLS, "deny") | dict.fromkeys(allowed, "allow")
    return {
        "shell": folder.write("shell", shell.script(outside, confinement.exports, confined), 0o700),
        "plugin": [Path(guard).as_uri()],
        # opencode would run the project's own formatters and language servers, outside.
        "formatter": False,
        "lsp": False,
        "agent": {"cafleet": {"permission": permission}},
    }


def has_project_config(cwd: str) -> bool:
    """Whether it would find settings of a project's own."""
    folders = up_to_repository_root(cwd) if repository_root(cwd) else upwards(cwd)
    places = [Path(folder) for folder in folders if folder != settings.home()]
    files = (place / name for place in places for name in (*CONFIG_FILES, "tui.json"))
    has_file = any(file.is_file() and file.stat().st_size for file in files)
    return has_file or any(any(place.glob(".opencode/*")) for place in places)


def instructions(cwd: str) -> list[str]:
    """The project's notes for agents, which it leaves out along with a project's settings."""
    for name in ("AGENTS.md", "CLAUDE.md"):
        paths = (os.path.join(folder, name) for folder in up_to_repository_root(cwd))
        if found := list(filter(os.path.isfile, paths)):
            return found
    return []


def with_users_own(config: dict[str, Any]) -> str:
    """A configuration as the variable holds it, over whatever the user has there."""
    try:
        own = jsonc(os.environ.get(VARIABLE) or "{}")
    except checks.UNREADABLE as error:
        raise CafleetError(f"{VARIABLE} is not valid JSON: {error}") from error
    return json.dumps(_merged(own, config))


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, dict) and isinstance(over, dict):
        kept = {key: value for key, value in under.items() if key not in over}
        return kept | {key: _merged(under.get(key), value) for key, value in over.items()}
    return [*under, *over] if isinstance(under, list) and isinstance(over, list) else over


def denied_reads(config_folders: list[str], cwd: str) -> Iterator[str]:
    """Patterns for what the user's own rules keep from it. In those, `*` crosses folders."""
    root = up_to_repository_root(cwd)[-1]
    folders = (*config_folders, *up_to_repository_root(cwd))
    for path in (os.path.join(folder, name) for folder in folders for name in CONFIG_FILES):
        with suppress(*checks.UNREADABLE):
            document = jsonc(checks.read_text(path) or "{}")
            for tool in ("read", "external_directory"):
                rules = checks.lookup(document, "permission", tool)
                for rule, action in rules.items() if isinstance(rules, dict) else ():
                    if action == "deny" and rule.strip("*"):
                        deep = "**" if rule.startswith("*") else ""
                        yield os.path.join(root, deep, os.path.expanduser(rule))
