"""capown beside OpenSSH, both on loopback."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import bare_python, medians, our_command, seconds
from tests.support import capown
from tests.support.ssh import Sshd
from tests.support.world import World

SIZE = 500_000_000


def quietly(*argv, env):
    return lambda: seconds(
        lambda: subprocess.run(argv, env=env, check=True, stdout=subprocess.DEVNULL)
    )


def run(bench):
    world = World(our_command())
    bench.callback(world.close)
    master = capown.master(world)
    worker, sshd = capown.worker(master), Sshd(world, "box", "127.0.0.1", capown.free_port())
    client = our_command().with_name("capown")
    ours = quietly(client, "run", "box", "true", env=master.env)
    took, by_ssh, bare = medians(
        ours, quietly("ssh", "box", "true", env=world.env), bare_python, rounds=31
    )
    bench.faster("`run true`", took, by_ssh, "ssh")
    bench.within("`run true`", took, bare, "bare Python")

    (worker.workspace / "small").write_text("text")
    (master.workspace / "text").write_text("text")
    task = master.dispatch("true")
    for verb in (
        *("workers", "info box", "ls box", "read box small", "write box small --file text"),
        "edit box small --old-file text --new-file text",
        *("dispatch box true", "pending", "history box"),
        *(f"{verb} box {task}" for verb in ("task", "wait", "task-command")),
        *("tokens", "invite", "setup"),
    ):
        times = medians(lambda: seconds(lambda: master.ok(*verb.split())), bare_python, rounds=5)  # noqa: B023
        bench.within(f"`{verb.split()[0]}`", *times, "bare Python")

    big, copy = worker.workspace / "big", world.root / "copy"
    with open(big, "wb") as file:
        file.writelines(os.urandom(SIZE // 100) for _ in range(100))

    def read():
        with open(copy, "wb") as file:
            return seconds(master.start("read", "box", "big", stdout=file).wait)

    scp = quietly("scp", "-F", sshd.client_config, f"box:{big}", copy, env=world.env)
    bench.within("`read`, 500 MB", *medians(read, scp, rounds=3), "scp")
    write = quietly(client, "write", "box", "big", "--file", copy, env=master.env)
    scp = quietly("scp", "-F", sshd.client_config, copy, f"box:{big}", env=world.env)
    bench.within("`write`, 500 MB", *medians(write, scp, rounds=3), "scp")

    names = [capown.worker(master, f"w{number}").name for number in range(50)] * 4
    with ThreadPoolExecutor(len(names)) as pool:
        gate = world.root / "gate"
        os.mkfifo(gate)
        holder = os.open(gate, os.O_RDWR)
        tasks = list(
            pool.map(lambda name: master.dispatch(f"cat {gate}; echo ok", worker=name), names)
        )
        at_once = len(master.json("pending", "--limit", 1000))
        os.close(holder)
        results = list(
            pool.map(lambda pair: master.run("wait", *pair)[1], zip(names, tasks, strict=True))
        )
    bench.row(
        f"50 workers, {at_once} tasks at once",
        f"{len(names) - results.count(b'ok' + bytes([10]))} errors",
    )
