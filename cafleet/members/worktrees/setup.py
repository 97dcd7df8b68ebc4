"""Giving a checkout tools of its own, so that it never runs the project's code for its own."""

import os
import subprocess
import time
from collections import deque

import trio

from cafleet.errors import CafleetError
from cafleet.members import boundaries
from cafleet.members.scratch import Scratch
from cafleet.members.worktrees import records
from cafleet.store.connection import Database
from cafleet.store.private.member import MemberSpec
from cafleet.store.private.project import Worktree
from cafleet.system import sandbox
from cafleet.system.files import is_inside
from cafleet.system.output import Say
from cafleet.text import inert

SHOWN_LINES = 15
PROJECT_VARIABLES = (
    "VIRTUAL_ENV",
    "VIRTUAL_ENV_PROMPT",
    "UV_PROJECT_ENVIRONMENT",
    "UV_PROJECT",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
)
SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")


async def run(db: Database, member_id: int, spec: MemberSpec, progress: Say) -> None:
    """Run `setup` in a checkout that is unfinished. What it then holds is not the member's work."""
    tree = records.load(db, member_id)
    if not tree or tree.ready_at is not None:
        return
    if spec.setup and sandbox.probe():
        await progress(f"{spec.name}: skipped setup, which runs only in a sandbox.")
    elif spec.setup:
        await progress(f"{spec.name}: running {spec.setup}")
        scratch = Scratch(db.real_path, tree.fleet_id, member_id)
        scratch.make()
        boundary = boundaries.describe(spec._replace(network=True, dirs=()), tree, scratch, None)
        # Placeholders would be in the way of a tool that looks at the whole folder.
        boundary = boundary._replace(read_only=tuple(filter(os.path.lexists, boundary.read_only)))
        environment = without_project(dict(os.environ), tree.project) | scratch.variables(spec)
        await _run_setup(
            spec, sandbox.argv(boundary, "/bin/sh", "-c", spec.setup), tree, environment, progress
        )
    records.save(db, member_id, tree._replace(ready_at=time.time_ns()))


async def _run_setup(
    spec: MemberSpec, argv: list[str], tree: Worktree, environment: dict[str, str], progress: Say
) -> None:
    last: deque[str] = deque(maxlen=SHOWN_LINES)
    process = await trio.lowlevel.open_process(
        argv,
        cwd=tree.path,
        env=environment | {"PWD": tree.path},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    assert process.stdout
    try:
        shown_at = trio.current_time()
        async for chunk in process.stdout:
            last.extend(filter(str.strip, inert(chunk.decode(errors="replace")).splitlines()))
            if last and trio.current_time() - shown_at > 1:
                await progress(f"{spec.name}: {last[-1][:200]}")
                shown_at = trio.current_time()
        await process.wait()
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            await process.stdout.aclose()
    if process.returncode:
        raise CafleetError(
            "\n  ".join([f"setup exited with {process.returncode}: {spec.setup}", *last])
        )


def without_project(environment: dict[str, str], project: str) -> dict[str, str]:
    """An environment that leads to none of the project's own code, such as its virtualenv.

    An active virtualenv goes wherever it lies, since it may have the project installed in place.
    """
    places = [project, *filter(None, [os.environ.get("VIRTUAL_ENV")])]
    cleaned = {k: v for k, v in environment.items() if k not in PROJECT_VARIABLES}
    for name in cleaned.keys() & SEARCH_PATHS:
        entries = cleaned[name].split(os.pathsep)
        kept = (
            e for e in entries if not (os.path.isabs(e) and any(is_inside(e, p) for p in places))
        )
        cleaned[name] = os.pathsep.join(kept)
    return cleaned


def left_behind(spec: MemberSpec) -> list[str]:
    """What the project has to run with, and a new checkout for this spec would lack."""
    names = (".venv", "venv", "node_modules")
    found = [name for name in names if os.path.isdir(os.path.join(spec.cwd, name))]
    found = found or (["virtualenv"] if os.environ.get("VIRTUAL_ENV") else [])
    return found if spec.worktree and not (spec.setup or spec.host) else []
