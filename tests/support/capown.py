"""Masters, workers and clients as real processes, each with a HOME of its own."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import tomllib

import pytest

from tests.support.world import CAFLEET, REPOSITORY, until

TREE = "(trap '' TERM; sleep 771) & setsid sleep 771 & "
TREE += "(setsid env -i TEST_WORLD=$TEST_WORLD sleep 771 &); echo partial; wait"


def sleepers(world):
    return [process for process in world.processes("sleep 771") if process.name() == "sleep"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Machine:
    def __init__(self, world, name, env=None, prefix=()):
        self.world, self.name, self.prefix = world, name, list(prefix)
        self.home = world.root / name
        self.workspace = self.home / "work"
        self.workspace.mkdir(parents=True)
        self.env = world.env | {"HOME": str(self.home)} | (env or {})
        self.config = self.home / ".capown/client/config.toml"

    def _argv(self, arguments):
        command = (self.world.command or CAFLEET).with_name("capown")
        return [*self.prefix, command, *(a if isinstance(a, bytes) else str(a) for a in arguments)]

    def start(self, *arguments, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        return self.world.popen(self._argv(arguments), env=self.env, cwd=self.workspace, **streams)

    def run(self, *arguments, input=b""):
        process = self.start(*arguments, stdin=subprocess.PIPE)
        out, err = process.communicate(input, timeout=120)
        assert b"Traceback" not in err, err.decode()
        return process.returncode, out, err.decode()

    def ok(self, *arguments, **options):
        code, out, err = self.run(*arguments, **options)
        assert code == 0, err
        return out

    def json(self, *arguments):
        return json.loads(self.ok(*arguments))

    def serve(self, *arguments):
        """Start a master or a worker, and wait until it is ready."""
        with open(self.home / "log", "ab") as log:
            self.process = self.start(*arguments, stderr=log)
        self.ready = self.process.stdout.readline().decode()
        assert self.ready.startswith("ready"), self.log()
        return self

    def log(self):
        return (self.home / "log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def invitation(self, *options):
        return shlex.split(self.ok("invite", *options).decode())[1:]

    def token(self):
        return tomllib.loads(self.config.read_text())["client_token"]

    def dispatch(self, command, *options, worker="box"):
        return self.ok("dispatch", worker, command, *options).split()[-1].decode()

    def sees(self, status):
        until(lambda: self.json("workers")[0]["status"] == status, 30)


class Redis:
    """With its defaults, apart from where it listens."""

    def __init__(self, world, address="127.0.0.1", prefix=()):
        self.world, port = world, free_port()
        server = shutil.which("valkey-server") or shutil.which(
            "redis-server", path=f"{os.environ['PATH']}:{REPOSITORY}/.tools/bin"
        )
        if not server:
            pytest.skip("neither Valkey nor Redis is installed")
        self.argv = [
            *prefix,
            server,
            "--bind",
            address,
            "--port",
            str(port),
            "--requirepass",
            "test",
        ]
        self.env = {"CAPOWN_BACKEND": f"redis://:test@{address}:{port}"}
        self.start()

    def start(self):
        self.process = self.world.popen(self.argv, cwd=self.world.root, stdout=subprocess.PIPE)
        assert any(b"eady to accept" in line for line in self.process.stdout)
        self.world.popen(["cat"], stdin=self.process.stdout, stdout=subprocess.DEVNULL)


def master(world, name="master", *options, **more):
    machine = Machine(world, name, **more)
    machine.port = free_port()
    machine.command = ("master", "--port", machine.port, *options)
    return machine.serve(*machine.command)


def worker(master, name="box", *options, user="owner", **more):
    joining = master.invitation("--user", user)
    return Machine(master.world, name, **more).serve(*joining, "--name", name, *options)
