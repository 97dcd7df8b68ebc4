"""How much work a checkout holds, and what it is."""

from contextlib import suppress
from typing import NamedTuple

import trio

from cafleet.errors import CafleetError
from cafleet.members.worktrees.records import PROJECTS_OWN, Repository
from cafleet.store.private.project import Worktree
from cafleet.system import git

STATUS_SECONDS = 5
STATUS = (
    *("status", "--porcelain", "-z", "--no-renames"),
    *("--untracked-files=all", "--ignore-submodules=dirty"),
)


class CheckoutStatus(NamedTuple):
    """How much work a worktree holds. The counts are None when git could not tell."""

    path: str
    branch: str
    ahead: int | None = None  # commits on no branch but members'
    uncommitted: int | None = None

    def __str__(self) -> str:
        if self.ahead is None:
            return f"{self.branch}, unreadable"
        return f"{self.branch}, {self.ahead} ahead, {self.uncommitted} uncommitted"


async def changes(repository: Repository, *options: str) -> list[str]:
    """The entries of `git status`: two letters, a space and a path."""
    return git.entries(await repository.git(*STATUS, *options))


async def exclusions(repository: Repository) -> str:
    """Lines for `git rev-list --stdin` that leave out whatever the project has of its own."""
    listed = await git.run(repository.original, "rev-parse", *PROJECTS_OWN)
    return "".join(f"^{commit}\n" for commit in listed.split())


async def status(tree: Worktree) -> CheckoutStatus:
    """How much work a worktree holds."""
    own = Repository(tree)
    with suppress(CafleetError, OSError), trio.move_on_after(STATUS_SECONDS):
        ours = ("--count", "--ignore-missing", "--stdin", "HEAD", f"refs/heads/{tree.branch}")
        return CheckoutStatus(
            path=tree.path,
            branch=tree.branch,
            ahead=int(
                await own.git("rev-list", *ours, f"^{tree.base}", "--", stdin=await exclusions(own))
            ),
            uncommitted=len(await changes(own)),
        )
    return CheckoutStatus(path=tree.path, branch=tree.branch)


def diff(tree: Worktree, *, stat: bool) -> str:
    """What a member's branch changes, from where it left the project's current commit."""
    target = git.run_now(tree.project, "rev-parse", "HEAD").strip()
    flags = ("--no-color", "--no-ext-diff", "--no-textconv", *(["--stat"] if stat else []))
    return Repository(tree).git_now("diff", *flags, f"{target}...refs/heads/{tree.branch}", "--")


def uncommitted(tree: Worktree) -> int:
    """How many files a member has changed and not committed."""
    return len(git.entries(Repository(tree).git_now(*STATUS)))
