"""Codex CLI."""

import json
import os

from cafleet.agents import base
from cafleet.agents.base import Agent, Command, Launch, ScreenRules, option


class Codex(Agent):
    name = "codex"
    config_variable = "CODEX_HOME"
    default_config = ".codex"
    preset = ("codex/cafleet.rules", "rules/cafleet.rules")
    efforts = ("minimal", "low", "medium", "high", "xhigh")
    syntax = r"\$[A-Za-z_]"  # attaches a skill
    session_variables = r"CODEX_(THREAD_ID|SESSION_ID|SANDBOX\w*|CI)"
    rules = ScreenRules(
        floor=r"─{10,}",
        ceiling=r"─{4,}",
        first_row=r"[›!](\s|$)",
        gutter=r"›(\s|$)|(?=!)|  |$",
        working_footer=r"esc to interrupt",
        working_status=r"^\S.*esc to interrupt|Queued follow-up|to be submitted after next tool",
        working_title=r"^[⠀-⣿] ",
        dialog_title=r"^\[ . \] Action Required",
        failure=r"^■ (?!Conversation interrupted)(.*(?:\n[^›•■].*){0,4})\Z",
        chip=r"\[Pasted Content \d+ chars\]",
        cursor_marks_focus=True,
    )

    def command(self, launch: Launch) -> Command:
        argv = ["codex", "--ask-for-approval", "never", "--sandbox", "workspace-write"]
        # The shared daemon would run commands with the first Codex's pane and environment.
        argv += ["--no-daemon"]
        # Otherwise a message cuts off the answer that is streaming.
        argv += ["--disable", "instant_interrupt"]
        # A login shell can reset PATH, and with it which cafleet is found.
        argv += ["--config=allow_login_shell=false"]
        argv += option("--add-dir", launch.database_folder)
        if not _has_project_config(launch.cwd):
            # Trust switches on a project's own Codex config. With none, its dialog decides nothing.
            argv += [f'--config=projects={{{_toml(launch.cwd)}={{trust_level="trusted"}}}}']
        argv += option("--model", launch.model)
        if launch.effort:
            argv += [f"--config=model_reasoning_effort={launch.effort}"]
        return Command([*argv, "--", launch.prompt], {})


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _has_project_config(cwd: str) -> bool:
    folders = base.upwards(cwd)
    project = folders[: folders.index(base.repository_root(cwd) or cwd) + 1]
    configs = (os.path.join(folder, ".codex") for folder in project)
    return any(os.path.isdir(config) and os.listdir(config) for config in configs)
