"""The records of where fleets work: their projects, their team files and their worktrees."""

import os
from contextlib import suppress
from enum import StrEnum, auto
from typing import NamedTuple

from cafleet import settings
from cafleet.store.private.database import DatabaseFolder
from cafleet.store.private.member import MemberSpec
from cafleet.store.private.record import RecordFile
from cafleet.system.files import Folder

RECOGNISING_FILES = 30


class Project(NamedTuple):
    """The folder that a fleet was started in."""

    fleet_id: int
    folder: str
    by_up: bool  # and not by `fleet create`
    team_file: str | None = None  # which need not exist; None where it is not known
    # These recognise the folder under another name.
    inode: int = 0
    file_times: dict[str, int] | None = None

    def seen_at(self, folder: str) -> "Project":
        """This project, with what recognises it taken from a folder as that is now."""
        inode, times = 0, {}
        with suppress(OSError):
            inode = os.stat(folder).st_ino
            # git writes its description once, so that one outlasts any work on the project.
            for name in (".git/description", *sorted(os.listdir(folder))[:RECOGNISING_FILES]):
                with suppress(OSError):
                    times[name] = os.lstat(os.path.join(folder, name)).st_mtime_ns
        return self._replace(folder=folder, inode=inode, file_times=times)


class Approval(NamedTuple):
    """The content of a team file that the person has approved, and what it then allowed."""

    digest: str
    extra_permissions: tuple[str, ...]


class TeamFolder(Folder):
    """The records of one team. The approval outlives each fleet."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        remedy = "end the team with 'cafleet down', and remove the file"
        self.project = RecordFile(self, "project", Project, remedy=remedy)
        self.approval = RecordFile(self, "approval", Approval, durable=True)
        # What a member that the Director creates starts from.
        self.defaults = RecordFile(self, "defaults", MemberSpec, remedy="run 'cafleet up' again")


def team_folder(database: str, key: str) -> TeamFolder:
    """A team's folder, which need not exist."""
    return TeamFolder(DatabaseFolder(database).teams.file(key))


def projects(database: str) -> list[tuple[TeamFolder, Project]]:
    """Every project that has a fleet."""
    folders = (team_folder(database, key) for key in DatabaseFolder(database).teams.names())
    return [(team, project) for team in folders if (project := team.project.read_if_whole())]


class Form(StrEnum):
    """Where a checkout's git folder is."""

    LINKED = auto()  # in the project's, as release 0.1.0 made it with `git worktree`
    STAGED = auto()  # the same, with one of its own ready beside it
    OWN = auto()


class Worktree(NamedTuple):
    """A member's checkout."""

    fleet_id: int
    project: str
    common: str  # the project's git folder
    path: str
    branch: str
    base: str  # the commit that it started from
    form: Form = Form.LINKED
    submodules: tuple[str, ...] = ()
    copied: tuple[str, ...] = ()
    # When it was handed to its member, in nanoseconds. None while it is being made or removed.
    ready_at: int | None = 0

    @property
    def folders(self) -> list[str]:
        """The tops of its repositories: its own, and its submodules."""
        return [self.path, *(os.path.join(self.path, name) for name in self.submodules)]


def worktree_file(database: str, member_id: int) -> RecordFile[Worktree]:
    """It lies apart from the member's folder, because a worktree can outlive its member."""
    remedy = f"keep or remove its checkout in {settings.worktrees_root()}, and remove the file"
    return RecordFile(DatabaseFolder(database).worktrees, str(member_id), Worktree, remedy=remedy)


def worktrees(database: str) -> dict[int, Worktree]:
    """Every worktree, by member."""
    member_ids = DatabaseFolder(database).worktrees.numbers()
    return {i: tree for i in member_ids if (tree := worktree_file(database, i).read_if_whole())}
