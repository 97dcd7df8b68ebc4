"""opencode."""

import os
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import apsw

from cafleet import settings
from cafleet.agents.base import Agent, AgentOptions, Command, option
from cafleet.agents.opencode.screen import RULES
from cafleet.errors import CafleetError, UsageError
from cafleet.roles import ASKED_VERBS

if TYPE_CHECKING:
    from cafleet.system.sandbox import Unusable


class Opencode(Agent):
    """opencode."""

    name = "opencode"
    tested = "1.19.x"
    config_variable = "OPENCODE_CONFIG_DIR"
    default_config = ".opencode"
    preset = ("opencode/cafleet.md", "agents/cafleet.md")
    escapes = 2
    shell_key = True
    output_bytes = 45_000
    forwarded = ("OPENCODE_CONFIG", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
    session_variables = r"OPENCODE|OPENCODE_(PID|RUN_ID|PROCESS_ROLE)"
    rules = RULES

    def skills_folder(self) -> str:
        return os.path.join(settings.home(), ".config/opencode/skills")

    def check_options(self, model: str | None, effort: str | None) -> None:
        if model is not None and not all(model.partition("/")):
            raise UsageError(
                "--model for the opencode backend must be '<provider-id>/<model-id>'"
                f" (got '{model}')."
            )
        super().check_options(model, effort)

    def check_installed(self) -> None:
        super().check_installed()
        # Without its preset opencode would run as Build, with no limits at all.
        if not os.path.isfile(preset := self.preset_path() or ""):
            raise CafleetError(
                f"opencode agent preset not found at {preset};"
                " run 'cafleet setup --coding-agent opencode' first"
            )

    def command(self, options: AgentOptions) -> Command:
        from cafleet.agents.opencode import sandbox

        environment = {}
        if options.confinement:
            config = sandbox.config_for(options.confinement, options.outside)
            # It loads no plugin until it has tried to install their package, for over a minute
            # where there is no network. The guard needs no package.
            environment["npm_config_fetch_retries"] = "0"
        else:
            # These are merged over the agent's own, and the last rule that matches wins.
            asked = {f"cafleet {verb} *": "ask" for verb in ASKED_VERBS}
            permission = {
                "bash": dict.fromkeys(options.outside, "allow") | asked,
                "external_directory": {f"{folder}/*": "allow" for folder in options.readable},
            }
            config = {"agent": {"build": {"permission": permission}}}
        if not sandbox.has_project_config(options.cwd):
            # It would install packages in an empty `.opencode`, such as a sandbox's placeholder.
            environment["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
            config["instructions"] = sandbox.instructions(options.cwd)
        argv = ["opencode", "--agent", "cafleet" if options.confinement else "build"]
        argv += option("--model", options.model)
        argv += ["--session", options.conversation] if options.resumes else []
        argv += option("--prompt", options.prompt or None)
        return Command(argv, environment | {sandbox.VARIABLE: sandbox.with_users_own(config)})

    def sandbox_fault(self) -> "Unusable | None":
        from cafleet.system import sandbox

        return sandbox.probe()

    def logins(self) -> list[str]:
        return [os.path.join(_data_folder(), name) for name in ("auth.json", "mcp-auth.json")]

    def denied_reads(self, cwd: str) -> list[str]:
        from cafleet.agents.opencode import sandbox

        own = os.environ.get("XDG_CONFIG_HOME") or os.path.join(settings.home(), ".config")
        return list(sandbox.denied_reads([f"{own}/opencode", self.config_folder()], cwd))

    def find_conversation(self, *, offered_id: str, prompt: str, cwd: str, at: float) -> str | None:
        """opencode takes no id, so this is the first session since then that has the prompt."""
        path, flags = os.path.join(_data_folder(), "opencode.db"), apsw.SQLITE_OPEN_READONLY
        with suppress(apsw.Error), closing(apsw.Connection(path, flags=flags)) as db:
            db.set_busy_timeout(2000)
            for (session,) in db.execute(
                """SELECT s.id FROM session s CROSS JOIN part p ON p.session_id = s.id
                   WHERE s.directory = ? AND s.time_created >= ? AND instr(p.data ->> 'text', ?)
                   ORDER BY s.time_created LIMIT 1""",
                (cwd, at * 1000, prompt.strip()),
            ):
                return str(session)
        return None


def _data_folder() -> str:
    data = os.environ.get("XDG_DATA_HOME") or os.path.join(settings.home(), ".local/share")
    return os.path.join(data, "opencode")
