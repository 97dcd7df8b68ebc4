"""opencode."""

import json
import os
from contextlib import closing, suppress

import apsw

from cafleet import settings
from cafleet.agents import base
from cafleet.agents.base import Agent, AgentOptions, Command, option
from cafleet.agents.opencode.screen import RULES
from cafleet.errors import CafleetError, UsageError
from cafleet.roles import ASKED_VERBS, Role
from cafleet.system.files import repository_root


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
        # These are merged over the agent's own, and the last rule that matches wins.
        outside = (*options.readable, *options.writable)
        permission = {
            "bash": dict.fromkeys(options.commands, "allow"),
            "external_directory": {f"{folder}/*": "allow" for folder in outside},
        }
        agent = "build" if options.role is Role.DIRECTOR else "cafleet"
        if options.role is Role.DIRECTOR:
            permission["bash"] |= {f"cafleet {verb} *": "ask" for verb in ASKED_VERBS}
        else:
            permission["edit"] = _edits(options)
        config = json.dumps({"agent": {agent: {"permission": permission}}})
        argv = ["opencode", "--agent", agent, *option("--model", options.model)]
        argv += ["--session", options.conversation] if options.resumes else []
        argv += option("--prompt", options.prompt or None)
        return Command(argv, {"OPENCODE_CONFIG_CONTENT": config})

    def find_conversation(self, *, offered_id: str, prompt: str, cwd: str, at: float) -> str | None:
        """opencode takes no id, so this is the first session since then that has the prompt."""
        data = os.environ.get("XDG_DATA_HOME") or os.path.join(settings.home(), ".local/share")
        path, flags = os.path.join(data, "opencode/opencode.db"), apsw.SQLITE_OPEN_READONLY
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


def _edits(options: AgentOptions) -> dict[str, str]:
    """Edits are named from the repository's root, and `*` crosses folders."""
    root = repository_root(options.cwd) or "/"

    def prefix(folder: str) -> str:
        return os.path.join(os.path.relpath(folder, root), "").removeprefix("./")

    here, *others = map(prefix, (options.cwd, *options.writable))
    protected = [*(f"{name}/*" for name in base.PROTECTED_FOLDERS), *base.PROTECTED_FILES]
    denied = [
        f"{at}{deeper}{n}" for at in (here, *others) for n in protected for deeper in ("", "*/")
    ]
    denied += [f"{prefix(folder)}*" for folder in options.forbidden]
    allowed = {f"{other}*": "allow" for other in others}
    return {f"{here}*": "allow", "../*": "deny"} | allowed | dict.fromkeys(denied, "deny")
