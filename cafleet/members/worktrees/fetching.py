"""Bringing a checkout's commits into the project.

Besides the member's branch, the project gets an anchor: one ref that holds every commit that the
checkout knows. It keeps `git gc` in the project from pruning what the checkout borrows.
"""

import os
import re
import shlex
import shutil
from collections.abc import Collection
from contextlib import suppress
from glob import glob
from hashlib import file_digest

import trio

from cafleet.errors import CafleetError
from cafleet.members.worktrees import records
from cafleet.members.worktrees.records import Repository
from cafleet.store.connection import Database
from cafleet.store.private.project import Form, Worktree
from cafleet.system import git, log, watch

SETTLE_SECONDS = 0.05  # git writes its log just before it moves the branch
RETRY_SECONDS = 2


def anchor_of(tree: Worktree) -> str:
    """The ref that holds a checkout's commits."""
    return f"refs/cafleet/anchors/{os.path.basename(tree.path)}"


async def tips_of(repository: Repository) -> list[str]:
    """Every commit that a ref, a log or the stash points at."""
    asked = ("rev-list", "--no-walk=unsorted", "--ignore-missing", "--all", "--reflog")
    return sorted(set((await repository.git(*asked)).split()))


async def hold(folder: str, ref: str, commits: Collection[str]) -> None:
    """Make a ref hold commits, as the parents of one that has no files."""
    empty = (await git.run(folder, "mktree")).strip()
    parents = "".join(f"parent {commit}\n" for commit in sorted(commits))
    signature = "cafleet <cafleet@localhost> 0 +0000"
    text = f"tree {empty}\n{parents}author {signature}\ncommitter {signature}\n\nHeld by cafleet\n"
    made = await git.run(folder, "hash-object", "-w", "-t", "commit", "--stdin", stdin=text)
    await git.run(folder, "update-ref", "--no-deref", ref, made.strip())


async def fetch(tree: Worktree) -> None:
    """Bring the project up to date with a checkout."""
    if tree.form is not Form.OWN or not os.path.isdir(tree.path):
        return
    for repository in records.repositories(tree):
        if os.path.isdir(repository.git_folder):
            await _fetch_one(repository)


async def _fetch_one(repository: Repository) -> None:
    folder, tree = repository.original, repository.tree
    tips = await tips_of(repository)
    held = (await git.ask(folder, "rev-parse", f"{anchor_of(tree)}^@")).split()
    if new := "".join(f"{commit}\n" for commit in set(tips) - set(held)):
        if " missing" in await git.run(folder, "cat-file", "--batch-check", stdin=new):
            server = shlex.join([*repository.wrapper(), "git", "upload-pack"])
            await git.run(
                folder,
                *("-c", "protocol.version=2", "-c", "protocol.file.allow=always"),
                *("-c", "fetch.fsckObjects=true", "fetch", "--quiet", "--stdin", "--no-tags"),
                *("--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"),
                *(f"--upload-pack={server}", repository.git_folder),
                stdin=new,
            )
        await _copy_large_files(repository)
        await hold(folder, anchor_of(tree), tips)
    if not repository.name:
        await _move_branch(repository, {*tips, *held})


async def _move_branch(repository: Repository, known: Collection[str]) -> None:
    """A branch that the person has checked out or committed on stays where it is."""
    folder, branch = repository.original, repository.tree.branch
    asked = ("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")
    wanted, now = (await repository.git(*asked)).strip(), await git.ask(folder, *asked)
    if wanted in known and wanted != now and (not now or now in known):
        with suppress(CafleetError):
            await git.run(folder, "branch", "--force", "--no-track", branch, wanted)


async def _copy_large_files(repository: Repository) -> None:
    """Git LFS keeps their content outside git's objects, each under its checksum."""
    names = glob("lfs/objects/*/*/*", root_dir=repository.git_folder)
    if not (names := [n for n in names if re.fullmatch(r"lfs/objects/\w\w/\w\w/[0-9a-f]{64}", n)]):
        return
    _, common, _ = await records.project_of(repository.original)
    store = await git.ask(repository.original, "config", "lfs.storage") or "lfs"
    for name in names:
        source = os.path.join(repository.git_folder, name)
        target = os.path.join(common, store, name.removeprefix("lfs/"))
        if os.path.isfile(source) and not os.path.exists(target):
            await trio.to_thread.run_sync(_copy_checked, source, target)


def _copy_checked(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with open(shutil.copyfile(source, f"{target}.part"), "rb") as copy:
        is_whole = file_digest(copy, "sha256").hexdigest() == os.path.basename(target)
    if is_whole:
        os.replace(copy.name, target)
    else:
        os.unlink(copy.name)


async def fetch_member(db: Database, member_id: int) -> None:
    """Fetch a member's checkout, if it has one."""
    async with records.locked(db, member_id) as tree:
        if tree:
            await fetch(tree)


async def follow(db: Database, member_id: int, tree: Worktree) -> None:
    """Fetch after each commit, for ever. Between commits it sleeps."""
    logs = os.path.join(Repository(tree).git_folder, "logs")
    fetched = None
    with watch.writes_to(logs) as written:
        while True:
            try:
                if (about := os.stat(f"{logs}/HEAD")[6:9]) != fetched:
                    await fetch_member(db, member_id)
                    fetched = about
            except (CafleetError, OSError) as error:
                log.note(f"member {member_id}: cannot fetch its checkout: {error}")
                await trio.sleep(RETRY_SECONDS)
            await written()
            await trio.sleep(SETTLE_SECONDS)
