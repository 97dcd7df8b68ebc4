"""Claude Code."""

import json
import os
import re
from contextlib import suppress

from cafleet.agents import base
from cafleet.agents.base import Agent, Command, Launch, Opening, ScreenRules, option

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
        allow = [f"Bash({pattern})" for pattern in launch.commands]
        allow += [f"Read({_pattern(folder)}/**)" for folder in (*launch.readable, *launch.writable)]
        argv = ["claude"]
        if launch.role == "director":  # a person answers its dialogs
            rules = {"allow": allow, "ask": [f"Bash(cafleet {verb} *)" for verb in base.ASKED]}
        else:
            roots = [_pattern(folder) for folder in (launch.cwd, *launch.writable)]
            protected = [*(f"{name}/**" for name in base.PROTECTED_FOLDERS), *base.PROTECTED_FILES]
            deny = [f"Edit({root}/**/{name})" for root in roots for name in protected]
            deny += [f"Edit({_pattern(folder)}/**)" for folder in launch.forbidden]
            rules = {"allow": allow + [f"Edit({root}/**)" for root in roots], "deny": deny}
            argv += ["--permission-mode", "dontAsk", "--prompt-suggestions", "false"]
        argv += ["--settings", json.dumps({"permissions": rules})]
        argv += ["--resume" if launch.resumes else "--session-id", launch.conversation]
        argv += option("--name", launch.name)
        argv += option("--model", launch.model) + option("--effort", launch.effort)
        return Command([*argv, "--", launch.prompt] if launch.prompt else argv, {})

    def find_conversation(self, opening: Opening) -> str | None:
        from glob import glob

        kept = glob(f"projects/*/{opening.id}.jsonl", root_dir=self.config_folder())
        return opening.id if kept else None

    def published_state(self, pid: int) -> str | None:
        path = os.path.join(self.config_folder(), "sessions", f"{pid}.json")
        # The file is internal to Claude Code, so anything odd in it means "no signal".
        with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
            return STATES[json.load(file)["status"]]
        return None


def _pattern(folder: str) -> str:
    """An absolute path in a permission rule, where paths are gitignore patterns."""
    return "/" + re.sub(r"[\\*?\[\]]", r"\\\g<0>", folder)
