"""The capown contract, through the installed command."""

import json
import os
import pty
import re
from hashlib import sha256

import psutil
import pytest

from cafleet.capown.cli.main import VERBS
from tests.support import capown
from tests.support.world import World

EVERY_BYTE = bytes(range(256)) * 3000 + b"\r\n"


@pytest.fixture(scope="module")
def local():
    world = World()
    machine = capown.Machine(world, "local", env={"CAPOWN_SECRET": "hidden"})
    yield machine.serve("local", "--workspace", ".", "--name", "box", "--port", 0)
    world.close()


def test_workers_and_info(local):
    (worker,) = local.json("workers")
    facts = {
        "worker_name": "box",
        "status": "online",
        "mode": "host",
        "workspace": str(local.workspace),
    }
    assert worker.items() >= facts.items()
    assert {"shell.run", "file.read", "task.status"} <= set(worker["capabilities"])
    assert local.json("info", worker["worker_id"])["hostname"] == os.uname().nodename
    assert local.config.stat().st_mode & 0o777 == 0o600


def test_run(local):
    assert local.run("run", "box", "pwd") == (0, f"{local.workspace}\n".encode(), "")
    assert local.run("run", "box", "echo b >&2; echo a; exit 3") == (1, b"Exit code: 3\na\nb\n", "")
    assert local.ok("run", "box", b"printf '\xff\r\n'; cat; sleep 99 &") == b"\xff\r\n"
    seen = local.ok("run", "box", "env")
    assert (b"hidden" in seen, b"cown_" in seen) == (False, False)


def test_a_long_command_returns_at_the_soft_timeout_and_can_be_waited_for(local):
    command = "echo begun; until [ -e go ]; do sleep 0.05; done; echo ended"
    code, preview, said = local.run("run", "box", command, "--soft-timeout", 1)
    status = "task_id: (.*)\nstatus: running\noutput_size: 6\nerror_size: 0\nhint: Task is still"
    task_id, worker_id = re.match(status, said)[1], local.json("workers")[0]["worker_id"]
    assert (code, preview) == (0, b"begun\n")
    assert said.endswith(f"for the final result: capown wait {worker_id} {task_id}\n")
    assert local.run("wait", "box", task_id, "--timeout", 0) == (0, preview, said)
    assert local.json("task", "box", task_id)["status"] == "running"
    for options in ((), ("--worker", "box")):
        assert [(t["_worker_id"], t["task_id"]) for t in local.json("pending", *options)] == [
            (worker_id, task_id)
        ]
    (local.workspace / "go").touch()
    finished = f"task_id: {task_id}\nstatus: completed\nexit_code: 0\n"
    assert local.run("wait", "box", task_id) == (0, b"begun\nended\n", finished)
    assert "it is completed" in local.run("cancel", "box", task_id)[2]


def test_history_and_task_command(local):
    said = local.ok("dispatch", "box", "echo hello").decode()
    task_id = re.fullmatch("ok: dispatched\nworker: box\ntask_id: (.*)\n", said)[1]
    local.ok("ls", "box")
    (latest,) = local.json("history", "box", "--limit", 1, "--preview-bytes", 4)
    about = {
        "input_preview": "echo",
        "input_size": 10,
        "input_truncated": True,
        "input_available": True,
    }
    assert latest.items() >= (about | {"task_id": task_id, "task_type": "shell"}).items()
    assert local.run("task-command", "box", task_id) == (0, b"echo hello", "")
    listing = local.json("history", "box", "--all-statuses")[0]["task_id"]
    assert local.run("task-command", "box", listing)[2].startswith("error[execution_failed]")
    long = local.dispatch("#" * 99_999)
    assert local.run("task-command", "box", long)[2] == "truncated: true\ncommand_size: 99999\n"


def test_bytes_are_exact_and_the_mode_is_kept(local):
    name = b"new/folder/\xff a&b?.bin"
    assert local.ok("write", "box", name, "--stdin", input=EVERY_BYTE).startswith(
        b"ok: written 768002 bytes"
    )
    path = local.workspace / os.fsdecode(name)
    assert local.ok("read", "box", name) == path.read_bytes() == EVERY_BYTE
    path.chmod(0o751)
    local.ok("write", "box", name, "--file", os.devnull)
    assert (local.ok("read", "box", name), path.stat().st_mode & 0o777) == (b"", 0o751)


def test_edit(local):
    path, content = local.workspace / "a.txt", b"one\r\ntwo\r\n\xff ooo"
    path.write_bytes(content)
    path.chmod(0o640)

    def edit(**given):
        return local.run(
            "edit", "box", "a.txt", "--json-stdin", input=json.dumps({"new": "2"} | given).encode()
        )

    digest = sha256(content).hexdigest()
    assert digest.encode() in edit(old="two", dry_run=True)[1]
    assert f"its hash is now {digest}" in edit(old="two", expected_hash="0")[2]
    assert "2 occurrences" in edit(old="oo")[2]
    assert "CRLF" in edit(old="one\ntwo")[2]
    assert (edit(old="")[0], edit(old="two", dryrun=True)[0], path.read_bytes()) == (2, 2, content)
    assert edit(old="two", expected_hash=digest)[1] == b"ok: replaced 1 occurrence in a.txt\n"
    (local.workspace / "old").write_bytes(b"\r\n\xff")
    local.ok("edit", "box", "a.txt", "--old-file", "old", "--new-file", os.devnull)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"one\r\n2 ooo", 0o640)


