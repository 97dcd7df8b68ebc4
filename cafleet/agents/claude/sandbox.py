"""A member's boundary as Claude Code's settings, and what the user's own settings add to it."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cafleet import settings
from cafleet.agents import base, checks
from cafleet.agents.base import AgentOptions
from cafleet.agents.claude.checks import MANAGED_FILE
from cafleet.system.files import is_inside, literal_pattern, up_to_repository_root

WEB_TOOLS = ("WebFetch", "WebSearch")
# It runs these unasked as harmless, and with no sandbox they would search hidden files too.
SEARCHES = ("grep", "rg", "git", "diff")
LOOPHOLES = ("allowAllUnixSockets", "allowLocalBinding")


def pattern(path: str) -> str:
    """An absolute path in a permission rule, where paths are gitignore patterns."""
    return "/" + literal_pattern(path.rstrip("/"))


class UserSettings:
    """The settings files that Claude Code would read in a folder."""

    def __init__(self, config_folder: str, cwd: str) -> None:
        self.cwd, self.user_file = cwd, os.path.join(config_folder, "settings.json")
        # With each, the folder that its rules mean by a leading slash.
        self.files = {self.user_file: config_folder}
        for folder in {cwd, up_to_repository_root(cwd)[-1]}:
            for name in ("settings.json", "settings.local.json"):
                self.files.setdefault(os.path.join(folder, ".claude", name), folder)

    def listed(self, *keys: str) -> Iterator[tuple[str, str]]:
        """Each file with each item of one of its lists."""
        for file in self.files:
            with suppress(*checks.UNREADABLE):
                items = checks.lookup(json.loads(checks.read_text(file) or "{}"), *keys)
                if isinstance(items, list):
                    yield from ((file, item) for item in items if isinstance(item, str))

    def _absolute(self, file: str, path: str) -> str:
        """What a rule's path means, as a pattern from the root."""
        if path.startswith(("//", "~/")):
            return path[1:] if path[0] == "/" else settings.home() + path[1:]
        if path.startswith("/"):
            return self.files[file] + path
        return os.path.normpath(os.path.join(self.cwd, "" if "/" in path else "**", path))

    def _paths(self, kind: str, tool: str) -> Iterator[tuple[str, str]]:
        for file, rule in self.listed("permissions", kind):
            if found := re.fullmatch(rf"{tool}\((.+)\)", rule):
                yield file, self._absolute(file, found[1])

    def denied_reads(self) -> list[str]:
        """Patterns for the files that the user keeps from it."""
        return [path for kind in ("deny", "ask") for _, path in self._paths(kind, "Read")]

    def refusals(self) -> list[str]:
        """The rules that deny or ask. A member has nobody to ask, so both refuse."""
        rules = [rule for kind in ("deny", "ask") for _, rule in self.listed("permissions", kind)]
        plain = [rule for rule in rules if not re.match(r"(Read|Edit)\(", rule)]
        paths = (
            f"{tool}(/{path})"
            for tool in ("Read", "Edit")
            for kind in ("deny", "ask")
            for _, path in self._paths(kind, tool)
        )
        return [*plain, *paths]

    def writable(self) -> Iterator[tuple[str, str]]:
        """Each file with each folder outside the working one that it opens to commands."""
        lists = (("permissions", "additionalDirectories"), ("sandbox", "filesystem", "allowWrite"))
        given = [
            (file, os.path.join(self.files[file], os.path.expanduser(path)))
            for keys in lists
            for file, path in self.listed(*keys)
        ]
        for file, path in (*given, *self._paths("allow", "Edit")):
            folder = os.path.realpath(re.split(r"/[^/]*[*?\[]", path)[0] or "/")
            if not is_inside(folder, self.cwd):
                yield file, folder

    def _can_be_denied(self, folder: str) -> bool:
        """A denial beats an allowance, so none can cover what a member has to write."""
        needed = (
            self.cwd,
            settings.database_path(),
            settings.scratch_root(),
            settings.worktrees_root(),
        )
        return not any(is_inside(path, folder) for path in needed)

    def deniable(self) -> list[str]:
        """The folders that the user has opened, and that can be closed again for a member."""
        return [folder for _, folder in self.writable() if self._can_be_denied(folder)]

    def openings(self) -> list[str]:
        """What cannot be overridden, in words."""
        found = [
            (file, f"write {path}")
            for file, path in self.writable()
            if not self._can_be_denied(path)
        ]
        lists = {
            ("sandbox", "excludedCommands"): "run outside the sandbox:",
            ("sandbox", "filesystem", "allowRead"): "read",
            ("sandbox", "network", "allowUnixSockets"): "connect to",
        }
        if os.path.exists(MANAGED_FILE):  # which displaces the settings that leave these out
            lists["permissions", "allow"] = "use"
        for keys, verb in lists.items():
            found += [
                (file, f"{verb} {item}")
                for file, item in self.listed(*keys)
                if not item.startswith(("cafleet ", "cafleet:", "Bash(cafleet", "Read"))
            ]
        return [f"by {file}, Claude Code members may {what}" for file, what in found]


