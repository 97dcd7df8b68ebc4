"""Many calls over one connection, each with a window of its own so that none holds up another.

A frame is a kind, the call's id, a serial number and a payload. The caller probes each call every
second, so a frame or a peer that is lost on the way ends the call and never hangs it.
"""

import json
import math
import struct
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

import trio

from cafleet.capown.protocol import CHUNK_BYTES, CapownError, Record

HEADER = struct.Struct("!B16sQ")
WINDOW = 4  # chunks in flight
PROBE_SECONDS = 1
SILENCE_SECONDS = 20


class Kind(IntEnum):
    """What a frame is for."""

    REQUEST = 1
    REPLY = 2
    DATA = 3
    END = 4
    CREDIT = 5
    PROBE = 6
    ALIVE = 7
    ABORT = 8


class Frame(NamedTuple):
    """One piece of one call."""

    kind: int
    call_id: bytes
    serial: int = 0
    payload: bytes = b""

    @classmethod
    def decode(cls, data: bytes) -> "Frame":
        if len(data) < HEADER.size:
            raise lost()
        kind, call_id, serial = HEADER.unpack_from(data)
        return cls(kind, call_id, serial, data[HEADER.size :])

    def encode(self) -> bytes:
        return HEADER.pack(*self[:3]) + self.payload


HEARTBEAT = Frame(Kind.ALIVE, bytes(16))  # of the connection itself


def lost() -> CapownError:
    """The error for a call whose other end has gone."""
    return CapownError("connection_error", "the connection between master and worker was lost")


class Call:
    """One request with its reply and its data, in either direction."""

    def __init__(self, call_id: bytes, peer: str, transmit: Callable[[Frame], None]) -> None:
        self.id, self.peer, self._transmit = call_id, peer, transmit
        self.heard_at = trio.current_time()
        self.broken = trio.Event()
        self._sent = self._received = 0
        self._credit = trio.Semaphore(WINDOW)
        self._arrive, self._arrived = trio.open_memory_channel[Frame](WINDOW + 2)

    def send(self, kind: Kind, payload: bytes = b"") -> None:
        self._sent += 1
        self._transmit(Frame(kind, self.id, self._sent, payload))

    def tell(self, kind: Kind, record: object) -> None:
        self.send(kind, json.dumps(record).encode())

    async def send_data(self, data: bytes) -> None:
        for start in range(0, len(data), CHUNK_BYTES):
            if not self.broken.is_set():
                await self._credit.acquire()
            if self.broken.is_set():
                raise lost()
            self.send(Kind.DATA, data[start : start + CHUNK_BYTES])

    def take(self, frame: Frame) -> None:
        """Never waits: a peer that overruns the window only ends its own call."""
        self._received += 1
        self.heard_at = trio.current_time()
        if frame.kind == Kind.ABORT or frame.serial != self._received or self.broken.is_set():
            self.abandon()
        elif frame.kind == Kind.PROBE:
            self.send(Kind.ALIVE)
        elif frame.kind == Kind.CREDIT:
            self._credit.release()
        elif frame.kind != Kind.ALIVE:
            try:
                self._arrive.send_nowait(frame)
            except trio.WouldBlock:
                self.abandon()

    def abandon(self) -> None:
        """What has arrived can still be read."""
        self.broken.set()
        self._arrive.close()
        self._credit.release()

    async def _next(self, *kinds: Kind) -> Frame:
        if not (frame := await anext(self._arrived, None)) or frame.kind not in kinds:
            raise lost()
        return frame

    async def hear(self, kind: Kind) -> Record:
        try:
            record = json.loads((await self._next(kind)).payload)
        except (ValueError, RecursionError):
            raise lost() from None
        if not isinstance(record, dict):
            raise lost()
        return record

    async def data(self) -> AsyncIterator[bytes]:
        while (frame := await self._next(Kind.DATA, Kind.END)).kind == Kind.DATA:
            self.send(Kind.CREDIT)
            yield frame.payload


class Switchboard:
    """The calls that are under way on one connection."""

    def __init__(self) -> None:
        self.calls: dict[bytes, Call] = {}

    @contextmanager
    def connected(self, call: Call) -> Iterator[Call]:
        self.calls[call.id] = call
        try:
            yield call
        finally:
            self.calls.pop(call.id, None)
            call.send(Kind.ABORT)
            call.abandon()

    def deliver(self, peer: str, frame: Frame) -> bool:
        call = self.calls.get(frame.call_id)
        if not call or call.peer != peer:
            return False
        call.take(frame)
        return True

    def hang_up(self, peer: str) -> None:
        for call in self.calls.values():
            if call.peer == peer:
                call.abandon()

    async def supervise(self, *, probing: bool) -> None:
        while True:
            await trio.sleep(PROBE_SECONDS)
            for call in self.calls.values():
                if trio.current_time() - call.heard_at > SILENCE_SECONDS:
                    call.abandon()
                elif probing:
                    call.send(Kind.PROBE)


def outbox() -> tuple[trio.MemorySendChannel[bytes], trio.MemoryReceiveChannel[bytes]]:
    """The calls' windows are what bounds it."""
    return trio.open_memory_channel[bytes](math.inf)
