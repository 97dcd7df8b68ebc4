"""Codex CLI."""

import json
import os
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING

from cafleet.agents.base import Agent, AgentOptions, Command, option
from cafleet.agents.codex.screen import RULES
from cafleet.system.files import up_to_repository_root

if TYPE_CHECKING:
    from cafleet.system.sandbox import Unusable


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
    takes_allow = edits_unaided = False
    needs_standing_placeholders = True
    placeholders = (".aws",)

    def command(self, options: AgentOptions) -> Command:
        from cafleet.agents.codex import sandbox

        argv = ["codex", "resume"] if options.resumes else ["codex"]
        if options.confinement:
            folders = sandbox.config_folders(self.config_folder(), options.cwd)
            argv += sandbox.arguments(options.confinement, folders)
        # The shared daemon would run commands with the first Codex's pane and environment.
        argv += ["--no-daemon"]
        # Otherwise a message cuts off the answer that is streaming.
        argv += ["--disable", "instant_interrupt"]
        # A login shell can reset PATH, and with it which cafleet is found.
        argv += ["--config=allow_login_shell=false"]
        # Trust switches on a project's own Codex config. With none, its dialog decides nothing.
        if not _has_project_config(options.cwd) or self._is_trusted(options.project):
            trusted = {
                folder: {"trust_level": "trusted"} for folder in up_to_repository_root(options.cwd)
            }
            argv += [f"--config=projects={sandbox.toml(trusted)}"]
        argv += option("--model", options.model)
        if options.effort:
            argv += [f"--config=model_reasoning_effort={options.effort}"]
        return Command(
            [*argv, "--", options.conversation if options.resumes else options.prompt], {}
        )

    def _is_trusted(self, project: str) -> bool:
        from cafleet.agents.checks import lookup
        from cafleet.agents.codex import sandbox

        config, folders = sandbox.config_in(self.config_folder()), up_to_repository_root(project)
        levels = (lookup(config, "projects", folder, "trust_level") for folder in folders)
        return next(filter(None, levels), None) == "trusted"

    def sandbox_fault(self) -> "Unusable | None":
        import subprocess

        from cafleet.system import sandbox

        if fault := sandbox.probe():  # Codex brings a bubblewrap of its own, which may still work
            with suppress(OSError, subprocess.SubprocessError):
                subprocess.run(
                    ["codex", "sandbox", "--", "true"],
                    cwd="/",
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    timeout=sandbox.PROBE_SECONDS,
                    check=True,
                )
                return None
        return fault

    def logins(self) -> list[str]:
        return [
            os.path.join(self.config_folder(), name) for name in ("auth.json", ".credentials.json")
        ]

    def denied_reads(self, cwd: str) -> list[str]:
        from cafleet.agents.codex import sandbox

        return list(sandbox.denied_reads(self.config_folder(), cwd))

    def openings(self, cwd: str, *, mails_inside: bool) -> list[str]:
        from cafleet.agents.codex import sandbox

        if mails_inside:  # its profile then hides files, and so no rule lets a command out
            return []
        folders = sandbox.config_folders(self.config_folder(), cwd)
        return list(sandbox.openings(folders, self.preset_path()))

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


def _has_project_config(cwd: str) -> bool:
    configs = (os.path.join(folder, ".codex") for folder in up_to_repository_root(cwd))
    return any(os.path.isdir(config) and os.listdir(config) for config in configs)
