"""A member on another machine beside a local one. It needs root, for the network namespaces."""

from contextlib import closing

from benchmarks.delivery import to_enter
from benchmarks.harness import medians, our_command
from tests.support import network as networks
from tests.support.world import Member, World


def run(bench):
    world = bench.enter_context(closing(World(our_command())))
    far = bench.enter_context(closing(networks.home(world))).ssh_host("far")
    world.ok("host", "approve", "far")
    remote, local = world.spawn("--host", "far"), world.spawn()
    send = "message send --from-member-id 1 hello --to-member-id"
    there = to_enter(world, Member(far.world, remote.id, "%0"), f"{send} {remote.id}")
    here = to_enter(world, local, f"{send} {local.id}")
    bench.within("start to Enter, over ssh", *medians(there, here), "local")
