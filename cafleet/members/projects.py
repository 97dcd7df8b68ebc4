"""Finding the team that a command means, from the folder that it runs in.

A team is known by its project and its file. It is still the same team from a subfolder or from a
member's worktree, and after the project or the file has been renamed.
"""

import os
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from cafleet import settings
from cafleet.errors import UsageError
from cafleet.store.private import callers, project
from cafleet.store.private.project import Project, TeamFolder
from cafleet.system.files import (
    is_inside,
    is_placeholder,
    repository_root,
    up_to_repository_root,
    upwards,
)
from cafleet.system.identity import identify

DEFAULT_FILE = "cafleet.toml"


class TeamPlace(NamedTuple):
    """Where a team works, which file describes it, and where its records lie."""

    folder: str
    file: str  # which need not exist
    records: TeamFolder


class _Known(NamedTuple):
    """A project that has a fleet, and the folder where it now is."""

    records: TeamFolder
    project: Project
    folder: str

    @property
    def file(self) -> str | None:
        """Its team file, wherever the project has moved."""
        old = self.project.team_file
        return old and moved_path(old, self.project.folder, self.folder)

    def place(self, file: str | None = None) -> TeamPlace:
        """This team, described by a file or else by the one that it had."""
        file = file or self.file or os.path.join(self.folder, DEFAULT_FILE)
        return TeamPlace(folder=self.folder, file=file, records=self.records)


def team_key(file: str, folder: str) -> str:
    """The name under which a new team's records are kept."""
    from hashlib import sha256  # 3 ms that store-only verbs need not pay

    return sha256(os.fsencode(f"{file}\n{repository_root(folder) or folder}")).hexdigest()[:32]


def moved_path(path: str, old: str, new: str) -> str:
    """Where a path is, now that a project has moved. One that did not move with it stays."""
    counterpart = os.path.normpath(os.path.join(new, os.path.relpath(path, old)))
    came_along = is_inside(path, old) or (os.path.exists(counterpart) and not os.path.exists(path))
    return counterpart if old != new and came_along else path


def _out_of_worktree(database: str, path: str) -> str:
    """The place in the project that a path in a member's worktree stands for."""
    for tree in project.worktrees(database).values():
        if is_inside(path, tree.path):
            return moved_path(path, tree.path, tree.project)
    return path


def _search_path(here: str) -> list[str]:
    """A folder and those above it: to the top of its project, or else to just below home."""
    if root := repository_root(here):
        above = _search_path(os.path.dirname(root)) if _is_submodule(root) else []
        return [*up_to_repository_root(here), *above]
    too_high = upwards(os.path.realpath(settings.home()))
    return [here, *(folder for folder in upwards(here)[1:] if folder not in too_high)]


def _is_submodule(root: str) -> bool:
    """git keeps a submodule's repository under `modules` in that of its parent."""
    with suppress(OSError), open(os.path.join(root, ".git"), "rb") as pointer:
        return b"/modules/" in pointer.readline() and root != "/"
    return False


def _has_moved_to(database: str, known: Project, folder: str) -> bool:
    """Whether a folder is the project under another name.

    The inode alone is no proof, since a deleted folder's is used again. A file that has kept its
    time is proof, and so is a running agent, which keeps its folder's inode from being freed.
    """
    try:
        if os.stat(folder).st_ino != known.inode:
            return False
    except OSError:
        return False
    then, now = known.file_times or {}, known.seen_at(folder).file_times or {}
    if then == now or then.items() & now.items():
        return True
    running = (e for e in callers.entries() if e.process.is_same(identify(e.process.pid)))
    memberships = filter(None, (entry.file.read_if_whole() for entry in running))
    return any((one.database, one.fleet_id) == (database, known.fleet_id) for one in memberships)


def _known_above(database: str, here: str) -> list[list[_Known]]:
    """For each folder on the way up, the projects that are there."""
    every = project.projects(database)
    return [
        [
            _Known(records=records, project=known, folder=folder)
            for records, known in every
            if known.folder == folder or _has_moved_to(database, known, folder)
        ]
        for folder in _search_path(here)
    ]


def fleets_here(database: str) -> list[list[int]]:
    """The fleets of the current folder, and then of each above it."""
    here = _out_of_worktree(database, settings.working_directory())
    return [[known.project.fleet_id for known in found] for found in _known_above(database, here)]


def locate(database: str, given: str | None) -> TeamPlace:
    """The team that `up` means, with or without a file on its command line."""
    real_here = settings.working_directory()
    here = _out_of_worktree(database, real_here)
    levels = [[one for one in found if one.project.by_up] for found in _known_above(database, here)]
    if given:
        file = _out_of_worktree(database, os.path.realpath(os.path.join(real_here, given)))
        teams = [team for level in levels for team in level]
        return _with_file(teams, file) or _new(database, here, file)
    for folder, teams in zip(_search_path(here), levels, strict=True):
        default = os.path.join(folder, DEFAULT_FILE)
        if is_team_file(default) and (folder == here or _is_ours(default)):
            file = os.path.realpath(default)
            return _with_file(teams, file) or _new(database, folder, file)
        if len(teams) > 1:
            files = ", ".join(team.place().file for team in teams)
            raise UsageError(f"several teams run in {folder}; give one of their files: {files}")
        if teams:
            return teams[0].place()
    return _new(database, here, os.path.join(here, DEFAULT_FILE))


def is_team_file(path: str) -> bool:
    """Whether there is anything under this name but a sandbox's placeholder."""
    return os.path.lexists(path) and not is_placeholder(path)


def _is_ours(path: str) -> bool:
    """False for a file that another user has left above this folder, as in /tmp."""
    with suppress(OSError):
        return os.lstat(path).st_uid == os.getuid()
    return False


def _with_file(teams: list[_Known], file: str) -> TeamPlace | None:
    """The team that has this file, or else the nearest whose own has gone, as by renaming."""
    same = [team for team in teams if team.file == file]
    fileless = [team for team in teams if not (team.file and os.path.exists(team.file))]
    return next((team.place(file) for team in (*same, *fileless)), None)


def _new(database: str, folder: str, file: str) -> TeamPlace:
    """A place for a team that was not found from this folder."""
    key = team_key(file, folder)
    for attempt in count():
        records = project.team_folder(database, f"{key}-{attempt}" if attempt else key)
        # From elsewhere in the same checkout, the same file still means the same team.
        if not (known := records.project.read()):
            break
        if known.team_file in (file, None):
            folder = known.folder if os.path.isdir(known.folder) else folder
            break
    return TeamPlace(folder=folder, file=file, records=records)


def records_of(database: str, fleet_id: int) -> TeamFolder:
    """The folder with a fleet's project, or the one that it would have."""
    found = (team for team, known in project.projects(database) if known.fleet_id == fleet_id)
    return next(found, None) or project.team_folder(database, f"fleet-{fleet_id}")


def forget(database: str, fleet_id: int) -> None:
    """Remove the record of a fleet's project, and its folder if that holds nothing else."""
    records = records_of(database, fleet_id)
    records.project.forget()
    records.defaults.forget()
    records.remove_if_empty()
