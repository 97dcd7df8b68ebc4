"""The client's side of the master's API. It needs no event loop."""

import json
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from ssl import SSLSocket
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

from cafleet.capown.addresses import Address
from cafleet.capown.config import Config
from cafleet.capown.protocol import CHUNK_BYTES, CapownError, Record

T = TypeVar("T")

CONNECT_SECONDS = 5
REPLY_SECONDS = 60
# Long enough for a worker to move to another master, or for its own to restart.
RETRY_SECONDS = 6
# A master that vanishes without a word is noticed after one of these, not after a whole wait.
LONGEST_POLL = 25


class Client:
    """Makes requests to whichever of a config's masters answers."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.masters = [Address.parse(url, config.pins) for url in config.masters]
        self.connection: HTTPConnection | None = None
        self.has_sent = self.interrupted = False

    def _connect(self) -> HTTPConnection:
        failures = []
        for _ in range(len(self.masters)):
            master = self.masters[0]
            connection = HTTPConnection(master.host, master.port, CONNECT_SECONDS)
            if master.secure:
                connection = HTTPSConnection(
                    master.host, master.port, timeout=CONNECT_SECONDS, context=master.tls()
                )
            try:
                connection.connect()
            except OSError as error:
                failures.append(f"{master.url}: {error}")
                self.masters.append(self.masters.pop(0))
                continue
            if isinstance(connection.sock, SSLSocket):
                master.check(connection.sock.getpeercert(binary_form=True))
            connection.sock.settimeout(REPLY_SECONDS)
            connection.auto_open = 0  # a silent reconnection would skip the pin
            return connection
        raise CapownError("connection_error", f"cannot reach {'; '.join(failures)}")

    def _lost(self, error: object) -> CapownError:
        self.connection = None
        self.masters.append(self.masters.pop(0))
        return CapownError("connection_error", f"the connection to the master was lost: {error}")

    def request(
        self, method: str, path: str, body: bytes | Iterable[bytes] | None = None
    ) -> HTTPResponse:
        if not (self.connection and self.connection.sock):
            self.connection = self._connect()
        headers = {"Authorization": f"Bearer {self.config.token}"}
        self.has_sent = True
        try:
            # A master that refuses an upload hangs up on it, after saying why.
            with suppress(BrokenPipeError, ConnectionResetError):
                self.connection.request(method, self.masters[0].prefix + path, body, headers)
            response = self.connection.getresponse()
        except (OSError, HTTPException) as error:
            raise self._lost(error) from error
        if response.status != 200:
            raise CapownError.from_record(self.parse(response))
        return response

    def parse(self, response: HTTPResponse) -> Any:
        try:
            return json.loads(response.read())
        except (OSError, HTTPException, ValueError) as error:
            raise self._lost(f"HTTP {response.status}, {error}") from error

    def persist(self, attempt: Callable[[], T]) -> T:
        """For what is safe to repeat: ride out a master, a worker or a backend that comes back."""
        deadline = None
        while True:
            try:
                return attempt()
            except CapownError as error:
                self.interrupted |= error.code == "connection_error" and self.has_sent
                if not (self.interrupted and error.code in ("connection_error", "worker_offline")):
                    raise
                deadline = deadline or time.monotonic() + RETRY_SECONDS
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.2)

    def get(self, path: str, **query: object) -> Any:
        return self.persist(lambda: self.parse(self.request("GET", path + _query(query))))

    def post(self, path: str, record: Record) -> Any:
        return self.parse(self.request("POST", path, json.dumps(record).encode()))

    def resolve(self, worker: str) -> str:
        if worker.startswith("wrk_"):
            return worker
        for record in self.get("/api/workers"):
            if record["worker_name"] == worker:
                return str(record["worker_id"])
        raise CapownError("worker_not_found", f"no worker of yours is named '{worker}'")

    def dispatch(self, worker_id: str, task_type: str, **params: object) -> Any:
        given = {name: value for name, value in params.items() if value is not None}
        payload = {"task_type": task_type, "params": given}
        return self.post("/api/tasks/dispatch", {"target_worker": worker_id, "payload": payload})

    def ask(self, worker_id: str, task_type: str, **params: object) -> Any:
        return self.persist(lambda: self.dispatch(worker_id, task_type, **params))

    def fetch(self, worker_id: str, what: str, **query: object) -> HTTPResponse:
        return self.persist(lambda: self.request("GET", _at(worker_id, what, query)))

    def copy(self, response: HTTPResponse, sink: Callable[[bytes], None]) -> None:
        while response.length:
            try:
                if not (chunk := response.read(CHUNK_BYTES)):
                    raise HTTPException("the transfer was cut short")
            except (OSError, HTTPException) as error:
                raise self._lost(error) from error
            sink(chunk)
        response.close()

    def upload(self, worker_id: str, path: str, chunks: Iterable[bytes]) -> Any:
        return self.parse(self.request("PUT", _at(worker_id, "file", {"path": path}), chunks))


def _query(values: Record) -> str:
    given = {name: value for name, value in values.items() if value is not None}
    return "?" + urlencode(given, errors="surrogateescape") if given else ""


def _at(worker_id: str, path: str, query: Record) -> str:
    return f"/api/workers/{quote(worker_id, safe='', errors='replace')}/{path}{_query(query)}"
