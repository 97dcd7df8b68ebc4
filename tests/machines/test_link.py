"""The link machine, against a scripted other end."""

import json

import pytest
import trio
from trio.testing import memory_stream_pair

from cafleet import __version__
from cafleet.activity import Activity
from cafleet.actors.link import Link
from cafleet.machines.link import LINK, State
from cafleet.members import remote
from cafleet.members.remote import Greeting, News, Report
from cafleet.store import deliveries, messages
from cafleet.store.private.member import RemoteState, folder_of
from cafleet.system import ssh
from tests.support.rig import ERROR, SIGNAL, trigger_of

IDLE = RemoteState(Activity.IDLE, "at its prompt", 1)
ENDED = Report(state=RemoteState(Activity.EXITED, "ended"))
AGAIN = "disconnecting -disconnected-> pausing -paused-> connecting"
LAST = "connecting -connected-> relaying -ended-> disconnecting -disconnected-> closed"


class Session:
    def __init__(self, stream):
        self.lines, self.close = ssh.Lines(stream, stream), self._close

    async def ending(self):
        return 255, "Connection refused"

    async def _close(self):
        await trio.lowlevel.cancel_shielded_checkpoint()


async def link(rig, monkeypatch, *scripts):
    """Each connection is answered by the next script, and the last of all ends the agent."""
    scripts = iter([*scripts, saying(ENDED)])
    await rig.create(host="far")

    async def run():
        async def start(host, command):
            near, far = memory_stream_pair()

            async def answer(script):
                async with far:
                    await script(ssh.Lines(far, far))

            nursery.start_soon(answer, next(scripts))
            return Session(near)

        monkeypatch.setattr(ssh, "start", start)
        async with trio.open_nursery() as nursery:
            await Link(rig.db, remote.assignment_of(rig.db, 2)).run()
            nursery.cancel_scope.cancel()

    await rig.attempt(run)
    return rig.path(LINK)


def saying(*reports, version=__version__, then=None):
    async def script(lines):
        await lines.send(b"a banner from the shell's start-up files")
        for record in (Greeting(version), *reports):
            await remote.send(lines, record)
        await (then(lines) if then else trio.sleep(1))

    return script


def state(rig):
    return folder_of(rig.db.real_path, 2).remote_state.read()


@pytest.mark.parametrize(
    ("script", "start", "why"),
    [
        (lambda _: trio.sleep(0), "connecting -failed->", "Connection refused"),
        (lambda _: trio.sleep_forever(), "connecting -timeout->", "deadline"),
        (saying(version="0.1.0"), "connecting -failed->", "far has cafleet 0.1.0"),
        (saying(Report(state=IDLE)), "connecting -connected-> relaying -failed->", "refused"),
    ],
)
async def test_a_link_that_breaks_is_made_again(rig, monkeypatch, script, start, why):
    seen = []
    rig.on_entry(State.PAUSING, lambda: seen.append(state(rig)))
    assert (
        await link(rig, monkeypatch, script) == f"{start} {AGAIN.removesuffix('connecting')}{LAST}"
    )
    assert (seen[0].activity, why in seen[0].detail) == (Activity.UNKNOWN, True)
    assert state(rig) == RemoteState(Activity.EXITED, "its agent on far has ended")


@pytest.mark.parametrize(
    "line", [{"error": "no such folder"}, {"state": "odd"}, [], {"told": ["x"]}]
)
async def test_a_refusal_or_nonsense_ends_it(rig, monkeypatch, line):
    async def send(lines):
        await lines.send(json.dumps(line).encode())
        await trio.sleep(9)

    path = await link(rig, monkeypatch, saying(then=send))
    assert path.endswith("relaying -failed-> disconnecting -disconnected-> closed")
    assert (state(rig).activity, state(rig).detail[:8]) == (Activity.EXITED, "on far: ")
    assert "Traceback" not in rig.log()


@pytest.mark.parametrize(
    ("state", "fault", "breaks", "then"),
    [
        (State.CONNECTING, SIGNAL, True, "disconnecting -disconnected-> closed"),
        (State.RELAYING, SIGNAL, False, "disconnecting -disconnected-> closed"),
        (State.DISCONNECTING, ERROR, True, f"pausing -paused-> {LAST}"),
        (State.DISCONNECTING, ERROR, False, "closed"),
        (State.PAUSING, ERROR, True, "closed"),
        (State.PAUSING, SIGNAL, True, "closed"),
    ],
)
async def test_faults(rig, monkeypatch, state, fault, breaks, then):
    rig.arm(state, fault)
    first = (lambda _: trio.sleep(1)) if breaks else saying(*([ENDED] if fault == ERROR else []))
    await link(rig, monkeypatch, first)
    assert rig.path(LINK, state) == f"{state} -{trigger_of(fault)}-> {then}"


async def test_mail_goes_one_message_to_a_line_and_its_progress_comes_back(rig, monkeypatch):
    heard = []

    async def take_mail(lines):
        for number in range(3):
            messages.send(rig.db, 1, 2, f"task {number}")
        await remote.receive(lines, remote.Request)
        while len(heard) < 3:
            heard.extend(filter(None, [(await remote.receive(lines, News)).message]))
        await remote.send(lines, Report(state=IDLE, told=(1, 2), acked=(1, 99)))
        await trio.sleep(1)

    await link(rig, monkeypatch, saying(then=take_mail))
    assert [message.text for message in heard] == ["task 0", "task 1", "task 2"]
    assert (messages.unread_ids(rig.db, 2), deliveries.waiting(rig.db, 2)) == ([2, 3], [3])
