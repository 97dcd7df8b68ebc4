"""The records of one member."""

import os
from enum import StrEnum, auto
from typing import NamedTuple

from cafleet.activity import Activity
from cafleet.roles import Role
from cafleet.store.private.database import DatabaseFolder
from cafleet.store.private.record import RecordFile
from cafleet.system.files import Folder
from cafleet.system.identity import Pane, ProcessIdentity


class MemberSpec(NamedTuple):
    """What to start, where, and with which permissions."""

    name: str
    description: str
    agent: str
    prompt: str
    cwd: str
    model: str | None = None
    effort: str | None = None
    role: Role = Role.MEMBER
    built_in: bool = False  # a monitor that is plain code
    worktree: bool = False  # cwd then stands for the same place in the member's own checkout
    allow: tuple[str, ...] = ()
    dirs: tuple[str, ...] = ()
    in_team_file: bool = False
    host: str | None = None  # cwd and dirs are then paths on that machine, as the user gave them
    network: bool = False
    base: str | None = None  # the commit that its checkout starts from, if not the project's
    copy: tuple[str, ...] = ()  # patterns for the untracked files that its checkout gets
    setup: str | None = None  # a command that is run once in its checkout
    team_files: tuple[str, ...] = ()  # its team's file and prompts, which it cannot write


class StoredSpec(NamedTuple):
    """A member that cafleet started, and the fleet that it was started in."""

    fleet_id: int
    spec: MemberSpec


class Grants(NamedTuple):
    """The permissions that `member grant` has added to a spec."""

    allow: tuple[str, ...] = ()
    dirs: tuple[str, ...] = ()
    network: bool = False


class Occupant(StrEnum):
    """What runs in a member's pane."""

    AGENT = auto()
    SUPERVISOR = auto()  # the built-in monitor
    LINK = auto()  # the link to an agent on another machine


class Binding(NamedTuple):
    """Exactly which pane is a member's. Nothing is typed into or killed unless it matches."""

    fleet_id: int
    member_id: int
    role: Role
    pane: Pane
    agent: str
    occupant: Occupant
    since: float
    token: str | None  # of its launch; None where cafleet did not start the agent


class AgentProcess(NamedTuple):
    """The process that was seen to have the terminal of a pane, through any wrapper scripts."""

    pane: Pane
    process: ProcessIdentity


class Launch(NamedTuple):
    """What the launcher runs. Only the launcher with this pid may."""

    pane_pid: int
    argv: tuple[str, ...]
    cwd: str
    environment: dict[str, str]
    unset: str  # a pattern for the inherited variables to drop
    database: str
    member_id: int


class ConversationStart(NamedTuple):
    """How a conversation began, by which it can be found again."""

    offered_id: str
    prompt: str
    cwd: str
    at: float


class StartMode(StrEnum):
    """What becomes of a member's earlier conversation when it is launched."""

    NEW = auto()  # it has none
    FRESH = auto()  # it is dropped
    RESUME = auto()
    REJOIN = auto()  # as RESUME, but an agent that still runs on another machine is left running


class RemoteAssignment(NamedTuple):
    """What another machine is asked to run for a member."""

    host: str
    key: str  # names the member's folder and tmux server there
    fleet_id: int
    member_id: int
    spec: MemberSpec
    launch_id: str  # a new one starts the agent again
    mode: StartMode


class RemoteState(NamedTuple):
    """What the link last heard of a member on another machine."""

    activity: Activity
    detail: str
    progress: int | None = None


class Attempt(NamedTuple):
    """A line that may be in the pane. It is noted first, so that a crash leaves no mystery."""

    text: str
    message_ids: tuple[int, ...]
    at: float
    screen: int  # a checksum of the screen before the paste
    copies: int  # how often that screen already showed the line
    submitting: bool = False
    spot: tuple[int, ...] | None = None  # where an unrecognised screen showed it


class MaybeDelivered(NamedTuple):
    """Messages whose bodies the agent may have seen, and which therefore go by pointer."""

    message_ids: tuple[int, ...]


class Notice(NamedTuple):
    """A line of cafleet's own that waits to be typed."""

    text: str


class NewFleet(NamedTuple):
    """The fleet that is being created with this member, and goes if the member cannot start."""

    fleet_id: int


class TrailStep(NamedTuple):
    """One transition."""

    source: str
    trigger: str
    target: str


class Trail(NamedTuple):
    """A machine's latest transitions, oldest first."""

    steps: tuple[TrailStep, ...]


class MemberFolder(Folder):
    """A member's part of the private folder. It goes when the member does."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        member_id = os.path.basename(path)
        again = f"run 'cafleet member delete {member_id}' and create the member again"
        self.bin, self.shared, self.boundary = self / "bin", self / "shared", self / "boundary"
        self.spec = RecordFile(self, "spec", StoredSpec, remedy=f"{again}, or run 'cafleet down'")
        self.grants = RecordFile(self, "grants", Grants, remedy="remove it, and grant again")
        self.assignment = RecordFile(self, "assignment", RemoteAssignment, remedy=again)
        self.binding = RecordFile(self, "binding", Binding, durable=True)
        self.conversation = RecordFile(self, "conversation", ConversationStart, durable=True)
        self.agent_process = RecordFile(self, "agent-process", AgentProcess)
        self.launch = RecordFile(self, "launch", Launch)
        self.remote_state = RecordFile(self, "remote-state", RemoteState)
        self.attempt = RecordFile(self, "attempt", Attempt)
        self.maybe_delivered = RecordFile(self, "maybe-delivered", MaybeDelivered)
        self.notice = RecordFile(self, "notice", Notice)
        self.new_fleet = RecordFile(self, "new-fleet", NewFleet)

    def trail(self, machine: str) -> RecordFile[Trail]:
        """The trail of one machine."""
        return RecordFile(self, f"{machine}-trail", Trail)


def folder_of(database: str, member_id: int) -> MemberFolder:
    """A member's folder, which need not exist."""
    return MemberFolder(DatabaseFolder(database).members.file(str(member_id)))
