"""Talking to the cafleet on another machine, through ssh.

The command that ssh runs never varies. Everything else travels on its stdin, as lines of JSON.
"""

import json
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import trio

from cafleet import __version__, limits
from cafleet.errors import CafleetError, StorageError
from cafleet.store import approvals, messages, private
from cafleet.store.connection import Database
from cafleet.store.records import Message

Record = dict[str, Any]

# The user's own config, keys and host-key checks apply. Nobody is there to answer a prompt.
OPTIONS = ("BatchMode=yes", "ConnectTimeout=5", "ServerAliveInterval=2", "ServerAliveCountMax=3")
# ssh starts no login shell, so its PATH lacks most of what a user has installed.
COMMAND = (
    """sh -c 'login=$("$SHELL" -lc "printenv PATH" </dev/null 2>/dev/null | tail -n 1);"""
    """ PATH="$PATH${{login:+:$login}}:$HOME/.local/bin"; exec cafleet link {}'"""
)
GREETING = b'{"cafleet":'
LINE_BYTES = 128 << 20
REPLY_SECONDS = 30
RECALL_SECONDS = 15


class Wire:
    def __init__(self, incoming: trio.abc.ReceiveStream, outgoing: trio.abc.SendStream) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._buffer, self._turn = bytearray(), trio.StrictFIFOLock()

    async def send(self, **record: object) -> None:
        async with self._turn:
            await self._outgoing.send_all(json.dumps(record).encode() + b"\n")

    async def line(self) -> bytes:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if searched > LINE_BYTES or not (data := await self._incoming.receive_some()):
                raise EOFError
            self._buffer += data
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return line

    async def receive(self) -> Record:
        return dict(json.loads(await self.line()))


class UnreachableError(CafleetError):
    """Trying again may work."""


def ssh(host: str, *flags: str, key: str = "") -> list[str]:
    options = (f"-o{option}" for option in OPTIONS)
    return ["ssh", *flags, *options, "--", approvals.destination(host), COMMAND.format(key)]


@asynccontextmanager
async def connect(host: str) -> AsyncIterator[Wire]:
    with tempfile.TemporaryFile() as complaints:
        pipe = subprocess.PIPE
        client = await trio.lowlevel.open_process(
            ssh(host, "-T"), stdin=pipe, stdout=pipe, stderr=complaints, start_new_session=True
        )
        assert client.stdin
        assert client.stdout
        try:
            wire = Wire(client.stdout, client.stdin)
            with trio.fail_after(REPLY_SECONDS):
                while GREETING not in (line := await wire.line()):
                    pass  # what the shell's start-up files print
            if (version := json.loads(line[line.index(GREETING) :])["cafleet"]) != __version__:
                raise CafleetError(f"{host} has cafleet {version}; install {__version__} there")
            yield wire
        except (EOFError, trio.BrokenResourceError, trio.TooSlowError) as error:
            with trio.move_on_after(0.5):
                await client.wait()
            if client.returncode in (2, 127):
                remedy = f"install cafleet {__version__} there, on the PATH of a login shell"
                raise CafleetError(f"{host} cannot run 'cafleet link'; {remedy}") from error
            complaints.seek(0)
            said = complaints.read(1 << 16).decode(errors="replace").strip().splitlines()
            raise UnreachableError(
                f"cannot reach {host}: {said[-1] if said else 'no answer'}"
            ) from error
        finally:
            client.kill()
            with trio.CancelScope(shield=True):
                await client.stdin.aclose()
                await client.stdout.aclose()
                await client.wait()


async def ask(host: str, **request: object) -> Any:
    async with connect(host) as wire:
        await wire.send(**request)
        with trio.fail_after(REPLY_SECONDS):
            reply = await wire.receive()
    if "error" in reply:
        raise CafleetError(f"on {host}: {reply['error']}")
    return reply["result"]


async def ask_beside(db: Database, member_id: int, **request: object) -> Any:
    """Have something done to a member, where its agent is."""
    post = private.of_member(db.real_path, member_id).read("post")
    return await ask(post["host"], key=post["key"], member_id=member_id, **request)


def is_remote(db: Database, member_id: int) -> bool:
    return bool(private.of_member(db.real_path, member_id).read("post"))


async def recall(db: Database, member_id: int) -> str | None:
    """End a member's agent on its machine. Returns what the user should know of that."""
    if not (post := private.of_member(db.real_path, member_id).read("post")):
        return None
    try:
        with trio.fail_after(RECALL_SECONDS):
            remark, unsent = await ask_beside(db, member_id, do="stop")
    except (CafleetError, OSError, trio.TooSlowError) as error:
        socket = f".local/state/cafleet/tmux-{post['key']}"
        return (
            f"Could not end the agent of member {member_id}: {str(error) or 'no answer'}\n"
            f"End it later with: ssh {post['host']} tmux -S {socket} kill-server"
        )
    remarks = [str(remark)] if remark else []
    for token, recipient, text in unsent:
        if isinstance(refusal := store_sent(db, member_id, token, recipient, text), CafleetError):
            remarks.append(f"Member {member_id} had queued this ({refusal}):\n{text}")
    return "\n".join(remarks)


def store_sent(
    db: Database, member_id: int, token: object, recipient: int, text: object
) -> Message | CafleetError:
    """Store what a member on another machine has sent, or give the reason to tell it."""
    try:
        if len(limits.utf8(str(text)).encode()) > limits.BODY_BYTES or abs(recipient) >= 2**63:
            raise CafleetError("the message is past a limit")
        return messages.send_once(db, member_id, int(recipient), str(text), str(token)[:64])
    except StorageError:
        raise  # it stays in the outbox, for the next connection
    except CafleetError as error:
        return error
