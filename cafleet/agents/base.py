"""What cafleet has to know about a coding agent."""

import os
from abc import ABC, abstractmethod
from typing import NamedTuple

from cafleet import settings
from cafleet.activity import Activity
from cafleet.errors import CafleetError, UsageError
from cafleet.roles import UNASKED_VERBS, Role
from cafleet.system.files import is_inside

# What a member with a worktree may run. Given -m, git reads no message from a file.
COMMITTING = ("git status *", "git add *", "git commit -m *", "git commit -am *")

# Inside a working directory, these decide what runs outside any sandbox. No member edits them.
PROTECTED_FOLDERS = (".git", ".claude", ".codex", ".agents", ".opencode")
PROTECTED_FILES = (".git", ".mcp.json", "opencode.json", "opencode.jsonc", "cafleet.toml")


class ScreenRules(NamedTuple):
    """Patterns for one agent's screen. `reading.py` applies them."""

    floor: str  # the row that closes the composer from below
    ceiling: str | None  # the row that opens it, if it has one
    first_row: str  # how its first row starts
    gutter: str  # the margin of each of its rows
    working_footer: str  # below the composer
    working_status: str | None = None  # just above it
    working_title: str | None = None
    dialog_title: str | None = None
    overlay: str | None = None  # the heading of a menu that is drawn over the conversation
    failure: str | None = None  # at the end of the conversation; group 1 is the evidence
    label_rows: int = 0  # rows at the composer's foot that are not input
    shell_label: str | None = None  # what they say while input would run as a command
    placeholder: str | None = None  # where it is not drawn dim
    chip: str | None = None  # what a long paste is folded into
    cursor_marks_focus: bool = False  # the cursor is hidden, or elsewhere, while a menu is open


class AgentOptions(NamedTuple):
    """Everything that an agent's command line is built from."""

    name: str
    role: Role
    cwd: str
    model: str | None
    effort: str | None
    database_folder: str | None  # None where opening it would expose other things
    readable: tuple[str, ...]  # folders outside cwd
    forbidden: tuple[str, ...]  # folders that must stay unwritable even inside cwd
    allow: tuple[str, ...] = ()  # patterns of shell commands
    writable: tuple[str, ...] = ()  # folders outside cwd
    git_access: tuple[tuple[str, str], ...] = ()  # each path, and "write" or "read", for commits
    prompt: str = ""
    conversation: str = ""  # an id for a new one, or that of the one to resume
    resumes: bool = False  # there is then no prompt

    @property
    def commands(self) -> list[str]:
        """The patterns of the shell commands that it runs with no dialog."""
        verbs = (f"cafleet {verb} *" for verb in UNASKED_VERBS[self.role])
        return [*verbs, *(COMMITTING if self.git_access else ()), *self.allow]


class Command(NamedTuple):
    """A command line, and the variables that it needs."""

    argv: list[str]
    environment: dict[str, str]


class Agent(ABC):
    """One kind of coding agent."""

    name: str
    tested: str  # the release series that its screen rules and flags were tested with
    config_variable: str
    default_config: str  # under HOME
    preset: tuple[str, str] | None = None  # bundled path, and path under the config folder
    efforts: tuple[str, ...] = ()
    rules: ScreenRules
    syntax: str | None = None  # what it would act on, inside a message's text
    escapes: int = 1  # how many interrupt a turn; one more opens a rewind menu
    shell_key: bool = False  # its shell shortcut has to be typed, not pasted
    output_bytes: int  # a little under what its shell tool shows the model uncut
    forwarded: tuple[str, ...] = ()  # other variables that say where its config is
    session_variables: str  # what a parent session leaves in the environment

    def config_folder(self) -> str:
        """Where it keeps its settings."""
        value = os.environ.get(self.config_variable)
        if value is None:
            return os.path.join(settings.home(), self.default_config)
        if not os.path.isabs(value):
            raise CafleetError(f"{self.config_variable} must be an absolute path (got '{value}')")
        return value

    def skills_folder(self) -> str:
        """Where it looks for skills."""
        return os.path.join(self.config_folder(), "skills")

    def preset_path(self) -> str | None:
        """Where cafleet's preset for it is installed, if it has one."""
        return os.path.join(self.config_folder(), self.preset[1]) if self.preset else None

    def check_options(self, model: str | None, effort: str | None) -> None:
        """Fail on a model or an effort that it would not take."""
        if effort is not None and not self.efforts:
            raise UsageError(f"{self.name} does not support reasoning effort.")
        if effort is not None and effort not in self.efforts:
            raise UsageError(
                f"--effort for the {self.name} backend must be one of {', '.join(self.efforts)}"
                f" (got '{effort}')."
            )

    def check_installed(self) -> None:
        """Fail unless it could be started."""
        from shutil import which  # 3 ms that store-only verbs need not pay

        if not which(self.name):
            raise CafleetError(f"binary {self.name} not found on PATH")

    @abstractmethod
    def command(self, options: AgentOptions) -> Command:
        """How to start it with a member's permissions, and never with a bypass flag."""

    @abstractmethod
    def find_conversation(self, *, offered_id: str, prompt: str, cwd: str, at: float) -> str | None:
        """The id by which it resumes the conversation that began so, if it still has that one."""

    def published_activity(self, pid: int) -> Activity | None:
        """Idle, working or blocked, where the agent itself says so."""
        return None


def option(flag: str, value: str | None) -> list[str]:
    """A flag and its value, joined when the value could pass for another flag."""
    if value is None:
        return []
    return [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def dedicated_folder(database: str) -> str | None:
    """The folder to open to a sandbox, if opening it gives away nothing but the database."""
    folder, name = os.path.split(database)
    ours = (name, "cafleet_v", ".DS_Store")
    is_dedicated = all(entry.startswith(ours) for entry in os.listdir(folder))
    return folder if is_dedicated and not is_inside(settings.private_root(), folder) else None
