"""Making a checkout that is a working project."""

import json
import os
import re
import shutil
import zlib
from itertools import count

from cafleet import settings
from cafleet.errors import CafleetError
from cafleet.members import boundaries, exposure
from cafleet.members.worktrees import fetching, records
from cafleet.members.worktrees.records import Repository
from cafleet.store.connection import Database
from cafleet.store.private import callers
from cafleet.store.private.member import MemberSpec
from cafleet.store.private.project import Form, Worktree
from cafleet.system import git
from cafleet.system.files import Folder, is_inside, literal_pattern

# Settings that decide what a commit holds and whose it is. Any of them may come from a file that
# the user includes for this project alone.
INHERITED = (
    r"^(user\.(name|email)|(filter|diff|merge)\..*\..*|(transcrypt|rerere|i18n)\..*"
    r"|core\.(autocrlf|eol|safecrlf|excludesfile|attributesfile|whitespace))$"
)
OVERRIDDEN = {
    **dict.fromkeys(("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated"), "false"),
    **dict.fromkeys(("core.fsmonitor", "maintenance.auto"), "false"),
    **dict.fromkeys(("core.logallrefupdates", "fetch.prune"), "true"),
    "gc.auto": "0",
    "core.editor": "true",  # or `git rebase --continue` waits for one
    "lfs.storage": "lfs",
}
FILTER_STATE = ("git-crypt", "crypt")
RULE_FILES = ("info/exclude", "info/attributes")


async def add(db: Database, fleet_id: int, member_id: int, spec: MemberSpec) -> None:
    """Check out a new branch for a member, from its base or the folder's current commit."""
    project, common, head = await records.project_of(spec.cwd)
    path, branch = await _free_place(project, common, member_id, spec.name)
    tree = Worktree(
        fleet_id=fleet_id,
        project=project,
        common=common,
        path=path,
        branch=branch,
        base=spec.base or head,
        form=Form.OWN,
    )
    await fill(db, member_id, spec, tree, tree.base)


async def _free_place(project: str, common: str, member_id: int, name: str) -> tuple[str, str]:
    slug = re.sub(r"\W+", "-", name)[:40].strip("-") or "member"
    home = os.path.join(settings.worktrees_root(), os.path.basename(project))
    home += f"-{zlib.crc32(os.fsencode(common)):08x}"
    patterns = ("refs/heads/cafleet", "refs/heads/cafleet-*/*", "refs/cafleet")
    taken = await git.run(project, "for-each-ref", "--format=%(refname)", *patterns)
    # A branch that is named `cafleet` leaves no room for any under that name.
    prefix = "cafleet-" if "refs/heads/cafleet\n" in taken else "cafleet/"
    for attempt in count(1):
        number = f"{member_id}" if attempt == 1 else f"{member_id}-{attempt}"
        path = f"{home}/{slug}-{number}"
        clashes = (f"refs/heads/{prefix}{number}/", f"/{slug}-{number}\n")
        if not (os.path.lexists(path) or any(clash in taken for clash in clashes)):
            break
    return path, f"{prefix}{number}/{slug}"


async def fill(db: Database, member_id: int, spec: MemberSpec, tree: Worktree, commit: str) -> None:
    """Make a checkout's folder, with its branch at a commit. It is unfinished until `setup.run`."""
    tree = records.save(db, member_id, tree._replace(form=Form.OWN, ready_at=None))
    own = Repository(tree)
    await clone(own.original, own.path)
    await own.git("checkout", "-q", "--no-track", "-B", tree.branch, commit, writes=True)
    submodules = await _add_submodules(own)
    tree = tree._replace(submodules=submodules, copied=await _copy_files(tree, spec.copy))
    records.save(db, member_id, tree)
    os.makedirs(records.counterpart(tree, spec.cwd), exist_ok=True)
    await fetching.fetch(tree)
    # A commit that the person has not taken may hold settings that a member wrote.
    is_vouched = commit == tree.base and not spec.base
    holder = callers.member_key(db.real_path, member_id)
    exposure.begin_checkout(tree.path, holder, tree.path if is_vouched else tree.project)


