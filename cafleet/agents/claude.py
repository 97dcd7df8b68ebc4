"""Claude Code."""

import json
import os
import re
from contextlib import suppress

from cafleet.agents import base
from cafleet.agents.base import Agent, Command, Launch, ScreenRules, option

STATES = {"idle": "idle", "busy": "working", "waiting": "blocked"}


class Claude(Agent):
    name = "claude"
    config_variable = "CLAUDE_CONFIG_DIR"
    default_config = ".claude"
    efforts = ("low", "medium", "high", "xhigh", "max")
    output_bytes = 28_000
    syntax = r"(?<!\w)@\S|(?i:\.(png|jpe?g|gif|webp)\b)"  # both attach files
    session_variables = r"CLAUDECODE|CLAUDE_PID|CLAUDE_CODE_(\w*SESSION\w*|ENTRYPOINT|SSE_PORT)"
    rules = ScreenRules(
        floor=r"─{10,}",
        ceiling=r"─{4,}",
        first_row=r"[❯>!](\s|$)",
        gutter=r"[❯>](\s|$)|(?=!)|  |$",
        working_footer=r"esc to interrupt|\d+ (background task|shell|local agent)s?\b",
        working_status=r"^[·✢✳✶✻✽*] (\S+…|.*[Rr]etrying in)",
        failure=(
            r"^\W*((?:API Error|You've hit your|Claude usage limit|Credit balance is too low"
            r"|Invalid API key|Not logged in|\S+ limit reached).*(?:\n .*){0,3})"
            r"(?:\n✻ .*)?(?:\n .*){0,2}\Z"
        ),
        chip=r"\[Pasted text #\d+[^\]]*\]",
    )

    def command(self, launch: Launch) -> Command:
        allow = [f"Bash(cafleet {verb} *)" for verb in base.VERBS[launch.role]]
        allow.append(f"Edit({_pattern(launch.cwd)}/**)")
        allow += [f"Read({_pattern(folder)}/**)" for folder in launch.readable]
        deny = [f"Edit({_pattern(launch.cwd)}/**/{name}/**)" for name in base.PROTECTED_FOLDERS]
        deny += [f"Edit({_pattern(launch.cwd)}/**/{name})" for name in base.PROTECTED_FILES]
        deny += [f"Edit({_pattern(folder)}/**)" for folder in launch.forbidden]
        argv = ["claude", "--permission-mode", "dontAsk", "--prompt-suggestions", "false"]
        argv += ["--settings", json.dumps({"permissions": {"allow": allow, "deny": deny}})]
        argv += option("--name", launch.name)
        argv += option("--model", launch.model) + option("--effort", launch.effort)
        return Command([*argv, "--", launch.prompt], {})

    def published_state(self, pid: int) -> str | None:
        path = os.path.join(self.config_folder(), "sessions", f"{pid}.json")
        # The file is internal to Claude Code, so anything odd in it means "no signal".
        with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
            return STATES[json.load(file)["status"]]
        return None


def _pattern(folder: str) -> str:
    """An absolute path in a permission rule, where paths are gitignore patterns."""
    return "/" + re.sub(r"[\\*?\[\]]", r"\\\g<0>", folder)
