"""A stand-in for herdr's server: its socket API, over real processes on real terminals.

It keeps to the awkward readings of the API: no tty in a reply, CRLF between rows, blank rows
dropped from the end of a read, and a frame inside each pane's rectangle.
"""

import json
import os
import re
import select
import signal
import socketserver
import subprocess
import sys
import termios
import threading
import time
from contextlib import suppress
from functools import cache
from itertools import count, groupby
from pathlib import Path

import jsonschema
import psutil
import pyte

SIBLING_SCHEMA = Path(__file__).parents[3] / "shared/reference/herdr-api.schema.json"
SCHEMA = Path(os.environ.get("CAFLEET_TEST_HERDR_SCHEMA") or SIBLING_SCHEMA)
KEYS = {"enter": "\r", "esc": "\x1b", "ctrl+c": "\x03"}
BRACKETED_PASTE = 2004 << 5  # as pyte numbers private modes
ON_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
WORKSPACE = "w1"


class Refusal(Exception):
    pass


@cache
def validator(kind):
    schema = json.loads(SCHEMA.read_text())
    return jsonschema.Draft202012Validator(schema | {"$ref": f"#/schemas/{kind}"})


class Display(pyte.Screen):
    def __init__(self, *size):
        self.scrollback = []
        super().__init__(*size)

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def select_graphic_rendition(self, *codes, **options):
        # pyte has no dim attribute, so blink carries it.
        super().select_graphic_rendition(*{(2,): (5,), (22,): (25,)}.get(codes, codes))

    def row(self, number):
        line = self.buffer[number]
        cells = (line[x] for x in range(max(line, default=-1) + 1))
        runs = groupby(cells, lambda cell: cell.blink)
        texts = ((dim, "".join(cell.data for cell in run)) for dim, run in runs)
        return "".join(f"\x1b[2m{text}\x1b[0m" if dim else text for dim, text in texts).rstrip()


class Terminal:
    def __init__(self, tab, argv, env, cwd):
        self.tab, self.id, self.scrolled = tab, f"term_{time.time_ns():x}", 0
        self.display = Display(80, 24)
        self.stream = pyte.ByteStream(self.display)
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.master, (24, 80))
        argv = [sys.executable, "-IS", "-c", ON_TERMINAL, *argv]
        self.process = subprocess.Popen(argv, stdin=self.slave, env=env, cwd=cwd)

    def resize(self, rect):
        size = max(1, rect["height"] - 2), max(1, rect["width"] - 3)
        if size != (self.display.lines, self.display.columns):
            self.display.resize(*size)
            termios.tcsetwinsize(self.master, size)

    def write(self, text):
        os.write(self.master, text.encode())

    def close(self):
        os.close(self.master)
        os.close(self.slave)
        for stop in (signal.SIGHUP, signal.SIGKILL):
            self.process.send_signal(stop)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(0.25)


