"""A scripted model on loopback, speaking Anthropic's Messages and OpenAI's Responses streams.

A test writes `cue-N.json`. When the newest user text names that cue, the model acts it out;
otherwise it says "ok". Every request of the main conversation is logged.
"""

import itertools
import json
import re
import sys
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8311
serial = itertools.count()


def news(history):
    """The user texts and tool results since the model last spoke."""
    texts, results = [], []
    for item in history:
        kind = item.get("type", "")
        if item.get("role") == "assistant" or kind.endswith("_call"):
            texts, results = [], []
        elif kind.endswith("_output"):
            results.append(json.dumps(item["output"]))
        elif isinstance(item.get("content"), str):
            texts.append(item["content"])
        else:
            for block in item.get("content") or []:
                if block.get("type") == "tool_result":
                    results.append(json.dumps(block.get("content")))
                elif "text" in block:
                    texts.append(block["text"])
    return texts, results


def tool_names(holder):
    for tool in holder.get("tools") or []:
        yield from tool_names(tool) if "tools" in tool else [tool.get("name")]


def call_for(cue, tools):
    if "run" in cue:
        if "exec" in tools:  # most of Codex's models reach the shell only through a script
            arguments = json.dumps({"cmd": cue["run"], "yield_time_ms": 30000})
            return "exec", f"text((await tools.exec_command({arguments})).output)"
        if "exec_command" in tools:
            return "exec_command", {"cmd": cue["run"], "yield_time_ms": 30000}
        name = "Bash" if "Bash" in tools else "bash"
        return name, {"command": cue["run"], "description": "A scripted command"}
    return cue.get("tool")


def words(cue):
    yield "ok"
    for step in range(int(cue.get("stream", 0) * 5)):
        time.sleep(0.2)
        yield f" step{step}\n\n"
    if cue.get("stream"):
        yield "finished-streaming"


def anthropic(number, call, text):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    yield "message_start", {"message": message | {"model": "scripted", "usage": usage}}
    if call:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": call[0], "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(call[1])}]
    else:
        block = {"type": "text", "text": ""}
        deltas = ({"type": "text_delta", "text": piece} for piece in text)
    yield "content_block_start", {"index": 0, "content_block": block}
    for delta in deltas:
        yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    reason = "tool_use" if call else "end_turn"
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


def openai(number, call, text):
    response = {"id": f"resp_{number}"}
    yield "response.created", {"response": response}
    item = {"id": f"item_{number}"}
    if call:
        item |= {"type": "function_call", "call_id": f"call_{number}", "name": call[0]}
        if isinstance(call[1], str):
            item |= {"type": "custom_tool_call", "input": call[1]}
        else:
            item["arguments"] = json.dumps(call[1])
    else:
        item |= {"type": "message", "role": "assistant", "content": []}
        yield "response.output_item.added", {"output_index": 0, "item": item}
        place, said = {"item_id": item["id"], "output_index": 0, "content_index": 0}, ""
        for piece in text:
            said += piece
            yield "response.output_text.delta", place | {"delta": piece}
        item["content"] = [{"type": "output_text", "text": said}]
    yield "response.output_item.done", {"output_index": 0, "item": item}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield "response.completed", {"response": response | {"usage": usage}}


class Model(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def begin(self, status, content_type):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path:
            self.begin(200, "application/json")
            self.wfile.write(b'{"input_tokens": 1}')
            return
        history = request.get("messages") or request["input"]
        tools = [name for holder in (request, *history) for name in tool_names(holder)]
        folder, cue = Path(sys.argv[1]), {}
        if len(tools) > 2 or "exec" in tools:  # a request for a title comes with none
            texts, results = news(history)
            entry = {"texts": texts, "results": results, "history": json.dumps(history)}
            entry["tools"] = tools
            with open(folder / "requests.jsonl", "a") as log:
                log.write(json.dumps(entry) + "\n")
            for name in re.findall(r"cue-\d+", " ".join(texts)):
                with suppress(FileNotFoundError):
                    cue = json.loads((folder / f"{name}.json").read_text())
                    if "error" not in cue:
                        (folder / f"{name}.json").unlink()
        if "error" in cue:
            self.begin(cue["error"], "application/json")
            error = {"type": "invalid_request_error", "message": "scripted failure"}
            self.wfile.write(json.dumps({"type": "error", "error": error}).encode())
            return
        time.sleep(cue.get("hang", 0))
        dialect = anthropic if "messages" in request else openai
        with suppress(OSError):
            self.begin(200, "text/event-stream")
            for kind, fields in dialect(next(serial), call_for(cue, tools), words(cue)):
                data = json.dumps({"type": kind, **fields})
                self.wfile.write(f"event: {kind}\ndata: {data}\n\n".encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", PORT), Model).serve_forever()
