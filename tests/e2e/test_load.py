"""Many writers at once."""

import sys

import pytest

from cafleet.errors import BusyError
from cafleet.store import messages
from cafleet.store.format import connect
from tests.support.soak import soak

SEND_AND_ACK = """
from cafleet import settings
from cafleet.store import format, messages
for _ in range(50):
    db = format.connect(settings.database_path())
    messages.ack(db, messages.send(db, 1, 1, "hello").message_id)
    db.close()
"""


def test_sixteen_writers_meet_no_lock(world):
    writers = [world.popen([sys.executable, "-c", SEND_AND_ACK]) for _ in range(16)]
    assert [writer.wait() for writer in writers] == [0] * 16
    assert world.sql("SELECT count(*), max(status_state) FROM messages") == [(800, "completed")]


def test_a_short_soak(world):
    _, kills, usage = soak(world, senders=6, each=50, members=4)
    assert kills
    assert max(sample.files for sample in usage) < 30
    assert max(sample.wal_mebibytes for sample in usage) < 16


def test_a_writer_outwaits_a_crowd_but_not_a_lock_that_stands_still(inside, world):
    inside.set_busy_timeout(0.01)
    rival = connect(str(world.database))
    messages.send(rival, 1, 1, "a recent commit")
    rival.run("BEGIN IMMEDIATE")
    attempts = []
    inside.sqlite.set_exec_trace(lambda *_: attempts.append(1) or True)
    with pytest.raises(BusyError):
        messages.send(inside, 1, 1, "never stored")
    assert len(attempts) > 1
    rival.close()
