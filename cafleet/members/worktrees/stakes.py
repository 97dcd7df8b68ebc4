"""What removing a checkout would lose. Whatever is not recognised here is at stake."""

import os
import re
import stat
from collections.abc import Iterator
from glob import glob

from cafleet.members.worktrees import making, reading, records
from cafleet.members.worktrees.records import PROJECTS_OWN, Repository
from cafleet.store.private.project import Worktree
from cafleet.system import commands, git
from cafleet.text import plural

# Ignored, and made again by any build. Any other ignored file may be somebody's only copy.
CACHES = ("__pycache__", "node_modules", ".pytest_cache", ".mypy_cache", ".ruff_cache")
BYPRODUCTS = re.compile(r".*\.pyc|\.DS_Store")
# What any repository holds. An unfinished rebase, a lock or a note has another name.
ORDINARY = {
    *("HEAD", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "REBASE_HEAD", "COMMIT_EDITMSG"),
    *("index", "config", "config.worktree", "commondir", "shallow", "packed-refs", "description"),
    *("objects", "refs", "logs", "info", "hooks", "lfs", "rr-cache", "MERGE_RR"),
    *making.FILTER_STATE,
}
# How far back the project's history is searched for a squashed or rebased change.
MAX_CANDIDATES = 200


async def reason(tree: Worktree) -> str | None:
    """Why a checkout that has just been fetched must be kept, if it must."""
    for repository in records.repositories(tree):
        if not os.path.lexists(repository.git_folder):
            return f"{repository.git_folder} has been removed"
        found = (
            await _commits(repository)
            or _in_git_folder(repository)
            or await _files(repository)
            or await _unreported(repository)
        )
        if found:
            return f"{found}, in the submodule {repository.name}" if repository.name else found
    return None


def _in_git_folder(repository: Repository) -> str | None:
    for name in sorted(set(os.listdir(repository.git_folder)) - ORDINARY):
        if name == "locked":
            return "it is locked"
        if any(_files_under(os.path.join(repository.git_folder, name))):
            return f"its git folder holds {name}"
    return None


async def _commits(repository: Repository) -> str | None:
    """Commits that a ref has, or that were made and left behind without being replaced."""
    fields = "--format=%(refname) %(objecttype) %(objectname)"
    theirs = set(
        (await git.run(repository.original, "for-each-ref", fields, "refs/tags")).split("\n")
    )
    wanted: dict[str, str] = {}
    for line in (await repository.git("for-each-ref", fields)).splitlines():
        ref, kind, commit = line.split(" ")
        if ref == "refs/stash":
            return "it has a stash"
        if kind != "commit" and line not in theirs:
            return f"it has a {kind} of its own, {ref}"
        if kind == "commit" and not ref.startswith("refs/remotes/origin/"):
            wanted.setdefault(commit, f"on {ref.removeprefix('refs/heads/')}")
    wanted.setdefault((await repository.git("rev-parse", "HEAD")).strip(), "on a detached HEAD")
    on_branches = set((await repository.git("rev-list", "--walk-reflogs", "--branches")).split())
    for line in (
        await repository.git("log", "-g", "--no-show-signature", "--format=%H %gs", "HEAD")
    ).splitlines():
        commit, _, action = line.partition(" ")
        if commit not in on_branches and not re.match(
            "rebase|pull --rebase|checkout|reset", action
        ):
            wanted.setdefault(commit, "that no branch has")
    for commit, where in wanted.items():
        if (count := await _unmerged(repository, commit)) and not await _is_applied(
            repository, commit
        ):
            return f"{plural(count, 'unmerged commit')} {where}"
    return None


async def _unmerged(repository: Repository, commit: str) -> int:
    """Its base is not the member's work, even where that is another member's branch."""
    base = [] if repository.name else [repository.tree.base]
    others = ("--not", "HEAD", *base, *PROJECTS_OWN, "--")
    return int(await git.run(repository.original, "rev-list", "--count", commit, *others))


