"""Connecting a master's calls to workers: its own, and through the backend other masters'."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from cafleet.capown.backend import Backend
from cafleet.capown.calls import HEARTBEAT, SILENCE_SECONDS, Call, Frame, Kind, Switchboard, outbox
from cafleet.capown.protocol import CapownError, Record
from cafleet.errors import CafleetError
from cafleet.system.concurrency import first_of

MASTER_ID_BYTES = 6  # a call's id starts with its master's, which is how replies find their way
CHECK_SECONDS = 2
TO_WORKER, FROM_WORKER = b">", b"<"


class Exchange:
    """Connects calls to workers, on this master or through another."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.id = backend, os.urandom(MASTER_ID_BYTES)
        self.board = Switchboard()
        self.links: dict[str, trio.MemorySendChannel[bytes]] = {}
        self._relay, self._to_relay = trio.open_memory_channel[tuple[bytes, bytes, str, Frame]](
            float("inf")
        )

    async def run(self) -> None:
        await first_of(
            partial(self.board.supervise, probing=True),
            partial(self.backend.listen, self.id, self._relayed),
            self._relay_frames,
        )

    async def master_of(self, worker_id: str) -> bytes | None:
        if worker_id in self.links:
            return self.id
        master = await self.backend.locate(worker_id)
        return None if master == self.id else master

    @asynccontextmanager
    async def call(self, worker_id: str, task_type: str, params: Record) -> AsyncIterator[Call]:
        if not (master := await self.master_of(worker_id)):
            raise CapownError("worker_offline", "worker is offline")
        call_id = self.id + os.urandom(16 - MASTER_ID_BYTES)
        transmit = partial(self._to_worker, master, worker_id)
        with self.board.connected(Call(call_id, worker_id, transmit)) as call:
            call.tell(Kind.REQUEST, {"task_type": task_type, "params": params})
            yield call

    def _to_worker(self, master: bytes, worker_id: str, frame: Frame) -> None:
        if master != self.id:
            self._relay.send_nowait((master, TO_WORKER, worker_id, frame))
        elif link := self.links.get(worker_id):
            link.send_nowait(frame.encode())
        else:
            self._from_worker(worker_id, Frame(Kind.ABORT, frame.call_id))

    def _from_worker(self, worker_id: str, frame: Frame) -> None:
        if (master := frame.call_id[:MASTER_ID_BYTES]) == self.id:
            self.board.deliver(worker_id, frame)
        else:
            self._relay.send_nowait((master, FROM_WORKER, worker_id, frame))

    async def _relay_frames(self) -> None:
        async for master, direction, worker_id, frame in self._to_relay:
            data = b"%b%b %b" % (direction, worker_id.encode(), frame.encode())
            if not await self.backend.relay(master, data) and frame.kind != Kind.ABORT:
                answer = (
                    self._from_worker
                    if direction == TO_WORKER
                    else partial(self._to_worker, self.id)
                )
                answer(worker_id, Frame(Kind.ABORT, frame.call_id))

    def _relayed(self, data: bytes) -> None:
        address, _, frame = data.partition(b" ")
        onward = (
            partial(self._to_worker, self.id) if address[:1] == TO_WORKER else self._from_worker
        )
        onward(address[1:].decode(), Frame.decode(frame))

    async def attend(
        self,
        worker_id: str,
        receive: Callable[[], Awaitable[bytes]],
        send: Callable[[bytes], Awaitable[None]],
        authenticate: Callable[[], Awaitable[object]],
    ) -> None:
        """Serve one worker's connection, until it is silent, revoked or replaced by a newer one."""
        link, outgoing = outbox()

        async def write() -> None:
            async for data in outgoing:
                await send(data)

        async def read() -> None:
            while True:
                with trio.fail_after(SILENCE_SECONDS):
                    frame = Frame.decode(await receive())
                if frame != HEARTBEAT:
                    self._from_worker(worker_id, frame)

        async def check() -> None:
            while self.links.get(worker_id) is link:
                try:
                    await authenticate()
                    await self.backend.announce(worker_id, self.id, True)
                except CapownError as error:
                    if error.code == "auth_denied":  # and not just a backend that is away
                        return
                link.send_nowait(HEARTBEAT.encode())
                await trio.sleep(CHECK_SECONDS)

        self.board.hang_up(worker_id)
        self.links[worker_id] = link
        try:
            await first_of(write, read, check)
        finally:
            if self.links.get(worker_id) is link:
                del self.links[worker_id]
                self.board.hang_up(worker_id)
                with trio.move_on_after(1, shield=True), suppress(CafleetError):
                    await self.backend.announce(worker_id, self.id, False)