async def clone(original: str, path: str) -> None:
    """Make a repository with no files that borrows another's objects, and behaves as it does."""
    asked = ("--path-format=absolute", "--git-common-dir", "--show-object-format")
    common, hashing = (await git.run(original, "rev-parse", *asked)).splitlines()
    os.makedirs(path, exist_ok=True)
    # `git clone --shared` would copy a shallow project's objects.
    await git.run(
        path,
        "init",
        "-q",
        "--template=",
        f"--object-format={hashing}",
        GIT_DEFAULT_REF_FORMAT="files",
    )
    folder = Folder(os.path.join(path, ".git"))
    for name in ("hooks", "info", "logs", "lfs"):
        (folder / name).make()
    borrow_from(path, common)
    # A sandbox can guard these only if they exist.
    folder.write("commondir", ".\n", 0o644)
    folder.write("config.worktree", "", 0o644)
    for name in ("shallow", *RULE_FILES, *FILTER_STATE):
        if os.path.exists(source := os.path.join(common, name)):
            (shutil.copytree if os.path.isdir(source) else shutil.copyfile)(
                source, folder.file(name)
            )
    found = git.entries(await git.ask(original, "config", "-z", "--get-regexp", INHERITED))
    values = {
        key: value if given else "true" for key, given, value in (e.partition("\n") for e in found)
    }
    origin = {
        "remote.origin.url": original,
        "remote.origin.fetch": "+refs/heads/*:refs/remotes/origin/*",
    }
    with open(folder.file("config"), "a", encoding="utf-8", errors="surrogateescape") as config:
        config.writelines(_entry(*item) for item in (values | OVERRIDDEN | origin).items())
    refs = ("--format=%(objectname) %(refname)", "refs/heads", "refs/tags")
    listed = await git.run(original, "for-each-ref", *refs)
    folder.write("packed-refs", listed.replace(" refs/heads/", " refs/remotes/origin/"), 0o644)


def borrow_from(path: str, common: str) -> None:
    """Have a repository look for objects in a git folder."""
    Folder(f"{path}/.git/objects/info").write("alternates", f"{common}/objects\n", 0o644)


def _entry(key: str, value: str) -> str:
    """A setting as git's config file has it."""
    section, *middle, name = key.split(".")
    heading = f"{section} {json.dumps('.'.join(middle), ensure_ascii=False)}" if middle else section
    return f"[{heading}]\n\t{name} = {json.dumps(value, ensure_ascii=False)}\n"


async def _add_submodules(parent: Repository) -> tuple[str, ...]:
    """Check out the submodules that the project has, and return their paths."""
    if not os.path.isfile(os.path.join(parent.path, ".gitmodules")):
        return ()
    added: list[str] = []
    declared = ("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    keys = {
        path: key.removesuffix(".path")
        for key, _, path in (
            e.partition("\n") for e in git.entries(await git.ask(parent.path, *declared))
        )
    }
    for entry in git.entries(await parent.git("ls-files", "--stage", "-z")):
        about, _, path = entry.partition("\t")
        inner = Repository(parent.tree, os.path.join(parent.name, path))
        is_submodule = about.startswith(git.SUBMODULE_MODE) and path in keys
        if not (is_submodule and os.path.exists(os.path.join(inner.original, ".git"))):
            continue
        commit = about.split()[1]
        if not await git.ask(inner.original, "cat-file", "-t", commit):
            raise CafleetError(f"submodule {inner.name} lacks {commit}; run: git submodule update")
        await clone(inner.original, inner.path)
        await inner.git("checkout", "-q", "--detach", commit, writes=True)
        await parent.git("config", f"{keys[path]}.url", inner.original, writes=True)
        added += [inner.name, *await _add_submodules(inner)]
    return tuple(added)


async def _copy_files(tree: Worktree, patterns: tuple[str, ...]) -> tuple[str, ...]:
    """Copy the project's untracked files that `copy` or `.worktreeinclude` list."""
    rules = [f"--exclude={pattern.removeprefix('./')}" for pattern in patterns]
    if os.path.isfile(os.path.join(tree.project, ".worktreeinclude")):
        rules.append("--exclude-from=.worktreeinclude")
    if not rules:
        return ()
    copied, secrets = [], boundaries.secrets()
    for name in git.entries(await git.run(tree.project, "ls-files", "-zoi", *rules)):
        source, target = os.path.join(tree.project, name), os.path.join(tree.path, name)
        is_plain = os.path.isfile(source) and not any(is_inside(source, one) for one in secrets)
        if is_plain and not os.path.lexists(target) and is_inside(target, tree.path):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.copy2(source, target)
            copied.append(name)
    # Those that the project does not ignore must not be committed from here.
    with open(f"{tree.path}/.git/info/exclude", "a", errors="surrogateescape") as exclude:
        exclude.writelines(f"\n/{literal_pattern(name)}" for name in copied if "\n" not in name)
    return tuple(copied)
