"""Codex CLI."""

import json
import os
from contextlib import suppress
from datetime import datetime
from itertools import islice

from cafleet.agents import base
from cafleet.agents.base import Agent, Command, Launch, Opening, ScreenRules, option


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
        argv = ["codex", "resume"] if launch.resumes else ["codex"]
        if launch.role != "director":  # which keeps its user's own settings
            argv += ["--ask-for-approval", "never", *_sandbox(launch)]
            for folder in (launch.database_folder, *launch.writable):
                argv += option("--add-dir", folder)
        # The shared daemon would run commands with the first Codex's pane and environment.
        argv += ["--no-daemon"]
        # Otherwise a message cuts off the answer that is streaming.
        argv += ["--disable", "instant_interrupt"]
        # A login shell can reset PATH, and with it which cafleet is found.
        argv += ["--config=allow_login_shell=false"]
        if not _has_project_config(launch.cwd):
            # Trust switches on a project's own Codex config. With none, its dialog decides nothing.
            argv += [f'--config=projects={{{_toml(launch.cwd)}={{trust_level="trusted"}}}}']
        argv += option("--model", launch.model)
        if launch.effort:
            argv += [f"--config=model_reasoning_effort={launch.effort}"]
        return Command([*argv, "--", launch.conversation if launch.resumes else launch.prompt], {})

    def find_conversation(self, opening: Opening) -> str | None:
        """Codex takes no id, so this is the first log since then that opens with the prompt."""
        from pathlib import Path

        logs = Path(self.config_folder()).glob("sessions/*/*/*/rollout-*.jsonl")
        said = json.dumps(opening.prompt.strip(), ensure_ascii=False)[1:-1]
        for log in sorted(log for log in logs if log.stat().st_mtime >= opening.at):
            with suppress(OSError, ValueError, LookupError), log.open(encoding="utf-8") as rows:
                about = json.loads(next(rows, ""))["payload"]
                began = datetime.fromisoformat(about["timestamp"]).timestamp()
                is_ours = about["cwd"] == opening.cwd and began >= opening.at
                if is_ours and any(said in row for row in islice(rows, 50)):
                    return str(about["id"])
        return None


def _sandbox(launch: Launch) -> list[str]:
    """Workspace-write, less the other agents' config. Only a permission profile can say "less"."""
    for name in (".claude", ".opencode"):
        # Codex guards a missing path with an empty file, which a teammate might commit.
        with suppress(OSError):
            os.mkdir(os.path.join(launch.cwd, name))
    names = (*base.PROTECTED_FOLDERS, *base.PROTECTED_FILES)
    roots = (launch.cwd, *launch.writable)
    protected = [*(os.path.join(root, name) for root in roots for name in names), *launch.forbidden]
    wanted = dict.fromkeys(protected, "read") | dict(launch.git_access)
    access = {path: mode for path, mode in wanted.items() if os.path.exists(path)}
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
