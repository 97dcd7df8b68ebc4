"""Codex CLI."""

import json
import os
from contextlib import suppress

from cafleet.agents import base
from cafleet.agents.base import Agent, Command, Launch, ScreenRules, option


class Codex(Agent):
    name = "codex"
    config_variable = "CODEX_HOME"
    default_config = ".codex"
    preset = ("codex/cafleet.rules", "rules/cafleet.rules")
    efforts = ("minimal", "low", "medium", "high", "xhigh")
    output_bytes = 9_500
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
        argv = ["codex", "--ask-for-approval", "never", *_sandbox(launch)]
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


def _sandbox(launch: Launch) -> list[str]:
    """Workspace-write, less the other agents' config. Only a permission profile can say "less"."""
    for name in (".claude", ".opencode"):
        # Codex guards a missing path with an empty file, which a teammate might commit.
        with suppress(OSError):
            os.mkdir(os.path.join(launch.cwd, name))
    names = (*base.PROTECTED_FOLDERS, *base.PROTECTED_FILES)
    protected = [*(os.path.join(launch.cwd, name) for name in names), *launch.forbidden]
    access = {path: "read" for path in protected if os.path.exists(path)}
    paths = ",".join(f'{_toml(path)}="{mode}"' for path, mode in access.items())
    return [
        # The profile outranks this. A Codex without profiles is still confined by it.
        '--config=sandbox_mode="workspace-write"',
        '--config=default_permissions="cafleet"',
        f'--config=permissions.cafleet={{extends=":workspace",filesystem={{{paths}}}}}',
    ]


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _has_project_config(cwd: str) -> bool:
    folders = base.upwards(cwd)
    project = folders[: folders.index(base.repository_root(cwd) or cwd) + 1]
    configs = (os.path.join(folder, ".codex") for folder in project)
    return any(os.path.isdir(config) and os.listdir(config) for config in configs)
