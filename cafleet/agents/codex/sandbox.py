"""A member's boundary as a Codex permission profile, and what the user's own settings add to it."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from cafleet.agents import checks
from cafleet.agents.base import Confinement
from cafleet.agents.codex.checks import rule_files, rules_in
from cafleet.system.files import up_to_repository_root

# Each of these runs code outside the sandbox, or acts on the user's behalf elsewhere.
FEATURES_OFF = ("hooks", "apps", "plugins")


def toml(value: object) -> str:
    """A value as Codex's --config takes it."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{toml(key)}={toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False)


def config_folders(config_folder: str, cwd: str) -> list[str]:
    """The user's folder of settings, and then the project's."""
    projects = (os.path.join(folder, ".codex") for folder in up_to_repository_root(cwd))
    return list(dict.fromkeys([config_folder, *projects]))


def config_in(folder: str) -> dict[str, Any]:
    """The config file of one folder. Codex itself reports one that is broken."""
    with suppress(*checks.UNREADABLE):
        return tomllib.loads(checks.read_text(os.path.join(folder, "config.toml")) or "")
    return {}


def arguments(confinement: Confinement, folders: list[str]) -> list[str]:
    """The options that hold a member to its boundary."""
    boundary = confinement.boundary
    servers = [name for folder in folders for name in config_in(folder).get("mcp_servers", ())]
    config: dict[str, object] = {
        "sandbox_mode": "read-only",  # the profile outranks this, if there is one
        "notify": [],
        "shell_environment_policy.set": confinement.variables,
        **{f"features.{name}": False for name in FEATURES_OFF},
        **({"mcp_servers": {name: {"enabled": False} for name in servers}} if servers else {}),
        **({} if boundary.network else {"web_search": "disabled"}),
    }
    if confinement.is_sandboxed:
        access = {":root": "read"} | dict.fromkeys(boundary.writable, "write")
        access |= {path.rstrip("/"): "read" for path in boundary.read_only}
        # While a profile denies any read, no rule lets a command out of the sandbox.
        if confinement.mails_inside:
            access |= dict.fromkeys(filter(os.path.exists, boundary.hidden), "deny")
        # Only behind its proxy does Codex give the network and still keep Unix sockets closed.
        network = {"enabled": True, "allow_local_binding": True, "domains": {"*": "allow"}}
        config |= {
            "default_permissions": "cafleet",
            "features.network_proxy": boundary.network,
            "permissions.cafleet": {
                "filesystem": access,
                "network": network if boundary.network else {"enabled": False},
            },
        }
    options = (f"--config={key}={toml(value)}" for key, value in config.items())
    return ["--ask-for-approval", "never", *options]


def denied_reads(config_folder: str, cwd: str) -> Iterator[str]:
    """Patterns for what the user's own profile denies."""
    config = config_in(config_folder)
    entries = checks.lookup(
        config, "permissions", str(config.get("default_permissions")), "filesystem"
    )
    for place, access in entries.items() if isinstance(entries, dict) else ():
        start = cwd if place == ":workspace_roots" else os.path.expanduser(place)
        for inner, mode in access.items() if isinstance(access, dict) else [(".", access)]:
            if mode in ("deny", "none") and os.path.isabs(start):
                yield os.path.normpath(os.path.join(start, inner))


def openings(folders: list[str], preset: str | None) -> Iterator[str]:
    """The user's rules that run a command outside the sandbox."""
    for path in (path for folder in folders for path in rule_files(folder) if path != preset):
        with suppress(*checks.UNREADABLE):
            for rule in rules_in(checks.read_text(path) or ""):
                words = ("|".join(w) if isinstance(w, list) else str(w) for w in rule.pattern)
                if rule.decision == "allow" and rule.pattern[:1] != ["cafleet"]:
                    yield f"by {path}, Codex members may run outside the sandbox: {' '.join(words)}"
