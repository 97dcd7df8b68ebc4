"""cafleet's own sandbox, and checkouts of a large repository."""

import json
import subprocess
import time
from itertools import count
from pathlib import Path

from benchmarks.harness import medians, our_command, seconds
from tests.support.world import World, until

FILES = 20_000


def sandbox(bench, world):
    started = world.spawn("--coding-agent", "opencode", name="shell").started()
    shell = json.loads(started["env"]["OPENCODE_CONFIG_CONTENT"])["shell"]

    def command(program):
        options = {"env": started["env"], "cwd": world.project, "check": True}
        return lambda: seconds(lambda: subprocess.run([program, "-c", "true"], **options))

    bench.within(
        "a command in the sandbox", *medians(command(shell), command("bash"), rounds=51), "bash"
    )


def checkout(bench, world):
    numbers = count()

    def create(*options):
        name = f"m{next(numbers)}"
        took = seconds(lambda: world.create(*options, name=name))
        world.ok("member", "delete", name)
        return took

    def plain_git():
        path = world.home / f"w{next(numbers)}"
        took = seconds(lambda: world.git("worktree", "add", "-q", "--detach", path))
        world.git("worktree", "remove", path)
        return took

    ours, without, theirs = medians(lambda: create("--worktree"), create, plain_git, rounds=7)
    bench.within(f"a checkout of {FILES:,} files", ours - without, theirs, "git worktree add")


def watching(world):
    member = world.spawn("--worktree", name="idle")
    tree = Path(member.started()["cwd"])
    time.sleep(3)
    world.git("commit", "-q", "--allow-empty", "-m", "Watched", cwd=tree)
    branch = world.git("branch", "--show-current", cwd=tree).strip()
    took = seconds(lambda: until(lambda: "Watched" in world.git("log", "-1", branch)))
    time.sleep(3)
    before = sum(member.actor().cpu_times()[:4])
    time.sleep(20)
    used = sum(member.actor().cpu_times()[:4]) - before
    memory = member.actor().memory_info().rss / 2**20
    print(f"\nA commit reaches the project in {took * 1000:.0f} ms.")
    print(f"An idle member's actor uses {used / 20:.2%} of a core, and {memory:.1f} MiB.")


def run(bench):
    world = World(our_command())
    bench.callback(world.close)
    world.install_puppets()
    world.ok("setup")
    world.start_tmux("claude", "")
    world.found()
    for number in range(FILES):
        (folder := world.project / f"package{number // 40}").mkdir(exist_ok=True)
        (folder / f"module{number}.py").write_text(f"value = {number}\n" * 100)
    world.init_git()
    world.git("gc", "-q")
    sandbox(bench, world)
    checkout(bench, world)
    watching(world)
