"""Claude Code."""

import json
import os
import re
from contextlib import suppress

from cafleet.activity import Activity
from cafleet.agents import base
from cafleet.agents.base import Agent, AgentOptions, Command, option
from cafleet.agents.claude.screen import RULES
from cafleet.roles import ASKED_VERBS, Role

STATES = {"idle": Activity.IDLE, "busy": Activity.WORKING, "waiting": Activity.BLOCKED}


class Claude(Agent):
    """Claude Code."""

    name = "claude"
    tested = "2.1.x"
    config_variable = "CLAUDE_CONFIG_DIR"
    default_config = ".claude"
    efforts = ("low", "medium", "high", "xhigh", "max")
    output_bytes = 28_000
    syntax = r"(?<!\w)@\S|(?i:\.(png|jpe?g|gif|webp)\b)"  # both attach files
    session_variables = r"CLAUDECODE|CLAUDE_PID|CLAUDE_CODE_(\w*SESSION\w*|ENTRYPOINT|SSE_PORT)"
    rules = RULES

    def command(self, options: AgentOptions) -> Command:
        allow = [f"Bash({pattern})" for pattern in options.commands]
        allow += [
            f"Read({_pattern(folder)}/**)" for folder in (*options.readable, *options.writable)
        ]
        argv = ["claude"]
        if options.role is Role.DIRECTOR:  # a person answers its dialogs
            rules = {"allow": allow, "ask": [f"Bash(cafleet {verb} *)" for verb in ASKED_VERBS]}
        else:
            roots = [_pattern(folder) for folder in (options.cwd, *options.writable)]
            protected = [*(f"{name}/**" for name in base.PROTECTED_FOLDERS), *base.PROTECTED_FILES]
            deny = [f"Edit({root}/**/{name})" for root in roots for name in protected]
            deny += [f"Edit({_pattern(folder)}/**)" for folder in options.forbidden]
            rules = {"allow": allow + [f"Edit({root}/**)" for root in roots], "deny": deny}
            argv += ["--permission-mode", "dontAsk", "--prompt-suggestions", "false"]
        argv += ["--settings", json.dumps({"permissions": rules})]
        argv += ["--resume" if options.resumes else "--session-id", options.conversation]
        argv += option("--name", options.name)
        argv += option("--model", options.model) + option("--effort", options.effort)
        return Command([*argv, "--", options.prompt] if options.prompt else argv, {})

    def find_conversation(self, *, offered_id: str, prompt: str, cwd: str, at: float) -> str | None:
        from glob import glob

        kept = glob(f"projects/*/{offered_id}.jsonl", root_dir=self.config_folder())
        return offered_id if kept else None

    def published_activity(self, pid: int) -> Activity | None:
        path = os.path.join(self.config_folder(), "sessions", f"{pid}.json")
        # The file is internal to Claude Code, so anything odd in it means "no signal".
        with suppress(OSError, ValueError, LookupError, TypeError), open(path, "rb") as file:
            return STATES[json.load(file)["status"]]
        return None


def _pattern(folder: str) -> str:
    """An absolute path in a permission rule, where paths are gitignore patterns."""
    return "/" + re.sub(r"[\\*?\[\]]", r"\\\g<0>", folder)
