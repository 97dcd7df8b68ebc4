"""What would make an opencode member fail without a word."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from cafleet.agents import checks
from cafleet.agents.checks import MEMBER_COMMANDS, Finding, Situation, lookup
from cafleet.roles import UNASKED_VERBS, Role
from cafleet.system.files import repository_root, upwards
from cafleet.text import wildcard_matches

CONFIG_FILES = ("opencode.json", "opencode.jsonc")
AGENT_FILES = ("agent/cafleet.md", "agents/cafleet.md")
STRING = r'"(?:[^"\\]|\\.)*+"'


def check(site: Situation) -> Iterator[Finding]:
    """Examine the preset, and every file that could override it."""
    yield from checks.check_preset(site, lambda text: _fault(_front_matter(text)))
    for path in _sources(site):
        try:
            text = checks.read_text(path)
            if not text or text == checks.bundled_preset(site.agent):
                continue
            if path.endswith(".md"):
                definition = _front_matter(text)
            else:
                definition = lookup(jsonc(text), "agent", "cafleet")
        except checks.UNREADABLE as error:
            yield checks.unreadable(path, error)
            continue
        if isinstance(definition, dict):
            why = _fault(definition, partial=True)
            problem = "overrides the cafleet agent" + (f" and {why}" if why else "")
            yield Finding(path, problem, "remove or rename that agent there", broken=bool(why))


def _sources(site: Situation) -> list[str]:
    """Every file but the preset that opencode merges into its configuration."""
    home = os.environ.get("HOME")
    xdg = os.environ.get("XDG_CONFIG_HOME") or (home and os.path.join(home, ".config"))
    projects = site.project_folders()
    if site.cwd and not repository_root(site.cwd):
        projects = upwards(site.cwd)
    folders = [os.path.join(xdg, "opencode")] if xdg else []
    folders += [os.path.join(folder, ".opencode") for folder in (home, *projects) if folder]
    folders.append(site.agent.config_folder())
    paths = [os.path.join(folder, name) for folder in folders + projects for name in CONFIG_FILES]
    paths += [os.path.join(folder, name) for folder in folders for name in AGENT_FILES]
    paths.append(os.environ.get("OPENCODE_CONFIG", ""))
    return [path for path in dict.fromkeys(paths) if path and path != site.agent.preset_path()]


def _fault(definition: dict[str, Any], *, partial: bool = False) -> str | None:
    """How a definition of the agent fails a member. A partial one is merged with the preset."""
    if definition.get("disable") in (True, "true"):
        return "disables it"
    if definition.get("mode") == "subagent":
        return "makes it a subagent, so opencode would start as Build"
    if lookup(definition, "tools", "bash") in (False, "false"):
        return "takes its shell tool away"
    rules = lookup(definition, "permission", "bash")
    if rules is None and not partial:
        return "sets no limit on shell commands"
    if not isinstance(rules, dict):
        return None
    # A spawn's own rules replace equal patterns in place and add the rest; the last match wins.
    spawn = {f"cafleet {verb} *": "allow" for verb in UNASKED_VERBS[Role.MEMBER]}
    merged = ({"*": "deny"} | spawn if partial else {}) | rules | spawn
    for command in MEMBER_COMMANDS:
        actions = [merged[rule] for rule in merged if wildcard_matches(rule, command)]
        if actions[-1] != "allow":
            return f'blocks "{command}"'
    return None


def jsonc(text: str) -> Any:
    """JSON with comments, trailing commas, and opencode's `{env:...}` and `{file:...}`."""
    for noise, filler in (
        (r"//[^\n]*|/\*.*?\*/", ""),
        (r"\{(?:env|file):[^}]*\}", "null"),
        (r",(?=\s*[\]}])", ""),
    ):
        # Strings are kept whole, and so are line ends, for the line number in an error.
        pieces = re.split(f"({STRING})|({noise})", text, flags=re.S)
        pieces[2::3] = [cut and filler + "\n" * cut.count("\n") for cut in pieces[2::3]]
        text = "".join(filter(None, pieces))
    return json.loads(text)


def _front_matter(text: str) -> dict[str, Any]:
    """The nested `key: value` lines that open an agent file. Other YAML is passed over."""
    block = re.match(r"---\n(.*?)^---", text, re.S | re.M)
    document: dict[str, Any] = {}
    open_maps = [(-1, document)]
    for line in block[1].split("\n") if block else ():
        if entry := re.match(r"""( *)("[^"]*"|'[^']*'|[^\s#:][^:]*):(?: +([^#]*)|$)""", line):
            depth, key, value = len(entry[1]), entry[2].strip("\"'"), (entry[3] or "").strip()
            while open_maps[-1][0] >= depth:
                open_maps.pop()
            nested: dict[str, Any] = {}
            open_maps[-1][1][key] = value.strip("\"'") or nested
            open_maps.append((depth, nested))
    return document
