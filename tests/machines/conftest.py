import inspect

import pytest
import trio
from trio.testing import MockClock

from tests.support.rig import Rig


def on_the_mock_clock(test, *, clock=None, **options):
    return trio.run(test, clock=clock or MockClock(autojump_threshold=0), **options)


def pytest_itemcollected(item):
    if inspect.iscoroutinefunction(item.obj) and not item.get_closest_marker("real_clock"):
        item.add_marker(pytest.mark.trio(run=on_the_mock_clock), append=False)


@pytest.fixture(autouse=True)
def _edges_are_counted(counting_edges):
    """Only these tests count, since each asserts the path that its machine took."""


@pytest.fixture
def rig(tmp_path, monkeypatch):
    made = Rig(tmp_path.resolve(), monkeypatch)
    yield made
    made.close()
