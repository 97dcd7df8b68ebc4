"""From a sender's start to Enter in the pane, and what an idle actor costs."""

import time

from benchmarks.harness import medians
from tests.support.world import until

IDLE_SECONDS = 35  # longer than the actor's periodic check


def to_enter(world, member, command):
    def measure():
        before, start = len(member.lines()), time.time()
        world.ok(*command.split())
        return until(lambda: member.log("line", "at")[before:])[-1] - start

    return measure


def run(bench):
    mine, theirs = bench.ours().spawn(), bench.peer().create()
    send = "message send --from-member-id 1 --to-member-id"
    ours = to_enter(mine.world, mine, f"{send} {mine.id} hello")
    peer = to_enter(theirs.world, theirs, f"{send} {theirs.id} --fleet-id 1 --text hello")
    bench.faster("process start to Enter", *medians(ours, peer))

    actor = mine.actor()
    before = sum(actor.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    share = (sum(actor.cpu_times()[:2]) - before) / IDLE_SECONDS
    bench.row("an idle member's actor", f"{actor.memory_info().rss / 2**20:.1f} MiB, {share:.2%}")
