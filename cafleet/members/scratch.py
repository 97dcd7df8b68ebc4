"""The folders that a member's commands get in place of /tmp and the user's package caches."""

from cafleet import settings
from cafleet.store.private import callers
from cafleet.store.private.member import MemberSpec
from cafleet.system.files import Folder

LOGIN_VARIABLES = (
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    *("OPENAI_API_KEY", "CODEX_API_KEY", "OPENCODE_API_KEY", "OPENCODE_CONFIG_CONTENT"),
)
CACHES = ("XDG_CACHE_HOME", "UV_CACHE_DIR", "PIP_CACHE_DIR", "npm_config_cache", "GOCACHE")
# Without the network these would stay empty, and the user's own can at least be read.
DOWNLOADS = ("CARGO_HOME", "GOMODCACHE", "GRADLE_USER_HOME", "YARN_CACHE_FOLDER")


class Scratch:
    """A member's temporary folder, and the package caches that it shares with its fleet."""

    def __init__(self, database: str, fleet_id: int, member_id: int) -> None:
        name = f"{callers.database_key(database)}-{fleet_id}"
        fleet = Folder(settings.scratch_root()) / name
        self.temporary, self.caches = fleet / str(member_id), fleet / "caches"

    def make(self) -> None:
        """Create both."""
        self.temporary.make()
        self.caches.make()

    @staticmethod
    def remove_of(database: str, member_id: int) -> None:
        """Remove a member's folder, and with a fleet's last member its caches."""
        root, prefix = Folder(settings.scratch_root()), f"{callers.database_key(database)}-"
        for fleet in (root / name for name in root.names() if name.startswith(prefix)):
            if member_id in fleet.numbers():
                (fleet / str(member_id)).remove()
                if not fleet.numbers():
                    fleet.remove()

    def variables(self, spec: MemberSpec) -> dict[str, str]:
        """For a member's commands. Its agent must not load anything from these folders."""
        caches = (*CACHES, *(DOWNLOADS if spec.network or spec.setup else ()))
        return {
            "TMPDIR": self.temporary.path,
            **{name: self.caches.file(name.lower()) for name in caches},
            **dict.fromkeys(LOGIN_VARIABLES, ""),
        }
