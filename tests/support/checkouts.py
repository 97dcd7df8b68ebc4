"""Members with checkouts, and a shell to work in them."""

import subprocess
from functools import partial
from pathlib import Path

COMMIT = "echo new > new.txt; git add .; git commit -qm New"


def shell(world, line, cwd=None, check=True):
    """Run commands, in the project by default, and stop at the first that fails."""
    options = {"cwd": cwd or world.project, "env": world.env, "capture_output": True, "text": True}
    done = subprocess.run(["sh", "-ec", line], **options)
    assert not (check and done.returncode), done.stderr
    return done.stdout


def isolate(world, **options):
    member = world.spawn("--worktree", **options)
    member.tree = Path(member.started()["cwd"])
    member.shell = partial(shell, world, cwd=member.tree)
    return member
