"""Codex CLI."""

import json
import os
from contextlib import suppress
from datetime import datetime
from itertools import islice

from cafleet.agents import base
from cafleet.agents.base import Agent, AgentOptions, Command, option
from cafleet.agents.codex.screen import RULES
from cafleet.roles import Role
from cafleet.system.files import up_to_repository_root


class Codex(Agent):
    """Codex CLI."""

    name = "codex"
    tested = "0.177.x"
    config_variable = "CODEX_HOME"
    default_config = ".codex"
    preset = ("codex/cafleet.rules", "rules/cafleet.rules")
    efforts = ("minimal", "low", "medium", "high", "xhigh")
    output_bytes = 9_500
    syntax = r"\$[A-Za-z_]"  # attaches a skill
    session_variables = r"CODEX_(THREAD_ID|SESSION_ID|SANDBOX\w*|CI)"
    rules = RULES

    def command(self, options: AgentOptions) -> Command:
        argv = ["codex", "resume"] if options.resumes else ["codex"]
        if options.role is not Role.DIRECTOR:  # which keeps its user's own settings
            argv += ["--ask-for-approval", "never", *_sandbox(options)]
            for folder in (options.database_folder, *options.writable):
                argv += option("--add-dir", folder)
        # The shared daemon would run commands with the first Codex's pane and environment.
        argv += ["--no-daemon"]
        # Otherwise a message cuts off the answer that is streaming.
        argv += ["--disable", "instant_interrupt"]
        # A login shell can reset PATH, and with it which cafleet is found.
        argv += ["--config=allow_login_shell=false"]
        if not _has_project_config(options.cwd):
            # Trust switches on a project's own Codex config. With none, its dialog decides nothing.
            argv += [f'--config=projects={{{_toml(options.cwd)}={{trust_level="trusted"}}}}']
        argv += option("--model", options.model)
        if options.effort:
            argv += [f"--config=model_reasoning_effort={options.effort}"]
        return Command(
            [*argv, "--", options.conversation if options.resumes else options.prompt], {}
        )

    def find_conversation(self, *, offered_id: str, prompt: str, cwd: str, at: float) -> str | None:
        """Codex takes no id, so this is the first log since then that opens with the prompt."""
        from pathlib import Path

        logs = Path(self.config_folder()).glob("sessions/*/*/*/rollout-*.jsonl")
        said = json.dumps(prompt.strip(), ensure_ascii=False)[1:-1]
        for log in sorted(log for log in logs if log.stat().st_mtime >= at):
            with suppress(OSError, ValueError, LookupError), log.open(encoding="utf-8") as rows:
                about = json.loads(next(rows, ""))["payload"]
                began = datetime.fromisoformat(about["timestamp"]).timestamp()
                is_ours = about["cwd"] == cwd and began >= at
                if is_ours and any(said in row for row in islice(rows, 50)):
                    return str(about["id"])
        return None


def _sandbox(options: AgentOptions) -> list[str]:
    """Workspace-write, less the other agents' config. Only a permission profile can say "less"."""
    for name in (".claude", ".opencode"):
        # Codex guards a missing path with an empty file, which a teammate might commit.
        with suppress(OSError):
            os.mkdir(os.path.join(options.cwd, name))
    names = (*base.PROTECTED_FOLDERS, *base.PROTECTED_FILES)
    roots = (options.cwd, *options.writable)
    protected = [
        *(os.path.join(root, name) for root in roots for name in names),
        *options.forbidden,
    ]
    wanted = dict.fromkeys(protected, "read") | dict(options.git_access)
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
    configs = (os.path.join(folder, ".codex") for folder in up_to_repository_root(cwd))
    return any(os.path.isdir(config) and os.listdir(config) for config in configs)
