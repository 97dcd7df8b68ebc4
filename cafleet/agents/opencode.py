"""opencode."""

import json
import os
from contextlib import closing, suppress

import apsw

from cafleet import settings
from cafleet.agents import base
from cafleet.agents.base import Agent, Command, Launch, Opening, ScreenRules, option
from cafleet.errors import CafleetError, UsageError


class Opencode(Agent):
    name = "opencode"
    config_variable = "OPENCODE_CONFIG_DIR"
    default_config = ".opencode"
    preset = ("opencode/cafleet.md", "agents/cafleet.md")
    escapes = 2
    shell_key = True
    output_bytes = 45_000
    forwarded = ("OPENCODE_CONFIG", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
    session_variables = r"OPENCODE|OPENCODE_(PID|RUN_ID|PROCESS_ROLE)"
    rules = ScreenRules(
        floor=r"\s*╹▀{10,}",
        ceiling=None,
        first_row=r"\s*┃",
        gutter=r"\s*┃",
        working_footer=r"[■⬝]{8}|esc (again to )?interrupt",
        # A turn that ends well closes with its duration, after the agent and the model.
        # A use of the shell shortcut has none either: its `$` comes straight after the last turn.
        failure=(
            r"\A(?![\s\S]*▣.*\n\s*┃ +\$ [^▣]*▣.*\Z)[\s\S]*"
            r"^\s*┃ +(\S.*)\n\s*▣ [^·\n]+·[^·\n]+\Z"
        ),
        overlay=r"\w[\w ]*? {10}esc\b",
        label_rows=1,
        shell_label=r"^\s*Shell\b",
        placeholder=r"Ask anything(…|\.\.\.)",
        chip=r"\[Pasted ~\d+ lines?\]",
        cursor_marks_focus=True,
    )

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

    def command(self, launch: Launch) -> Command:
        # These are merged over the agent's own, and the last rule that matches wins.
        outside = (*launch.readable, *launch.writable)
        permission = {
            "bash": dict.fromkeys(launch.commands, "allow"),
            "external_directory": {f"{folder}/*": "allow" for folder in outside},
        }
        agent = "build" if launch.role == "director" else "cafleet"
        if launch.role == "director":
            permission["bash"] |= {f"cafleet {verb} *": "ask" for verb in base.ASKED}
        else:
            permission["edit"] = _edits(launch)
        config = json.dumps({"agent": {agent: {"permission": permission}}})
        argv = ["opencode", "--agent", agent, *option("--model", launch.model)]
        argv += ["--session", launch.conversation] if launch.resumes else []
        argv += option("--prompt", launch.prompt or None)
        return Command(argv, {"OPENCODE_CONFIG_CONTENT": config})

    def find_conversation(self, opening: Opening) -> str | None:
        """opencode takes no id, so this is the first session since then that has the prompt."""
        data = os.environ.get("XDG_DATA_HOME") or os.path.join(settings.home(), ".local/share")
        path, flags = os.path.join(data, "opencode/opencode.db"), apsw.SQLITE_OPEN_READONLY
        with suppress(apsw.Error), closing(apsw.Connection(path, flags=flags)) as db:
            db.set_busy_timeout(2000)
            for (session,) in db.execute(
                """SELECT s.id FROM session s CROSS JOIN part p ON p.session_id = s.id
                   WHERE s.directory = ? AND s.time_created >= ? AND instr(p.data ->> 'text', ?)
                   ORDER BY s.time_created LIMIT 1""",
                (opening.cwd, opening.at * 1000, opening.prompt.strip()),
            ):
                return str(session)
        return None


def _edits(launch: Launch) -> dict[str, str]:
    """Edits are named from the repository's root, and `*` crosses folders."""
    root = base.repository_root(launch.cwd) or "/"

    def prefix(folder: str) -> str:
        return os.path.join(os.path.relpath(folder, root), "").removeprefix("./")

    here, *others = map(prefix, (launch.cwd, *launch.writable))
    protected = [*(f"{name}/*" for name in base.PROTECTED_FOLDERS), *base.PROTECTED_FILES]
    denied = [
        f"{at}{deeper}{n}" for at in (here, *others) for n in protected for deeper in ("", "*/")
    ]
    denied += [f"{prefix(folder)}*" for folder in launch.forbidden]
    allowed = {f"{other}*": "allow" for other in others}
    return {f"{here}*": "allow", "../*": "deny"} | allowed | dict.fromkeys(denied, "deny")
