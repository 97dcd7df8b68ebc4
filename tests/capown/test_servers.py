"""Masters and workers: enrolment, and what happens when a part fails."""

import http.client
import shlex
import signal
import socket
import subprocess

import pytest

from cafleet.store.worker_tasks import History
from cafleet.system.files import Folder
from tests.support import capown
from tests.support.capown import TREE, sleepers
from tests.support.web import UPGRADE
from tests.support.world import until


@pytest.fixture(params=["sqlite", "redis"])
def master(bare, request):
    machine = capown.master(bare, env=capown.Redis(bare).env if request.param == "redis" else {})
    yield machine
    assert "Traceback" not in machine.log(), machine.log()


@pytest.fixture
def worker(master):
    return capown.worker(master)


def status_of(master, method, path, token=None):
    connection = http.client.HTTPConnection("127.0.0.1", master.port)
    master.world.closing.callback(connection.close)
    connection.request(method, path, b"{}", {"Authorization": f"Bearer {token}"} if token else {})
    return connection.getresponse().status


def test_the_printed_command_joins_once(bare, master):
    printed = [master.process.stdout.readline().decode() for _ in range(5)]
    joining = shlex.split(printed[2])[1:]
    first = capown.Machine(bare, "first").serve(*joining, "--name", "box")
    assert master.ok("run", "box", "pwd").decode().strip() == str(first.workspace)
    second = capown.Machine(bare, "second")
    assert (
        second.run(*joining, "--name", "other")[2] == "error[auth_denied]: authentication failed\n"
    )
    assert "is taken" in second.run(*master.invitation(), "--name", "box")[2]
    expiring = master.invitation("--expires", 1, "--client", "--user", "late")
    until(lambda: "late" not in str(master.json("tokens")))
    assert "auth_denied" in second.run(*expiring)[2]
    second.ok(*shlex.split(printed[4])[1:])
    assert second.json("workers") == master.json("workers")
    stored = b"".join(path.read_bytes() for path in master.home.glob(".capown/master/*"))
    assert second.token().encode() not in stored + master.ok("tokens")


def test_a_wrong_revoked_or_other_users_token_gets_nothing(bare, master, worker):
    worker_id = master.json("workers")[0]["worker_id"]
    routes = [
        ("GET", "/api/workers"),
        ("POST", "/api/tasks/dispatch"),
        ("GET", "/api/tasks/pending"),
    ]
    routes += [(method, f"/api/workers/{worker_id}/file?path=a") for method in ("GET", "PUT")]
    for method, path in [*routes, ("POST", "/api/enrol/worker"), ("GET", "/")]:
        assert status_of(master, method, path) == status_of(master, method, path, "wrong") == 401
    assert status_of(master, "GET", "/health") == 200
    assert status_of(master, "GET", "/api/workers", master.invitation()[-3]) == 401

    stranger = capown.Machine(bare, "stranger")
    stranger.ok(*master.invitation("--client", "--user", "stranger"))
    master.dispatch("sleep 60")
    assert stranger.json("workers") == stranger.json("pending") == []
    for verb in (("run", "true"), ("read", "a"), ("write", "a", "--stdin"), ("history",)):
        assert "worker_not_found" in stranger.run(verb[0], worker_id, *verb[1:])[2]
    master.ok(
        "revoke", next(t["token_id"] for t in master.json("tokens") if t["user"] == "stranger")
    )
    assert "auth_denied" in stranger.run("workers")[2]
    master.ok("revoke", worker_id)
    assert "worker_not_found" in master.run("run", worker_id, "true")[2]
    assert (worker.process.wait(30), "revoked" in worker.log()) == (1, True)


@pytest.mark.parametrize("ending", ["canceled", "timeout"])
def test_cancel_and_timeout_end_the_whole_tree(bare, master, worker, ending):
    task_id = master.dispatch(TREE, "--timeout", 2 if ending == "timeout" else 600)
    until(lambda: len(sleepers(bare)) == 3)
    if ending == "canceled":
        assert master.ok("cancel", "box", task_id).decode() == f"ok: canceled {task_id}\n"
    code, out, said = master.run("wait", "box", task_id)
    assert (code, out, f"status: {ending}" in said, sleepers(bare)) == (1, b"partial\n", True, [])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_restarted_worker_leaves_nothing_running(bare, master, worker, number):
    task_id = master.dispatch(TREE)
    writer = master.start("write", "box", "half", "--stdin", stdin=subprocess.PIPE)
    until(lambda: len(sleepers(bare)) == 3 and list(worker.workspace.iterdir()))
    worker.process.send_signal(number)
    worker.process.wait()
    master.sees("offline")
    assert master.run("run", "box", "true")[2] == "error[worker_offline]: worker is offline\n"
    worker.serve("worker")
    code, out, said = master.run("wait", "box", task_id)
    assert (code, out, "status: failed" in said) == (1, b"partial\n", True)
    assert (sleepers(bare), master.json("pending"), list(worker.workspace.iterdir())) == (
        [],
        [],
        [],
    )
    writer.communicate()
    assert writer.returncode == 1


