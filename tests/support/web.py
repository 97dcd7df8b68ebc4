"""A running dashboard, and a script's way into it."""

import http.client
import json
import re
import shutil

import pytest
from trio_websocket import open_websocket_url

UPGRADE = (
    b"GET /api/link HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
)


class Dashboard:
    def __init__(self, world):
        self.world, self.port = world, 0
        self.start()

    def start(self):
        self.process = self.world.start("server", "--port", self.port)
        self.url = self.process.stdout.readline().strip()
        port, self.token = re.fullmatch(r"http://127.0.0.1:(\d+)/\?token=(\w+)", self.url).groups()
        self.port = int(port)

    def stop(self):
        self.process.terminate()
        assert (self.process.wait(10), self.process.stderr.read()) == (0, "")

    def request(self, line, body=None, **headers):
        given = {"Authorization": f"Bearer {self.token}", "X-Fleet-Id": "1"}
        given |= {name.replace("_", "-"): value for name, value in headers.items()}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(*line.split(), data, {k: v for k, v in given.items() if v is not None})
        self.world.closing.callback(connection.close)
        return self.world.closing.enter_context(connection.getresponse())

    def ask(self, line, body=None, **headers):
        response = self.request(line, body, **headers)
        return response.status, json.load(response)

    def ok(self, line, body=None):
        status, answer = self.ask(line, body)
        assert status == 200, answer
        return answer

    def socket(self, query="fleet_id=1", **headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        url = f"ws://127.0.0.1:{self.port}/api/ws?{query}"
        return open_websocket_url(url, extra_headers=list(headers.items()))


def chromium(playwright):
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        pytest.skip("Chromium is not installed")
    return playwright.chromium.launch(executable_path=found, args=["--disable-quic"])