def test_ls(local):
    local.ok("run", "box", "mkdir -p listed/z; echo hi > listed/A; ln -s /etc listed/b")
    entries = [{"name": "z", "type": "dir"}, {"name": "A", "type": "file", "size": 3}]
    assert local.json("ls", "box", "listed") == [*entries, {"name": "b", "type": "link"}]
    assert local.json("ls", "box", "listed", "--limit", 2) == [*entries, {"truncated": True}]


@pytest.mark.parametrize(
    "path", ["../secret", "out/secret", "dangling", "{home}/secret", "out/.capown"]
)
def test_file_operations_stay_inside_the_workspace(local, path):
    (local.home / "secret").write_text("kept")
    local.ok("run", "box", "ln -sfn .. out; ln -sf ../planted dangling")
    path = path.format(home=local.home)
    edit = ("edit", "--old-file", local.home / "secret", "--new-file", os.devnull)
    for verb, *options in (("read",), ("ls",), ("write", "--stdin"), edit):
        code, out, said = local.run(verb, "box", path, *options, input=EVERY_BYTE * 20)
        assert (code, out, said[:26]) == (1, b"", "error[workspace_violation]"), said
    assert ((local.home / "secret").read_text(), (local.home / "planted").exists()) == (
        "kept",
        False,
    )


@pytest.mark.parametrize(
    ("line", "code", "start"),
    [
        ("write box a", 2, "error[schema_invalid]: provide content via --stdin or --file\n"),
        ("write box a --stdin --file b", 2, "error[schema_invalid]: provide content"),
        ("write box a content", 2, "error[schema_invalid]"),
        ("write box a --file nowhere", 2, "error[schema_invalid]: cannot read nowhere"),
        ("edit box a --old-file b", 2, "error[schema_invalid]"),
        ("edit box a --old-file b --new-file c --json-stdin", 2, "error[schema_invalid]"),
        ("edit box a --json-stdin", 2, "error[schema_invalid]: stdin is not valid JSON"),
        ("command box abc", 2, "error[schema_invalid]"),
        ("run nobody true", 1, "error[worker_not_found]"),
        ("run wrk_0 true", 1, "error[worker_not_found]"),
        ("run box true --cwd ..", 1, "error[workspace_violation]"),
        ("task box abc", 1, "error[task_not_found]"),
        ("wait box ../x", 2, "error[schema_invalid]"),
        ("read box missing", 1, "error[execution_failed]: missing: No such file"),
        ("write box ~/n --stdin", 1, "error[workspace_violation]"),
        ("read box .", 1, "error[execution_failed]: . is not a regular file"),
        ("--config nowhere workers", 1, "error[auth_denied]: there is no config"),
        (
            "login --master http://0.0.0.0:{port} --join x",
            2,
            "error[schema_invalid]: http://0.0.0.0",
        ),
    ],
)
def test_errors(local, line, code, start):
    done = local.run(*line.format(port=re.search(r":(\d+),", local.ready)[1]).split())
    assert (done[0], done[1], done[2][: len(start)]) == (code, b"", start)


def test_every_help_has_a_shape_marker(local):
    rows = local.ok("--help").decode().partition("Commands:\n")[2].splitlines()
    assert len(rows) == len(" ".join(VERBS.values()).split())
    assert all(re.search(r"\[(json|raw|text|raw \+ stderr status)\]", row) for row in rows)


def test_a_config_as_people_save_it(local):
    saved = local.home / "saved.toml"
    saved.write_bytes(
        b"\xef\xbb\xbf\r\n" + local.config.read_bytes().replace(b"\n", b"\r\n").rstrip()
    )
    assert local.json("--config", saved, "workers") == local.json("workers")


def test_the_client_loads_no_event_loop(local):
    client = capown.Machine(local.world, "imports", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = client.run("--config", local.config, "run", "box", "true")[2]
    assert ("http.client" in loaded, re.findall(r" (trio|asyncio|starlette|apsw)\n", loaded)) == (
        True,
        [],
    )


def test_500_mb_stream_through_in_little_memory_with_progress(bare):
    master = capown.master(bare)
    worker, size = capown.worker(master), 500_000_000
    with open(master.workspace / "big", "wb") as file:
        file.truncate(size)
    screen, terminal = pty.openpty()
    for verb in (
        ("write", "box", "big", "--file", "big"),
        ("read", "box", "big"),
        ("run", "box", "cat big"),
    ):
        client = master.start(*verb, stderr=terminal)
        count, peak = 0, 0
        while chunk := client.stdout.read(1 << 20):
            count += len(chunk)
            peak = max(peak, psutil.Process(client.pid).memory_info().rss)
        assert (client.wait(), peak < 100 << 20) == (0, True)
        assert count == size or verb[0] == "write"
        assert b" of 500 MB (" in os.read(screen, 1 << 16)
    for server in (master, worker):
        with open(f"/proc/{server.process.pid}/status") as status:
            assert int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) < 100 << 10


def test_setup_installs_the_skill(local):
    local.ok("setup")
    assert "capown run" in (local.home / ".claude/skills/capown/SKILL.md").read_text()