class FakeHerdr:
    def __init__(self, path, env, cwd, size):
        self.path, self.env, self.cwd = str(path), dict(env), cwd
        self.area = {"x": 0, "y": 0, "width": size[0], "height": size[1]}
        self.terminals, self.tabs = {}, {}
        self.pane_numbers, self.tab_numbers = count(1), count(1)
        self.requests, self.samples = [], {}
        self.lock, self.running = threading.RLock(), True
        fake = self

        class Handler(socketserver.StreamRequestHandler):
            def handle(self):
                with suppress(ConnectionError):
                    if line := self.rfile.readline():
                        self.wfile.write(json.dumps(fake.answer(json.loads(line))).encode() + b"\n")

        class Server(socketserver.ThreadingUnixStreamServer):
            request_queue_size = 128

        Path(path).unlink(missing_ok=True)
        self.server = Server(self.path, Handler)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        threading.Thread(target=self._pump, daemon=True).start()

    def stop(self):
        """Stop as a crash would, leaving the socket's file behind."""
        self.server.shutdown()
        self.server.server_close()
        with self.lock:
            self.running = False
            while self.terminals:
                self.terminals.popitem()[1].close()

    def check_traffic(self):
        """Hold each shape of request and reply to herdr's own schema, where there is a copy."""
        for kind, message in self.samples.values() if SCHEMA.exists() else ():
            validator(kind).validate(message)

    def answer(self, request):
        with self.lock:
            self.requests.append(request)
            try:
                result = getattr(self, request["method"].replace(".", "_"))(**request["params"])
                kind, reply = "success_response", {"id": request["id"], "result": result}
            except Refusal as refusal:
                error = {"code": str(refusal), "message": "refused"}
                kind, reply = "error_response", {"id": request["id"], "error": error}
            for sample in (("request", request), (kind, reply)):
                shape = re.sub(r'"(text|terminal_id)": "(\\.|[^"\\])*"|\d+', "", json.dumps(sample))
                self.samples[shape] = json.loads(json.dumps(sample))
            return json.loads(json.dumps(reply))

    def _pump(self):
        while self.running:
            with self.lock:
                masters = [terminal.master for terminal in self.terminals.values()]
            with suppress(OSError):  # one was closed meanwhile
                select.select(masters, [], [], 0.02)
            with self.lock:
                for pane_id, terminal in list(self.terminals.items()):
                    if terminal.process.poll() is not None:
                        self.pane_close(pane_id)
                    elif select.select([terminal.master], [], [], 0)[0]:
                        terminal.stream.feed(os.read(terminal.master, 1 << 16))

    def _terminal(self, pane_id):
        if pane_id not in self.terminals:
            raise Refusal("pane_not_found")
        return self.terminals[pane_id]

    def _spawn(self, tab, env, argv=()):
        pane_id = f"{WORKSPACE}:p{next(self.pane_numbers):X}"
        own = {"HERDR_ENV": "1", "HERDR_PANE_ID": pane_id, "HERDR_SOCKET_PATH": self.path}
        env = self.env | {"TERM": "xterm-256color"} | env | own
        self.terminals[pane_id] = Terminal(tab, argv or [env["SHELL"]], env, self.cwd)
        return {"type": "pane", "pane_id": pane_id}

    def _nodes(self, node, rect):
        yield node, rect
        if node["type"] == "split":
            start, extent = ("x", "width") if node["direction"] == "right" else ("y", "height")
            first = round(rect[extent] * node["ratio"])
            yield from self._nodes(node["first"], rect | {extent: first})
            rest = {start: rect[start] + first, extent: rect[extent] - first}
            yield from self._nodes(node["second"], rect | rest)

    def _rects(self, tab):
        nodes = self._nodes(self.tabs[tab]["root"], self.area)
        return {node["pane_id"]: rect for node, rect in nodes if node["type"] == "pane"}

    def _arrange(self, tab):
        for pane_id, rect in self._rects(tab).items():
            self.terminals[pane_id].resize(rect)

    def _replace(self, node, pane_id, replacement):
        if node["type"] == "pane":
            return replacement if node["pane_id"] == pane_id else node
        first, second = (self._replace(node[n], pane_id, replacement) for n in ("first", "second"))
        return node | {"first": first, "second": second} if first and second else first or second

    def _ids(self, tab):
        return {"workspace_id": WORKSPACE, "tab_id": tab}

    def _about_layout(self, tab):
        focus = {"zoomed": self.tabs[tab]["zoomed"], "focused_pane_id": min(self._rects(tab))}
        return self._ids(tab) | focus

    def _about_tab(self, tab):
        counts = {"number": list(self.tabs).index(tab) + 1, "pane_count": len(self._rects(tab))}
        state = {"label": self.tabs[tab]["label"], "focused": False, "agent_status": "unknown"}
        return self._ids(tab) | counts | state

    def _about_pane(self, pane_id):
        terminal = self._terminal(pane_id)
        return self._ids(terminal.tab) | {
            "pane_id": pane_id,
            "terminal_id": terminal.id,
            "focused": False,
            "agent_status": "unknown",
            "revision": 0,
            "terminal_title": terminal.display.title or None,
            "scroll": {
                "offset_from_bottom": terminal.scrolled,
                "max_offset_from_bottom": len(terminal.display.scrollback),
                "viewport_rows": terminal.display.lines,
            },
        }

    # The API. Targets are required here, since herdr would fall back on the focused pane.

    def ping(self):
        return {"type": "pong", "version": "0.8.2", "protocol": 20}

    def tab_create(self, workspace_id, label, env, focus, argv=()):
        tab = f"{workspace_id}:t{next(self.tab_numbers):X}"
        root = self._spawn(tab, env, argv)
        self.tabs[tab] = {"label": label, "root": root, "zoomed": False}
        self._arrange(tab)
        pane = self._about_pane(root["pane_id"])
        return {"type": "tab_created", "tab": self._about_tab(tab), "root_pane": pane}

    def tab_list(self, workspace_id):
        return {"type": "tab_list", "tabs": list(map(self._about_tab, self.tabs))}

    def pane_list(self):
        return {"type": "pane_list", "panes": list(map(self._about_pane, self.terminals))}

    def pane_get(self, pane_id):
        return {"type": "pane_info", "pane": self._about_pane(pane_id)}

    def pane_split(self, target_pane_id, direction, env, focus, argv=()):
        tab = self._terminal(target_pane_id).tab
        old, new = {"type": "pane", "pane_id": target_pane_id}, self._spawn(tab, env, argv)
        split = {"type": "split", "direction": direction, "ratio": 0.5, "first": old, "second": new}
        self.tabs[tab]["root"] = self._replace(self.tabs[tab]["root"], target_pane_id, split)
        self._arrange(tab)
        return self.pane_get(new["pane_id"])

    def pane_close(self, pane_id):
        tab = self._terminal(pane_id).tab
        self.terminals.pop(pane_id).close()
        if root := self._replace(self.tabs[tab]["root"], pane_id, None):
            self.tabs[tab]["root"] = root
            self._arrange(tab)
        else:
            del self.tabs[tab]
        return {"type": "ok"}

    def pane_layout(self, pane_id):
        tab = self._terminal(pane_id).tab
        panes = [{"pane_id": p, "focused": False, "rect": r} for p, r in self._rects(tab).items()]
        geometry = {"area": self.area, "panes": panes, "splits": []}
        return {"type": "pane_layout", "layout": self._about_layout(tab) | geometry}

    def layout_export(self, tab_id):
        if tab_id not in self.tabs:
            raise Refusal("tab_not_found")
        layout = self._about_layout(tab_id) | {"root": self.tabs[tab_id]["root"]}
        return {"type": "layout_export", "layout": layout}

    def layout_set_split_ratio(self, tab_id, path, ratio):
        node = self.tabs[tab_id]["root"]
        for second in path:
            node = node["second" if second else "first"]
        assert node["type"] == "split"
        node["ratio"] = min(0.9, max(0.1, ratio))
        self._arrange(tab_id)
        return self.layout_export(tab_id) | {"type": "layout_split_ratio_set"}

    def pane_process_info(self, pane_id):
        terminal = self._terminal(pane_id)
        group, foreground = os.tcgetpgrp(terminal.master), []
        with suppress(psutil.Error, ProcessLookupError):
            leader = psutil.Process(group or terminal.process.pid)
            foreground = [{"pid": leader.pid, "name": leader.name(), "argv": leader.cmdline()}]
        facts = {
            "pane_id": pane_id,
            "shell_pid": terminal.process.pid,
            "foreground_process_group_id": group or None,
            "foreground_processes": foreground,
        }
        return {"type": "pane_process_info", "process_info": facts}

    def pane_read(self, pane_id, source, format="text", strip_ansi=True, lines=80):
        terminal = self._terminal(pane_id)
        display = terminal.display
        rows = display.scrollback + list(map(display.row, range(display.lines)))
        if source == "visible":
            rows = rows[: len(rows) - terminal.scrolled][-display.lines :]
        else:
            rows = rows[-min(lines, 1000) :]
        text = "\r\n".join(rows).rstrip()
        if strip_ansi or format == "text":
            text = re.sub(r"\x1b\[\dm|\r", "", text)
        read = {"pane_id": pane_id, "source": source, "format": format, "text": text}
        read |= self._ids(terminal.tab) | {"revision": 0, "truncated": False}
        return {"type": "pane_read", "read": read}

    def pane_send_text(self, pane_id, text):
        self._terminal(pane_id).write(text)
        return {"type": "ok"}

    def pane_send_keys(self, pane_id, keys):
        if any(len(key) > 1 and key.lower() not in KEYS for key in keys):
            raise Refusal("invalid_key")
        return self.pane_send_text(pane_id, "".join(KEYS.get(key.lower(), key) for key in keys))

    def pane_send_input(self, pane_id, text):
        if BRACKETED_PASTE in self._terminal(pane_id).display.mode:
            text = f"\x1b[200~{text}\x1b[201~"
        return self.pane_send_text(pane_id, text)
