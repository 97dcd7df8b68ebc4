"""From a commit to a waiting reader's record, and capturing many panes."""

import time
from contextlib import closing

from benchmarks.harness import medians, process
from cafleet.store import doorbell, messages
from cafleet.store.format import connect
from tests.support.world import until

POLLING_AVERAGE = 0.5  # of a reader that checks once a second


def after_commit(db, read):
    """Counted from before the commit, so that its write to disk is included."""
    time.sleep(0.1)
    start = time.perf_counter()
    sent = messages.send(db, 1, 1, "hello")
    read()
    elapsed = time.perf_counter() - start
    messages.ack(db, sent.message_id)
    return elapsed


def run(bench):
    world = bench.ours()
    db = bench.enter_context(closing(connect(str(world.database))))

    def wait():
        waiter = world.start("message", "wait", 1, "--json")
        until(lambda: doorbell.with_listeners(db.real_path, {doorbell.inbox(1)}))
        elapsed = after_commit(db, waiter.stdout.readline)
        waiter.wait()
        return elapsed

    bench.faster("commit to `wait` record", *medians(wait), POLLING_AVERAGE, "1 s polling")
    listener = world.start("message", "listen", 1)
    listener.stdout.readline()
    (listen,) = medians(lambda: after_commit(db, listener.stdout.readline))
    bench.faster("commit to `listen` record", listen, POLLING_AVERAGE, "1 s polling")

    crowd = bench.ours()
    for member in [crowd.create() for _ in range(19)]:
        until(member.has_actor, 60)
    time.sleep(2)
    times = medians(process(crowd, "fleet capture 1"), process(world, "fleet capture 1"))
    bench.within("fleet capture, 20 panes", *times, "1 pane")
