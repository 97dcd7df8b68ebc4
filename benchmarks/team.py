"""Starting a team."""

from benchmarks.harness import medians, our_command, seconds
from tests.support.world import World


def up(size):
    def measure():
        world = World(our_command())
        try:
            world.install_puppets()
            world.outside_tmux()
            world.ok("setup")
            team = "".join(f"[[member]]\nname = 'm{number}'\n" for number in range(size))
            (world.project / "cafleet.toml").write_text(team)
            return seconds(lambda: world.ok("up", "--detach"))
        finally:
            world.close()

    return measure


def run(bench):
    bench.within("up with 8 members", *medians(up(8), up(1), rounds=7), "1 member")
