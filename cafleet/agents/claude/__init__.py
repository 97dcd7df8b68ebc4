"""Claude Code."""

import json
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from cafleet import settings
from cafleet.activity import Activity
from cafleet.agents.base import Agent, AgentOptions, Command, option
from cafleet.agents.claude.screen import RULES
from cafleet.roles import ASKED_VERBS

if TYPE_CHECKING:
    from cafleet.system.sandbox import Unusable

STATES = {"idle": Activity.IDLE, "busy": Activity.WORKING, "waiting": Activity.BLOCKED}


class Claude(Agent):
    """Claude Code. What only a launch needs is imported then, so that other verbs start faster."""

    name = "claude"
    tested = "2.1.x"
    config_variable = "CLAUDE_CONFIG_DIR"
    default_config = ".claude"
    efforts = ("low", "medium", "high", "xhigh", "max")
    output_bytes = 28_000
    syntax = r"(?<!\w)@\S|(?i:\.(png|jpe?g|gif|webp)\b)"  # both attach files
    session_variables = r"CLAUDECODE|CLAUDE_PID|CLAUDE_CODE_(\w*SESSION\w*|ENTRYPOINT|SSE_PORT)"
    rules = RULES
    placeholders = (
        *(".bash_profile", ".bashrc", ".gitconfig", ".gitmodules", ".idea", ".profile"),
        *(".ripgreprc", ".vscode", ".zprofile", ".zshrc", ".claude/.guard"),
        *(
            f".claude/{name}"
            for name in (".cc-writes", "agents", "commands", "hooks", "launch.json")
        ),
        *(
            f".claude/{name}"
            for name in ("loop.md", "output-styles", "routines", "skills", "workflows")
        ),
        *(f".claude/{name}.json" for name in ("scheduled_tasks", "settings", "settings.local")),
        *(f".git/{name}" for name in ("NOTES_MERGE_WORKTREE", "glab-cli", "remotes", "worktrees")),
        *(f".git/{name}" for name in ("lfs", "lfs/tmp", "modules", "branches", "config.worktree")),
        *(
            f".git/{name}/.claude-sandbox-noreplace"
            for name in ("info", "lfs", "lfs/tmp", "modules")
        ),
        *(f".git/objects/info/{name}" for name in ("alternates", "commit-graphs")),
        *(f".git/objects/info/{name}.claude-sandbox-noreplace" for name in ("", "commit-graphs/")),
    )

    def command(self, options: AgentOptions) -> Command:
        from cafleet.agents.claude import sandbox

        argv, environment = ["claude"], {}
        if confinement := options.confinement:
            given = sandbox.settings_for(options, self.config_folder())
            # Rules of every other source add up, and only these can leave the user's out.
            managed = {"allowManagedPermissionRulesOnly": True, "permissions": given["permissions"]}
            argv += ["--permission-mode", "dontAsk", "--prompt-suggestions", "false"]
            argv += ["--strict-mcp-config", "--managed-settings", json.dumps(managed)]
            environment = {
                "CLAUDE_ENV_FILE": confinement.folder.write("environment", confinement.exports),
                "CLAUDE_CODE_TMPDIR": confinement.variables["TMPDIR"],
            }
        else:  # a person answers its dialogs
            asked = [f"cafleet {verb} *" for verb in ASKED_VERBS]
            allow = [f"Bash({pattern})" for pattern in options.outside]
            allow += [f"Read({sandbox.pattern(folder)}/**)" for folder in options.readable]
            given = {
                "permissions": {"allow": allow, "ask": [f"Bash({one})" for one in asked]},
                "sandbox": {
                    "excludedCommands": [*options.outside, *asked]
                },  # if the user has one on
            }
        argv += ["--settings", json.dumps(given)]
        argv += ["--resume" if options.resumes else "--session-id", options.conversation]
        argv += option("--name", options.name)
        argv += option("--model", options.model) + option("--effort", options.effort)
        return Command([*argv, "--", options.prompt] if options.prompt else argv, environment)

    def sandbox_fault(self) -> "Unusable | None":
        from cafleet.system import sandbox

        if sys.platform == "darwin":
            return None  # it brings its own profile, and refuses to start if that fails
        if not (fault := sandbox.probe()) and not sandbox.program("socat"):
            return sandbox.Unusable(cause="socat is not installed", remedy=sandbox.INSTALL)
        return fault

    def logins(self) -> list[str]:
        return [os.path.join(self.config_folder(), ".credentials.json"), self._state_file()]

    def denied_reads(self, cwd: str) -> list[str]:
        from cafleet.agents.claude import sandbox

        return sandbox.UserSettings(self.config_folder(), cwd).denied_reads()

    def openings(self, cwd: str, *, mails_inside: bool) -> list[str]:
        from cafleet.agents.claude import sandbox

        return sandbox.UserSettings(self.config_folder(), cwd).openings()

    def carry_trust(self, project: str, checkout: str) -> None:
        from cafleet.agents.claude import trust

        trust.carry(self._state_file(), project, checkout)

    def withdraw_trust(self, checkout: str) -> None:
        from cafleet.agents.claude import trust

        trust.withdraw(self._state_file(), checkout)

    def _state_file(self) -> str:
        return os.path.join(os.environ.get(self.config_variable) or settings.home(), ".claude.json")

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