def settings_for(options: AgentOptions, config_folder: str) -> dict[str, Any]:
    """The settings that hold a member to its boundary."""
    confinement, user = options.confinement, UserSettings(config_folder, options.project)
    assert confinement
    boundary = confinement.boundary
    closed = [
        folder
        for folder in user.deniable()
        if not any(is_inside(own, folder) or is_inside(folder, own) for own in boundary.writable)
    ]
    # A missing folder is guarded through a path in it, so that its placeholder is a folder too.
    guarded = [
        f"{path}.guard" if path.endswith("/") and not os.path.lexists(path) else path.rstrip("/")
        for path in boundary.read_only
    ]
    names = (*base.SETTINGS_FOLDERS, *base.SETTINGS_FILES)
    deny = [f"Edit({pattern(root)}/**/{name})" for root in confinement.roots for name in names]
    deny += [f"Edit({pattern(root)}/**/.git/**)" for root in confinement.roots]
    deny += [f"Edit({pattern(root)}/*/**/.git)" for root in confinement.roots]
    deny += [f"Edit({pattern(path)})" for path in boundary.read_only if os.path.lexists(path)]
    deny += [f"Read({pattern(path)})" for path in boundary.hidden]
    deny += ["mcp__*", *(() if boundary.network else WEB_TOOLS)]
    deny += [] if confinement.is_sandboxed else [f"Bash({name} *)" for name in SEARCHES]
    deny += [
        rule.replace(options.project, options.cwd) for rule in user.refusals()
    ] + user.refusals()
    allow = ["Read", *(f"Bash({command})" for command in options.outside)]
    allow += [
        f"Edit({pattern(root)}/**)"
        for root in (*confinement.roots, confinement.variables["TMPDIR"])
    ]
    allow += [
        *(["Bash"] if confinement.is_sandboxed else []),
        *(WEB_TOOLS if boundary.network else ()),
    ]
    return {
        "permissions": {"allow": allow, "deny": list(dict.fromkeys(deny))},
        # A hook runs outside the sandbox, and often runs the project's own scripts.
        "disableAllHooks": True,
        "sandbox": {
            "enabled": confinement.is_sandboxed,
            "failIfUnavailable": True,  # or the rule for all of Bash would stand alone
            "autoAllowBashIfSandboxed": True,
            "allowUnsandboxedCommands": False,
            "excludedCommands": list(options.outside),
            "filesystem": {
                "disabled": False,
                "allowWrite": list(boundary.writable),
                "denyWrite": [*guarded, *closed],
                "denyRead": list(boundary.hidden),
            },
            "network": {
                "allowedDomains" if boundary.network else "deniedDomains": ["*"],
                **dict.fromkeys(LOOPHOLES, False),
            },
        },
    }
