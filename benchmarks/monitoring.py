"""Broadcasts, and what a tick of supervision costs."""

import os
import time
from contextlib import closing
from unittest.mock import patch

import trio

from benchmarks.harness import medians, process, seconds
from cafleet.members.supervisor import Supervisor
from cafleet.store import messages, monitors
from cafleet.store.format import connect
from tests.support.world import until


def team(world, size):
    for member in [world.create() for _ in range(size)]:
        until(member.has_actor, 60)
    time.sleep(2)
    return world


def tick(world):
    """A measure of the heartbeat and one pass, by a supervisor that has seen the fleet before."""

    async def second_tick():
        with closing(connect(str(world.database))) as db:
            monitors.claim(db, 1, 5, 0, lambda pid: False)
            supervisor = Supervisor(db, 1, 5)
            await supervisor.review()
            start = time.perf_counter()
            monitors.beat(db, 1)
            await supervisor.review()
            return time.perf_counter() - start

    def measure():
        with patch.dict(os.environ, world.env):
            return trio.run(second_tick)

    return measure


def run(bench):
    one, thirty = team(bench.ours(), 1), team(bench.ours(), 30)
    bench.within("a tick over 30 members", *medians(tick(thirty), tick(one), rounds=31), "1 member")
    thirty.close()

    ours, peer = team(bench.ours(), 12), bench.peer()
    for number in range(12):
        peer.create(f"m{number}")
    broadcast = "message broadcast --from-member-id 1"
    times = medians(
        process(ours, f"{broadcast} hello"),
        process(peer, f"{broadcast} --fleet-id 1 --text hello"),
        rounds=5,
    )
    bench.faster("broadcast to 12", *times)

    db = bench.enter_context(closing(connect(str(ours.database))))

    def slowest_write():
        sender, worst = ours.start(*broadcast.split(), "hello"), 0
        while sender.poll() is None:
            worst = max(worst, seconds(lambda: messages.send(db, 1, 1, "meanwhile")))
            time.sleep(0.01)
        return worst

    bench.row("slowest other write meanwhile", f"{medians(slowest_write)[0] * 1000:.0f} ms")
