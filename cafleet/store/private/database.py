"""The records that go with one database as a whole."""

import os
import sys
from typing import NamedTuple

from cafleet import __version__, settings
from cafleet.store.private.callers import database_key
from cafleet.store.private.record import RecordFile
from cafleet.system.files import Folder


class LastIds(NamedTuple):
    """The highest ids known to have been used. They outlive a restore or a loss of the database."""

    fleets: int = 0
    members: int = 0
    messages: int = 0


class Installation(NamedTuple):
    """The cafleet that members' commands and actors run."""

    python: str
    package: str
    release: str

    @classmethod
    def current(cls) -> "Installation":
        """The one that is running."""
        return cls(python=sys.executable, package=settings.__file__, release=__version__)

    def exists(self) -> bool:
        """Whether it is still installed."""
        return os.path.exists(self.python) and os.path.exists(self.package)


class DashboardToken(NamedTuple):
    """The secret in the dashboard's URL."""

    token: str


class OpenedFolder(NamedTuple):
    """The database's folder, which members have been let write."""

    path: str


class RemoteLaunch(NamedTuple):
    """Beside a replica: which of home's launches has been carried out here."""

    launch_id: str


def secrets_folder() -> Folder:
    """The part of the private folder that no member can read either."""
    return Folder(settings.private_root()) / "secrets"


class DatabaseFolder(Folder):
    """A database's part of the private folder."""

    def __init__(self, database: str) -> None:
        super().__init__(os.path.join(settings.private_root(), "db", database.lstrip("/")))
        self.members, self.teams, self.worktrees = (
            self / name for name in ("members", "teams", "worktrees")
        )
        self.creation_locks = self / "unfinished"
        self.last_ids = RecordFile(self, "last-ids", LastIds)
        self.installation = RecordFile(self, "installation", Installation)
        self.dashboard_token = RecordFile(
            secrets_folder(), f"dashboard-{database_key(database)}", DashboardToken
        )
        self.opened_folder = RecordFile(self, "opened-folder", OpenedFolder)
        self.remote_launch = RecordFile(self, "remote-launch", RemoteLaunch, durable=True)
