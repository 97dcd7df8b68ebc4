"""The dashboard: from a commit to a frame, and each route on a small and a large store."""

import statistics
import time
from contextlib import closing

import trio

from benchmarks.harness import filled, medians, seconds
from cafleet.store import messages
from cafleet.store.format import connect
from tests.support.web import Dashboard

REFRESH_AVERAGE = 2.5  # of a page that asks every five seconds
READS = "fleets members monitor machines timeline timeline?search=needle timeline?view=page"
ROUTES = [
    *((f"GET /api/{path}", None) for path in (*READS.split(), "messages/1")),
    *((f"GET /api/members/2/{box}?limit=200", None) for box in ("inbox", "sent")),
    ("POST /api/messages/send", {"from_member_id": 2, "to_member_id": 1, "text": "hello"}),
    ("PATCH /api/monitor", {"wake_interval_seconds": 0}),
    ("POST /api/monitor/wake", None),
]


async def commit_to_frame(dashboard):
    samples = []
    with closing(connect(str(dashboard.world.database))) as db:
        async with dashboard.socket() as tab:
            for _ in range(21):
                await trio.sleep(0.13)
                start = time.perf_counter()
                sent = messages.send(db, 1, 1, "hello")
                while f'"message_id": {sent.message_id},' not in await tab.get_message():
                    pass
                samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def run(bench):
    large, small = (Dashboard(filled(bench.ours(), count)) for count in (1_000_000, 1_000))
    bench.faster(
        "commit to WebSocket frame",
        trio.run(commit_to_frame, large),
        REFRESH_AVERAGE,
        "5 s refresh",
    )
    for dashboard in (large, small):
        dashboard.world.start("monitor", 1, "--interval", 0).stdout.readline()

    def request(dashboard, line, body):
        return lambda: seconds(lambda: dashboard.ok(line, body))

    for line, body in ROUTES:
        times = medians(request(large, line, body), request(small, line, body), rounds=21)
        bench.within(f"`{line}`, 1,000,000 messages", *times, "1,000")
