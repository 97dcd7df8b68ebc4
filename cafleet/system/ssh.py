"""Running one fixed command on another machine, and trading lines with it."""

import re
import subprocess
import tempfile
from typing import IO

import trio

from cafleet.errors import UsageError

# The user's own config, keys and host-key checks apply. Nobody is there to answer a prompt.
OPTIONS = ("BatchMode=yes", "ConnectTimeout=5", "ServerAliveInterval=2", "ServerAliveCountMax=3")
LINE_BYTES = 128 << 20


def destination(text: str) -> str:
    """A host as ssh takes it, or an error for anything that could pass for an option."""
    if not re.fullmatch(r"[^\s-]\S{0,254}", text) or not text.isprintable():
        raise UsageError(f"'{text}' is not an ssh destination")
    return text


def argv(host: str, command: str, *flags: str) -> list[str]:
    """The command line that runs a shell command on a host."""
    options = (f"-o{option}" for option in OPTIONS)
    return ["ssh", *flags, *options, "--", destination(host), command]


class Lines:
    """Lines of bytes over a pair of streams. Both methods raise EOFError once they have ended."""

    def __init__(self, incoming: trio.abc.ReceiveStream, outgoing: trio.abc.SendStream) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._buffer, self._turn = bytearray(), trio.StrictFIFOLock()

    async def send(self, line: bytes) -> None:
        """Send a line whole, whichever other tasks are sending."""
        async with self._turn:
            try:
                await self._outgoing.send_all(line + b"\n")
            except trio.BrokenResourceError as error:
                raise EOFError from error

    async def receive(self) -> bytes:
        """The next line, without its end."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if searched > LINE_BYTES or not (data := await self._incoming.receive_some()):
                raise EOFError
            self._buffer += data
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return line


class Session:
    """A running ssh client."""

    def __init__(self, client: trio.Process, complaints: IO[bytes]) -> None:
        assert client.stdin
        assert client.stdout
        self._client, self._complaints = client, complaints
        self._pipes = client.stdin, client.stdout
        self.lines = Lines(client.stdout, client.stdin)

    async def ending(self) -> tuple[int | None, str]:
        """After its lines have ended: its exit code, and the last thing that it complained of."""
        with trio.move_on_after(0.5):
            await self._client.wait()
        self._complaints.seek(0)
        said = self._complaints.read(1 << 16).decode(errors="replace").strip().splitlines()
        return self._client.returncode, said[-1] if said else "no answer"

    async def close(self) -> None:
        """End the client."""
        self._client.kill()
        self._complaints.close()
        with trio.CancelScope(shield=True):
            for pipe in self._pipes:
                await pipe.aclose()
            await self._client.wait()


async def start(host: str, command: str) -> Session:
    """Start a command on a host, with no terminal. The caller closes the session."""
    complaints = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        client = await trio.lowlevel.open_process(
            argv(host, command, "-T"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=complaints,
            start_new_session=True,
        )
    except BaseException:
        complaints.close()
        raise
    return Session(client, complaints)