def test_a_killed_master_loses_no_result_and_runs_nothing_twice(master, worker):
    command = "echo ran >> runs; until [ -e go ]; do sleep 0.05; done; echo result"
    client = master.start("run", "box", command, "--task-id", "mine")
    until((worker.workspace / "runs").exists)
    master.kill()
    (worker.workspace / "go").touch()
    assert (client.wait(), b"\ntask_id: mine\n" in client.stderr.read()) == (1, True)
    master.serve(*master.command).sees("online")
    assert master.ok("wait", "box", "mine") == b"result\n"
    assert master.ok("run", "box", command, "--task-id", "mine") == b"result\n"
    assert "another command" in master.run("run", "box", "true", "--task-id", "mine")[2]
    assert (worker.workspace / "runs").read_text() == "ran\n"


def test_a_write_that_is_cut_off_changes_nothing(master, worker):
    (worker.workspace / "a").write_text("before")
    writer = master.start("write", "box", "a", "--stdin", stdin=subprocess.PIPE)
    writer.stdin.write(bytes(3 << 20))
    until(lambda: len(list(worker.workspace.iterdir())) == 2)
    writer.kill()
    until(lambda: len(list(worker.workspace.iterdir())) == 1)
    assert master.ok("read", "box", "a") == b"before"


def test_stalled_clients_and_workers_hold_up_nobody_not_even_a_shutdown(master, worker):
    master.ok("run", "box", "truncate -s 200M big")
    readers = [master.start("read", "box", "big") for _ in range(3)]
    assert all(reader.stdout.read(1) for reader in readers)
    capown.worker(master, "frozen").process.send_signal(signal.SIGSTOP)
    master.start("write", "frozen", "big", "--file", worker.workspace / "big")
    assert master.ok("run", "box", "echo fine") == b"fine\n"
    readers.pop().kill()
    until(lambda: len(master.json("pending", "--worker", "box")) == 2)
    master.process.terminate()
    assert master.process.wait(10) == 0
    assert b"error[connection_error]" in readers[0].communicate()[1]


def test_a_malformed_request_ends_only_its_own_connection(master, worker):
    for request in (
        UPGRADE + b"\r\nstray bytes",
        UPGRADE + b"Sec-WebSocket-Protocol: \xff\r\n\r\n",
        b"GET /\xff HTTP/1.1\r\nHost: x\r\n\r\n",
        b"\x16\x03\x01 not HTTP",
    ):
        with socket.create_connection(("127.0.0.1", master.port), timeout=10) as connection:
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1000)
    assert master.ok("run", "box", "echo fine") == b"fine\n"


def test_output_past_the_cap_is_dropped_and_flagged(master):
    capown.worker(master, "box", "--max-output", 5)
    assert master.run("run", "box", "seq 100000") == (0, b"1\n2\n3", "truncated: true\n")


def test_the_confined_mode_sees_only_the_workspace(bare, master):
    worker = capown.worker(master, "box", "--confined", "--workspace", "..")
    assert master.json("workers")[0]["mode"] == "bubblewrap"
    command = f"touch inside; ls -A .capown; cat {master.config} 2>&-; touch /etc/x 2>&-"
    command += "; grep -c : /proc/net/dev"
    assert master.ok("run", "box", command) == b"1\n"
    assert (worker.home / "inside").exists()
    assert "capown's own" in master.run("ls", "box", ".capown")[2]
    task_id = master.dispatch("setsid env -i sleep 771 & wait")
    master.ok("cancel", "box", task_id)
    assert master.json("task", "box", task_id)["status"] == "canceled"


def test_an_interrupted_client_names_its_task_and_a_worker_needs_no_stdout(master, worker):
    client = master.start("run", "box", "touch begun; sleep 60", "--task-id", "mine")
    until((worker.workspace / "begun").exists)
    client.send_signal(signal.SIGINT)
    assert b"task_id: mine" in client.communicate()[1]
    worker.process.stdout.close()
    master.kill()
    master.serve(*master.command)
    until(lambda: master.run("cancel", "box", "mine")[0] == 0)


def test_a_mistaken_option_costs_a_worker_nothing(bare, master, worker):
    worker.kill()
    assert worker.run("worker", "--master", "typo")[0] == 2
    other = capown.master(bare, "other").invitation()
    assert "give a new --name" in worker.run(*other, "--name", "box")[2]
    worker.serve("worker")
    assert master.ok("run", "box", "echo fine") == b"fine\n"


def test_no_number_of_file_operations_costs_a_result(tmp_path):
    history = History(Folder(str(tmp_path)))
    history.db.run("PRAGMA synchronous = OFF")
    for number in range(1200):
        entry = history.admit(str(number), "list_dir" if number else "shell", b"x")
        history.finish(entry._replace(status="completed"))
    assert history.admit("0", "shell", b"x") is None
    assert 1000 <= len(history.recent(2000, every_type=True)) < 1100
