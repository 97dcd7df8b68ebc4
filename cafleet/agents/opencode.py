"""opencode."""

import json
import os

from cafleet import settings
from cafleet.agents import base
from cafleet.agents.base import Agent, Command, Launch, ScreenRules, option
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
        # These are merged over the preset, and the last rule that matches wins. Edits are named
        # from the repository's root, and `*` crosses folders.
        root = base.repository_root(launch.cwd) or "/"
        here = os.path.join(os.path.relpath(launch.cwd, root), "").removeprefix("./")
        protected = [*(f"{name}/*" for name in base.PROTECTED_FOLDERS), *base.PROTECTED_FILES]
        denied = [f"{here}{deeper}{name}" for name in protected for deeper in ("", "*/")]
        denied += [f"{os.path.relpath(folder, root)}/*" for folder in launch.forbidden]
        permission = {
            "bash": {f"cafleet {verb} *": "allow" for verb in base.VERBS[launch.role]},
            "external_directory": {f"{folder}/*": "allow" for folder in launch.readable},
            "edit": {f"{here}*": "allow"} | dict.fromkeys(["../*", *denied], "deny"),
        }
        config = json.dumps({"agent": {"cafleet": {"permission": permission}}})
        argv = ["opencode", "--agent", "cafleet", *option("--model", launch.model)]
        argv += option("--prompt", launch.prompt)
        return Command(argv, {"OPENCODE_CONFIG_CONTENT": config})
