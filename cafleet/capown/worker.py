"""A worker: its enrolment, and the connection that it keeps open to a master."""

import json
import random
import resource
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from itertools import cycle

import trio
import trio_websocket

from cafleet.capown import masking
from cafleet.capown.addresses import Address
from cafleet.capown.calls import HEARTBEAT, SILENCE_SECONDS, Call, Frame, Kind, Switchboard, outbox
from cafleet.capown.client import CONNECT_SECONDS
from cafleet.capown.operations import Operations
from cafleet.capown.protocol import CHUNK_BYTES, CapownError, home
from cafleet.capown.shell import Shell
from cafleet.capown.workspace import Workspace
from cafleet.store.private.capown import Enrolment, enrolment_file
from cafleet.store.worker_tasks import History
from cafleet.system.backoff import Backoff
from cafleet.system.concurrency import first_error, first_of
from cafleet.system.files import Folder

MESSAGE_BYTES = 128 << 20  # a request at its limit, with every byte escaped
OPEN_FILES = 10_240
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
Say = Callable[[str], None]


def folder_of(worker_name: str) -> Folder:
    """Where a worker keeps its enrolment and its tasks."""
    return Folder(home("workers", worker_name))


def load_enrolment(worker_name: str) -> Enrolment:
    """What a worker remembers, or a blank enrolment for a new one."""
    return enrolment_file(folder_of(worker_name)).read() or Enrolment(worker_name=worker_name)


def save_enrolment(enrolment: Enrolment) -> None:
    """Remember an enrolment for the worker's next start."""
    enrolment_file(folder_of(enrolment.worker_name)).write(enrolment)


class Worker:
    """Runs what its masters ask for, in one workspace."""

    def __init__(self, enrolment: Enrolment) -> None:
        """Whatever can be refused is refused here, before an invitation is spent."""
        for url in enrolment.masters:
            Address.parse(url, ())
        self.workspace = Workspace(enrolment.workspace)
        self.enrolment = enrolment._replace(workspace=self.workspace.root)
        self.lock = folder_of(enrolment.worker_name).lock("worker.lock")
        if not self.lock.take():
            raise CapownError(
                "execution_failed", f"worker {enrolment.worker_name} is already running"
            )
        self.shell = Shell(self.workspace.root, enrolment.confined)

    async def run(self, connected: Say, lost: Say) -> None:
        """Until it is cancelled, or its token is refused."""
        # A task holds five descriptors.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
        masking.install()
        history = History(folder_of(self.enrolment.worker_name))
        with closing(history.db):
            async with trio.open_nursery() as nursery:
                limit = self.enrolment.output_bytes
                operations = Operations(history, self.workspace, self.shell, limit, nursery)
                await operations.reconcile()
                await self._stay_connected(operations, connected, lost)

    async def _stay_connected(self, operations: Operations, connected: Say, lost: Say) -> None:
        masters = [Address.parse(url, self.enrolment.pins) for url in self.enrolment.masters]
        pauses = Backoff(FIRST_PAUSE, LONGEST_PAUSE / len(masters), factor=1.5)
        said: set[str] = set()

        def established(url: str) -> None:
            with suppress(OSError):  # whoever read its output may have gone
                # Only now, so that a mistyped master is not remembered.
                save_enrolment(self.enrolment)
                connected(url)

        for master in cycle(masters):
            link = _Link(master, operations, partial(established, master.url))
            try:
                await link.run(self.enrolment.token)
            except trio_websocket.ConnectionRejected as refusal:
                if refusal.status_code == 401:
                    raise CapownError(
                        "auth_denied", "this worker's token has been revoked"
                    ) from None
                reason = f"HTTP {refusal.status_code}"
            except Exception as error:  # whatever the network or a stranger on that port can cause
                reason = str(error) or type(error).__name__
            if link.established:
                pauses.reset()
                said.clear()
            if master.url not in said:
                said.add(master.url)
                lost(f"no connection to {master.url} ({reason}); trying again")
            await trio.sleep(pauses.next() * random.uniform(0.5, 1))


class _Link:
    def __init__(
        self, master: Address, operations: Operations, connected: Callable[[], None]
    ) -> None:
        self.master, self.operations, self.connected = master, operations, connected
        self.board, self.established = Switchboard(), False
        self.outbox, self.outgoing = outbox()

    async def run(self, token: str) -> None:
        """It only ever ends by raising."""
        master = self.master
        with trio.fail_after(CONNECT_SECONDS):
            raw = await trio.open_tcp_stream(master.host, master.port)
        try:
            async with trio.open_nursery() as nursery:
                with trio.fail_after(CONNECT_SECONDS):
                    socket = await self._greet(nursery, raw, token)
                nursery.start_soon(partial(self.board.supervise, probing=False))
                nursery.start_soon(self._write, socket)
                await self._read(socket, nursery)
        except ExceptionGroup as group:
            raise first_error(group) from None
        finally:
            self.board.hang_up("")
            raw.socket.close()

    async def _greet(
        self, nursery: trio.Nursery, raw: trio.SocketStream, token: str
    ) -> trio_websocket.WebSocketConnection:
        master = self.master
        stream: trio.SocketStream | trio.SSLStream[trio.SocketStream] = raw
        if master.secure:
            stream = trio.SSLStream(raw, master.tls(), server_hostname=master.host)
            await stream.do_handshake()
            master.check(stream.getpeercert(binary_form=True))
        socket = await trio_websocket.wrap_client_stream(
            *(nursery, stream, f"{master.host}:{master.port}", f"{master.prefix}/api/link"),
            extra_headers=[(b"authorization", f"Bearer {token}".encode())],
            max_message_size=MESSAGE_BYTES,
            receive_buffer_size=CHUNK_BYTES,
        )
        await socket.send_message(json.dumps(self.operations.facts()))
        return socket

    async def _write(self, socket: trio_websocket.WebSocketConnection) -> None:
        async for data in self.outgoing:
            await socket.send_message(data)

    def _transmit(self, frame: Frame) -> None:
        self.outbox.send_nowait(frame.encode())

    async def _read(
        self, socket: trio_websocket.WebSocketConnection, nursery: trio.Nursery
    ) -> None:
        while True:
            with trio.fail_after(SILENCE_SECONDS):
                frame = Frame.decode(await socket.get_message())  # type: ignore[arg-type]
            if not self.established:
                self.established = True
                self.connected()
            if frame == HEARTBEAT:
                self._transmit(HEARTBEAT)
            elif frame.kind == Kind.REQUEST:
                await nursery.start(self._answer, frame)
            elif not self.board.deliver("", frame) and frame.kind == Kind.PROBE:
                self._transmit(Frame(Kind.ABORT, frame.call_id))

    async def _answer(self, request: Frame, task_status: trio.TaskStatus[None]) -> None:
        with self.board.connected(Call(request.call_id, "", self._transmit)) as call:
            call.take(request)
            task_status.started()
            await first_of(partial(self.operations.answer, call), call.broken.wait)
