"""The large cases: a million stored messages, 10,000 unread, bodies of 1 MB and 50 members."""

import os

from benchmarks.harness import filled, medians, process
from benchmarks.verbs import FLEET, SEND, Pair, newest


def peak_mebibytes(world, verb):
    """Through a small parent, because a child starts with its parent's peak."""
    script = (
        "import os,sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    )
    world.prefix = [world.command.with_name("python"), "-c", script]
    kibibytes = int(world.ok(*verb.split()).split()[-1])
    world.prefix = []
    return kibibytes / (1024 if os.uname().sysname == "Linux" else 2**20)


def run(bench):
    worlds = [filled(bench.ours(), count) for count in (1_000_000, 1_000)]
    send = f"{SEND.format(2)} hello"
    for work, verb in (
        ("send", send),
        ("poll", "message poll 1"),
        ("ack", None),
        ("member list", "member list 1"),
        ("fleet status", "fleet status 1"),
    ):
        measures = [
            process(
                world,
                verb or (lambda world=world: f"message ack {newest(world)}"),
                None if verb else process(world, send),
            )
            for world in worlds
        ]
        bench.within(f"{work}, 1,000,000 stored", *medians(*measures), "1,000 stored")

    pair = Pair(bench)
    ours, peer, poll = (
        pair.ours,
        pair.peer,
        ("message poll 1", f"message poll {FLEET} --member-id 1"),
    )
    mine, theirs = map(peak_mebibytes, (ours, peer), poll)
    bench.row(
        "peak memory of poll",
        f"{mine:.1f} MiB",
        "peer",
        f"{theirs:.1f} MiB",
        f"{mine / theirs:.0%} of it",
    )
    for world in (ours, peer):
        (world.project / "big").write_text("word " * 200_000)
    pair.compare(
        "send, 1 MB", f"{SEND.format(2)} --file big", f"{SEND.format(2)} {FLEET} --text-file big"
    )
    pair.compare(
        "show, 1 MB",
        "message show 1 --json",
        f"message show {FLEET} --member-id 1 --message-id 1 --full --json",
    )
    for world in (ours, peer):
        world.sql("UPDATE messages SET text = ?", "word " * 10)
        names = [row[1] for row in world.sql("PRAGMA table_info(messages)")][1:]
        world.sql(
            f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
                INSERT INTO messages SELECT NULL, {", ".join(names)} FROM messages, n
                WHERE message_id = 1"""
        )
    pair.compare("poll, 10,000 unread", *poll)
    for number in range(49):
        ours.create(name=f"m{number}")
        peer.tmux("resize-window", "-x", 400, "-y", 400)  # it keeps every pane in one window
        peer.create(f"m{number}")
    pair.compare("member list, 50 members", "member list 1", f"member list {FLEET}")
    times = medians(process(ours, "fleet status 1"), process(worlds[1], "fleet status 1"))
    bench.within("fleet status, 50 members", *times, "1 member")
