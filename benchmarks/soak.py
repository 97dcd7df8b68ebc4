"""32 processes, 10,016 messages, 20 members in 2 fleets, and kills throughout."""

from tests.support.soak import soak


def run(bench):
    seconds, kills, usage = soak(bench.ours(), senders=32, each=313, members=20)
    bench.row(f"10,016 messages, {kills} kills: none failed, lost or doubled", f"{seconds:.0f} s")
    for index, what in enumerate(("largest process, MiB", "most open files", "WAL, MiB")):
        middle = len(usage) // 2
        first, second = (
            max(sample[index] for sample in half) for half in (usage[:middle], usage[middle:])
        )
        bench.row(f"{what}, in the second half", f"{second:.0f}", "first half", f"{first:.0f}")
