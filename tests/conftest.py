import os

import pytest
from hypothesis import settings

from cafleet.store.format import connect
from tests.support.real import ScriptedModel
from tests.support.web import Dashboard
from tests.support.world import TEAM, World

pytest_plugins = ["tests.support.edges"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report


@pytest.fixture
def bare():
    """A user who has installed cafleet and nothing else."""
    world = World()
    yield world
    log = world.log()
    world.close()
    assert "Traceback" not in log or world.expects_tracebacks, log


@pytest.fixture
def world(bare):
    """Fleet 1, whose Director is member 1, with puppets for agents."""
    bare.install_puppets()
    bare.ok("setup")
    bare.start_tmux("claude", "")
    bare.found()
    return bare


@pytest.fixture
def alice(world):
    return world.spawn()


@pytest.fixture
def user(bare):
    """Somebody in a plain terminal, with a team file, who has not run setup."""
    bare.install_puppets()
    bare.outside_tmux()
    bare.init_git()
    (bare.project / "cafleet.toml").write_text(TEAM)
    return bare


@pytest.fixture
def dashboard(world):
    server = Dashboard(world)
    yield server
    server.stop()


@pytest.fixture
def model(bare):
    """Fleet 1 with the real agents on PATH."""
    scripted = ScriptedModel(bare)
    bare.ok("setup")
    bare.start_tmux()
    bare.found()
    return scripted


@pytest.fixture(params=["claude", "codex", "opencode"])
def agent(request):
    return request.param


@pytest.fixture
def real(bare, model, agent):
    """A member that runs a real agent and has finished its first turn."""
    member = bare.create("--coding-agent", agent, prompt="Wait for the first task.")
    model.heard("Wait for the first task.")
    member.reaches("idle")
    return member


@pytest.fixture
def inside(world, monkeypatch):
    """This process as one of the world's, for tests that call the operations directly."""
    for name in list(os.environ):
        if not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(world.project)
    db = connect(str(world.database))
    yield db
    db.close()
