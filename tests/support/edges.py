"""A pytest plugin that notes which edges the machines' tests fire.

With `--every-edge`, a run fails unless each edge of each table was fired.
"""

import pytest

from cafleet.actors.runner import Actor
from cafleet.machines.table import FAILED
from cafleet.operations.diagrams import TABLES

fired_by = {}  # for each edge, the tests that fired it


def name_of(table, source, trigger, target):
    return f"{table.name}: {source} --{trigger}--> {target}"


def every_edge():
    return {name_of(t, *edge[:3]): (t, edge) for t in TABLES.values() for edge in t.edges}


def pytest_addoption(parser):
    parser.addoption("--every-edge", action="store_true", help="fail on an edge that no test fired")


@pytest.fixture
def counting_edges(request, monkeypatch):
    """Also fails a test whose machine lacked an edge, even if it ended in the same place."""
    fire, lacking = Actor._fire, []

    def counted(actor, state, trigger):
        target = fire(actor, state, trigger)
        is_ours = actor.table in TABLES.values()
        if is_ours and trigger is FAILED and "has no edge" in str(actor.faults[state]):
            lacking.append(actor.faults[state])
        tests = fired_by.setdefault(name_of(actor.table, state, trigger, target), [])
        tests += [] if request.node.nodeid in tests else [request.node.nodeid]
        return target

    monkeypatch.setattr(Actor, "_fire", counted)
    yield
    assert not lacking


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    fired_by.update(getattr(node, "workeroutput", {}).get("edges", {}))


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput["edges"] = fired_by
    elif config.getoption("--every-edge") and (unfired := sorted(every_edge().keys() - fired_by)):
        reporter = config.pluginmanager.get_plugin("terminalreporter")
        reporter.write_line("\n".join(["", "No test fired these edges:", *unfired]), red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