async def _is_applied(repository: Repository, commit: str) -> bool:
    """Whether merging it would change nothing in some commit of the project's.

    That holds after a squash, a rebase or a cherry-pick, whatever has been committed since.
    """
    folder = repository.original
    changed = await git.ask(folder, "diff", "-z", "--name-only", "--no-renames", f"HEAD...{commit}")
    if not (paths := git.entries(changed)[:100]):
        return False
    options = (
        f"--max-count={MAX_CANDIDATES}",
        "--no-commit-header",
        "--format=%H %T",
        f"^{commit}",
    )
    listed = await git.ask(
        folder, "--literal-pathspecs", "rev-list", *options, "HEAD", *PROJECTS_OWN, "--", *paths
    )
    for candidate, files in map(str.split, listed.splitlines()):
        if await git.ask(folder, "merge-tree", "--write-tree", candidate, commit) == files:
            return True
    return False


def _is_newer(tree: Worktree, path: str) -> bool:
    """Whether a file was touched after `setup`. Unlike its other times, this one cannot be set."""
    return os.lstat(path).st_ctime_ns > (tree.ready_at or 0)


def _files_under(path: str, *, skips_caches: bool = False) -> Iterator[str]:
    if os.path.islink(path) or not os.path.isdir(path):
        if not (skips_caches and BYPRODUCTS.fullmatch(os.path.basename(path))):
            yield path
    elif not (
        skips_caches and (os.path.basename(path) in CACHES or glob("pyvenv.cfg", root_dir=path))
    ):
        for name in sorted(os.listdir(path)):
            yield from _files_under(os.path.join(path, name), skips_caches=skips_caches)


async def _files(repository: Repository) -> str | None:
    """What `git status` shows, ignored files included, less copies and what `setup` made."""
    found = []
    for entry in await reading.changes(repository, "--ignored=matching"):
        staged, path = entry[0], os.path.join(repository.path, entry[3:].rstrip("/"))
        if staged not in " ?!" or not os.path.lexists(path):
            found.append(path)
        else:
            files = _files_under(path, skips_caches=staged == "!")
            found += [file for file in files if _is_newer(repository.tree, file)]
    if not found:
        return None
    example = os.path.relpath(found[0], repository.path)
    return f"{plural(len(found), 'uncommitted file')}, such as {example}"


async def _unreported(repository: Repository) -> str | None:
    """What `git status` is silent about: nested repositories, and bytes that a filter drops."""
    tree, touched = repository.tree, {}
    for entry in git.entries(await repository.git("ls-files", "--stage", "-z")):
        about, _, name = entry.partition("\t")
        if not os.path.lexists(path := os.path.join(repository.path, name)):
            continue
        if about.startswith(git.SUBMODULE_MODE):
            is_known = os.path.join(repository.name, name) in tree.submodules
            if not is_known and any(_files_under(path)):
                return f"{name} is a repository of its own"
        elif stat.S_ISREG(os.lstat(path).st_mode) and _is_newer(tree, path):
            touched[name] = about.split()[1]
    if stray := _stray_git_folder(repository):
        return f"{stray} is a repository of its own"
    names = "".join(f"{git.quoted(name)}\n" for name in touched)
    hashes = await repository.git("hash-object", "--no-filters", "--stdin-paths", stdin=names)
    for (name, stored), actual in zip(touched.items(), hashes.split(), strict=True):
        if stored != actual and not await _is_reproducible(repository, name, stored):
            return f"git does not hold all of {name}"
    return None


def _stray_git_folder(repository: Repository) -> str | None:
    """git passes over anything named `.git`, even in a folder whose other files it tracks."""
    known = set(repository.tree.folders)
    for folder, folders, files in os.walk(repository.path):
        has_git = ".git" in (*folders, *files) and folder not in known
        if has_git and any(_is_newer(repository.tree, f) for f in _files_under(f"{folder}/.git")):
            return os.path.relpath(folder, repository.path)
        folders[:] = [name for name in folders if name not in (".git", ".venv", *CACHES)]
    return None


async def _is_reproducible(repository: Repository, name: str, blob: str) -> bool:
    """Whether checking a file out would give these very bytes."""
    compare = 'cd "$1" && git cat-file --filters --path="$2" "$3" | cmp -s - "./$2"'
    argv = [*repository.wrapper(), "/bin/sh", "-c", compare, "sh", repository.path, name, blob]
    return not (await commands.run(argv, environment=git.environment())).returncode
