"""The one description of what a member can touch. Each agent turns it into its own settings."""

import os
import re
import sys
from collections.abc import Iterator
from glob import escape, glob

from cafleet import agents, settings
from cafleet.agents.base import SETTINGS_FILES, SETTINGS_FOLDERS, dedicated_folder
from cafleet.members import survey
from cafleet.members.scratch import Scratch
from cafleet.store.private.database import DatabaseFolder, OpenedFolder, secrets_folder
from cafleet.store.private.member import MemberSpec
from cafleet.store.private.project import Worktree
from cafleet.system import git
from cafleet.system.files import is_inside, upwards
from cafleet.system.sandbox import Boundary

CREDENTIALS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".terraform.d", ".vault-token"),
    *(".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".password-store"),
    *(".config/gh", ".config/gcloud", ".config/glab-cli", ".config/op", ".config/git/credentials"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".local/share/keyrings"),
    *(".bash_history", ".zsh_history", "Library/Keychains"),
)
# In a member's own git folder, these decide what git runs.
GIT_CONTROLS = ("config", "config.worktree", "commondir", "hooks/")


def secrets() -> list[str]:
    """The user's, the agents', cafleet's and capown's."""
    paths = [os.path.join(settings.home(), name) for name in CREDENTIALS]
    paths += [path for agent in agents.AGENTS.values() for path in agent.logins()]
    return [*map(os.path.realpath, (*paths, secrets_folder().path, settings.capown_home()))]


def roots(spec: MemberSpec, tree: Worktree | None) -> list[str]:
    """The folders that a member works in. A planted link could redirect its right to write."""
    dirs = (path for path in spec.dirs if os.path.isdir(path) and os.path.realpath(path) == path)
    return [tree.path if tree else spec.cwd, *dirs]


def describe(
    spec: MemberSpec, tree: Worktree | None, scratch: Scratch, database: str | None
) -> Boundary:
    """A member's boundary. Without `database`, it is that of a command which sends no mail."""
    secrets_folder().make()  # only what exists can be hidden
    places = roots(spec, tree)
    surveys = {root: survey.of(root) for root in {*places, tree.project if tree else spec.cwd}}
    own_git = [f"{repository}/.git" for repository in tree.folders] if tree else []
    read_only = [f"{folder}/{name}" for folder in own_git for name in GIT_CONTROLS]
    for root in places:
        read_only += [f"{root}/{name}/" for name in SETTINGS_FOLDERS]
        read_only += [f"{root}/{name}" for name in SETTINGS_FILES]
        read_only += [*surveys[root].settings, *set(surveys[root].git_folders) - set(own_git)]
    read_only += [
        p for p in _run_from(spec) if any(is_inside(p, root) and p != root for root in places)
    ]
    read_only += [f"{root}/.git/" for root in places if not os.path.lexists(f"{root}/.git")]

    copies = {f"{tree.path}/{name}" for name in tree.copied} if tree else set()
    originals = {f"{tree.project}/{name}" for name in tree.copied} if tree else set()
    found = {path for one in surveys.values() for path in one.secrets} - copies - originals
    if tree:  # whatever else is in a checkout, the member made
        found = {path for path in found if not is_inside(path, tree.path)}
    elif (top := git.glance(spec.cwd, "rev-parse", "--show-toplevel")) and top != spec.cwd:
        found |= set(survey.of(top).secrets)
    denied = _expanded(agents.named(spec.agent).denied_reads(spec.cwd), list(surveys))
    hidden = {*secrets(), *map(os.path.realpath, (*found, *denied))}

    mail = filter(None, [database and mail_folder(database)])
    writable = (
        *places,
        *own_git,
        scratch.temporary.path,
        scratch.caches.path,
        *mail,
    )
    return Boundary(
        writable=writable,
        read_only=tuple({path.rstrip("/"): path for path in read_only}.values()),
        hidden=tuple(sorted(p for p in hidden if not hidden.intersection(upwards(p)[1:]))),
        network=spec.network,
    )


def mail_folder(database: str) -> str | None:
    """The database's folder, unless opening that would expose other things.

    Once opened it stays so, or a member could change its own boundary by leaving a file there.
    """
    record = DatabaseFolder(database).opened_folder
    if not record.exists() and (folder := dedicated_folder(database)):
        record.write(OpenedFolder(path=folder))
    return opened.path if (opened := record.read()) else None


def _run_from(spec: MemberSpec) -> Iterator[str]:
    """Existing paths from which programs outside the sandbox take code or orders."""
    paths = [settings.private_root(), sys.prefix, os.path.dirname(settings.__file__)]
    paths += [agent.config_folder() for agent in agents.AGENTS.values()]
    paths += [*spec.team_files, *filter(os.path.isabs, os.get_exec_path())]
    if hooks := git.glance(spec.cwd, "rev-parse", "--path-format=absolute", "--git-path", "hooks"):
        paths += [] if "/.git/" in hooks else [hooks]
    return map(os.path.realpath, filter(os.path.exists, paths))


def _expanded(patterns: list[str], folders: list[str]) -> Iterator[str]:
    """What absolute patterns match. One for a whole disk is tried only where the member works."""
    for pattern in patterns:
        pattern = re.sub(r"/\*\*/?$", "", pattern)
        start, deep, rest = pattern.partition("/**/")
        within = [folder for folder in folders if deep and is_inside(folder, start or "/")]
        for narrowed in [f"{escape(folder)}/**/{rest}" for folder in within] or [pattern]:
            yield from glob(narrowed, recursive=True, include_hidden=True)
