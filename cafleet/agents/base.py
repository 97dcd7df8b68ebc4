"""What cafleet has to know about a coding agent."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple

from cafleet import settings
from cafleet.activity import Activity
from cafleet.errors import CafleetError, UsageError
from cafleet.system.files import Folder, is_inside

if TYPE_CHECKING:
    from cafleet.system.sandbox import Boundary, Unusable

# Inside a working directory, these decide what runs outside any sandbox. No member edits them.
SETTINGS_FOLDERS = (".claude", ".codex", ".agents", ".opencode")
SETTINGS_FILES = (".mcp.json", "opencode.json", "opencode.jsonc", "cafleet.toml")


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


class Confinement(NamedTuple):
    """What a member is held to."""

    boundary: "Boundary"
    is_sandboxed: bool  # if not, it edits its folders and runs only what is listed as outside
    mails_inside: bool  # its cafleet commands work in the sandbox
    roots: tuple[str, ...]  # the folders that it works in
    variables: dict[str, str]  # for its commands, and not for the agent itself
    folder: Folder  # for files that the agent's settings point to

    @property
    def exports(self) -> str:
        """Shell code that sets those variables."""
        from shlex import quote

        return "".join(f"export {name}={quote(value)}\n" for name, value in self.variables.items())


class AgentOptions(NamedTuple):
    """Everything that an agent's command line is built from."""

    name: str
    cwd: str
    project: str  # the folder that cwd stands for, which is another only in a checkout
    model: str | None
    effort: str | None
    readable: tuple[str, ...]  # folders outside cwd that it is sent to
    outside: tuple[str, ...]  # patterns of the commands that run with no sandbox and no dialog
    confinement: Confinement | None  # None for a Director, which keeps its user's own settings
    prompt: str = ""
    conversation: str = ""  # an id for a new one, or that of the one to resume
    resumes: bool = False  # there is then no prompt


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
    takes_allow: bool = True  # it can let one member run a command outside its sandbox
    edits_unaided: bool = True  # its file tools work where there is no sandbox
    needs_standing_placeholders: bool = False  # its own sandboxes remove each other's
    placeholders: tuple[str, ...] = ()  # what its sandbox leaves, besides the boundary's own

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

    @abstractmethod
    def sandbox_fault(self) -> "Unusable | None":
        """Why its commands cannot be put in a sandbox on this machine, if they cannot."""

    @abstractmethod
    def logins(self) -> list[str]:
        """The files that hold its credentials."""

    @abstractmethod
    def denied_reads(self, cwd: str) -> list[str]:
        """Absolute patterns for the files that the user's own rules keep from it."""

    def openings(self, cwd: str, *, mails_inside: bool) -> list[str]:
        """The user's own settings that reach past a member's boundary and cannot be overridden."""
        return []

    def carry_trust(self, project: str, checkout: str) -> None:
        """Have it trust a checkout if the user has had it trust the project."""
        return

    def withdraw_trust(self, checkout: str) -> None:
        """Undo `carry_trust`."""
        return

    def check_allow(self, allow: tuple[str, ...]) -> None:
        """Fail if it could not run these commands outside its sandbox."""
        if allow and not self.takes_allow:
            raise UsageError(
                f"{self.name} cannot run a command outside its sandbox for one member alone;"
                " use network or dirs, or another agent"
            )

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
