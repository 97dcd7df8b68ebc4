"""Running a monitor loop, and reading its slot."""

from tests.support.world import until


def loop(world, *options):
    process = world.start("monitor", 1, "--tick", 1, *options)
    started = f"monitor loop started (fleet 1, tick 1s, pid {process.pid})\n"
    assert process.stdout.readline() == started
    return process


def slot(world, column):
    return world.sql(f"SELECT {column} FROM side_monitor_runtime")[0][0]


def ticks(world, count=2):
    for _ in range(count):
        last = slot(world, "last_tick_at")
        until(lambda: slot(world, "last_tick_at") != last)  # noqa: B023
