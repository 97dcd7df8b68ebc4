"""How far one broker and one master go."""

import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import psutil

from benchmarks.harness import seconds
from cafleet.capown import config
from cafleet.capown.client import Client
from cafleet.store import messages
from cafleet.store.format import connect
from tests.support import capown
from tests.support.world import until

SENDERS, EACH = 8, 500


def write(database):
    db = connect(database)
    for _ in range(EACH):
        messages.send(db, 1, 1, "hello")


def run(bench):
    world = bench.ours()
    with ProcessPoolExecutor(SENDERS) as pool:
        took = seconds(lambda: list(pool.map(write, [str(world.database)] * SENDERS)))
    bench.row("one broker: commits, from 8 processes", f"{SENDERS * EACH / took:,.0f} a second")
    with ThreadPoolExecutor(SENDERS) as pool:
        took = seconds(lambda: list(pool.map(lambda _: world.send(1, "hello"), range(200))))
    bench.row("one broker: `message send` commands", f"{200 / took:,.0f} a second")
    team = [world.create() for _ in range(100)]
    until(lambda: all(member.has_actor() for member in team), 60)
    time.sleep(2)
    memory = sum(actor.memory_full_info().pss for actor in world.processes("actors.resident"))
    bench.row("one broker: the actors of 100 members", f"{memory / 2**20:,.0f} MiB")
    took = seconds(lambda: world.ok("fleet", "status", 1))
    bench.row("one broker: `fleet status` of those", f"{took * 1000:.0f} ms")
    world.close()

    world = bench.ours()
    for name, env in (("SQLite", {}), ("Redis", capown.Redis(world).env)):
        master = capown.master(world, name, env=env)
        process = psutil.Process(master.process.pid)
        before = process.memory_info().rss
        for number in range(20):
            capown.worker(master, f"{name.lower()}{number}")
        each = (process.memory_info().rss - before) / 20 / 1024
        bench.row(f"one master on {name}: memory for a worker", f"{each:.0f} KiB")

        def work(worker, master=master):
            client = Client(config.load(str(master.config)))
            for _ in range(50):
                client.dispatch(worker["worker_id"], "shell", command="true")

        spent = sum(process.cpu_times()[:2])
        with ThreadPoolExecutor(20) as pool:
            list(pool.map(work, master.json("workers")))
        spent = sum(process.cpu_times()[:2]) - spent
        bench.row(f"one master on {name}: tasks, by its CPU time", f"{1000 / spent:,.0f} a second")
