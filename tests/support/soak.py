"""Many senders at once, while members and their actors are killed at random."""

import random
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import psutil

from cafleet import settings
from cafleet.operations import mail
from cafleet.operations.caller import Caller
from cafleet.store.format import connect
from tests.support.world import REPOSITORY, until


class Usage(NamedTuple):
    """The largest of the long-lived processes, and the write-ahead log."""

    mebibytes: float
    files: int
    wal_mebibytes: float


class Outcome(NamedTuple):
    seconds: float
    kills: int
    usage: list[Usage]


def send(name, count, *pairs):
    db, chance = connect(settings.database_path()), random.Random(name)
    for number in range(int(count)):
        mail.send(
            Caller.person(db), *map(int, chance.choice(pairs).split(":")), f"sender {name} {number}"
        )


def usage(world):
    memory, files = [0], [0]
    for process in (
        p for kind in ("actors.member", "--supervise", "listen") for p in world.processes(kind)
    ):
        with suppress(psutil.Error):
            memory.append(process.memory_info().rss)
            files.append(process.num_fds())
    wal = world.database.with_name(world.database.name + "-wal").stat().st_size
    return Usage(max(memory) / 2**20, max(files), wal / 2**20)


def soak(world, senders, each, members):
    """In two new fleets. Raises if a send fails, or a message is lost, doubled or out of order."""
    team, pairs, heard = [], [], {}
    for made in (world.found("--monitor") for _ in range(2)):
        fleet, director = made["fleet_id"], made["director"]["member_id"]
        crew = [world.spawn(fleet=fleet) for _ in range(members // 2)]
        team += crew
        pairs += [f"{director}:{member.id}" for member in crew] + [f"{crew[0].id}:{director}"]
        heard[director] = world.root / f"heard-{director}"
        with open(heard[director], "w") as log:
            world.start("message", "listen", director, stdout=log)

    start, chance, kills, samples = time.monotonic(), random.Random(0), 0, []
    command = [world.command.with_name("python"), "-m", __name__]
    running = [
        world.popen(
            [*command, str(name), str(each), *pairs],
            env=world.env | {"PYTHONPATH": str(REPOSITORY)},
        )
        for name in range(senders)
    ]
    while any(sender.poll() is None for sender in running):
        victim, kills = chance.choice(team), kills + 1
        if chance.random() < 0.5:
            with suppress(psutil.Error, AttributeError):
                victim.actor().kill()
        else:
            psutil.Process(world.member(victim.id).started()["pid"]).kill()
            world.ok("member", "restart", victim.id)
        world.ok("message", "receive", chance.choice(team).id)
        samples.append(usage(world))
    assert [sender.returncode for sender in running] == [0] * senders
    seconds = time.monotonic() - start

    stored = world.sql(
        "SELECT text, to_member_id FROM messages WHERE text GLOB 'sender *' ORDER BY message_id"
    )
    by_sender = groupby(
        sorted((text.split() for text, _ in stored), key=lambda w: w[1]), lambda w: w[1]
    )
    assert [[int(words[2]) for words in sent] for _, sent in by_sender] == [
        [*range(each)]
    ] * senders
    untold = "SELECT 1 FROM messages WHERE notified_at IS NULL AND to_member_id = ?"
    untold += " AND status_state != 'completed'"
    until(lambda: not any(world.sql(untold, member.id) for member in team), 60)
    logs = "".join(path.read_text() for path in world.root.glob("puppets/*.log")).splitlines()
    typed = Counter(
        row.partition("] sender ")[2].partition('"')[0] for row in logs if '"kind": "line"' in row
    )
    assert [text for text, times in typed.items() if text and times > 1] == []
    for director, log in heard.items():
        expected = sum(recipient == director for _, recipient in stored)
        until(
            lambda log=log, expected=expected: log.read_text().count('"text":"sender ') == expected
        )
    return Outcome(seconds, kills, samples)


if __name__ == "__main__":
    send(*sys.argv[1:])
