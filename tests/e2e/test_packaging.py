"""Installs outside the checkout, and what a store-only verb loads."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.capown import Machine
from tests.support.web import Dashboard
from tests.support.world import REPOSITORY

UV = Path(sys.executable).with_name("uv")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_runs_the_demo_and_leaves_nothing(bare, tmp_path, source):
    requirement = f"git+file://{REPOSITORY}"
    if source == "wheel":  # built from the sdist, which tests that as well
        subprocess.run([UV, "build", "-q", "-o", tmp_path / "dist", REPOSITORY], check=True)
        (requirement,) = tmp_path.glob("dist/*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "venv/bin/python"]
    subprocess.run([*pip, "install", "-q", requirement], check=True)
    bare.command = tmp_path / "venv/bin/cafleet"
    demo = bare.start("demo")
    said = demo.stdout.read()
    assert demo.wait() == 0
    assert "scripted stand-ins" in said
    assert "reviewer -> Director: complete: approved" in said
    assert list(bare.home.rglob("*")) == [bare.project]
    for verb in ("init", "setup"):
        bare.ok(verb)
    assert Dashboard(bare).request("GET /ui/main.js").status == 200
    assert b"installed capown" in Machine(bare, "worker").ok("setup")


def test_store_only_verbs_load_no_event_loop(world, alice):
    heavy = (
        "trio",
        "asyncio",
        "transitions",
        "psutil",
        "starlette",
        "cafleet.machines",
        "hypercorn",
    )
    send = "message send --from-member-id 1 hello --to-member-id"
    verbs = [f"{send} 1", f"{send} 2", "message poll 2", "message show 1", "message ack 1"]
    for verb in (
        *verbs,
        "member list 1",
        "member show 2",
        "fleet list",
        "fleet show 1",
        "host list",
        "message receive 1",
        "message history 1",
        "whoami",
        "member show alice",
        "member events 2",
    ):
        done = world.run(*verb.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
        loaded = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
        assert (done.returncode, "apsw" in loaded, loaded & set(heavy)) == (0, True, set()), verb
