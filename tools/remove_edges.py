"""`./dev edges`: remove each edge of each machine in turn, and see that a test fails.

The edge is taken out of the finished table, so the table's own checks get no chance to object.
"""

import os
import sys

import pytest

from cafleet.actors import runner

QUIETLY = ["-q", "-x", "-p", "no:cacheprovider", "--timeout", "20"]


def is_missed(edges, name):
    """Whether the tests that fire an edge still pass without it."""
    if not (child := os.fork()):
        table, edge = edges.every_edge()[name]
        table.edges = tuple(other for other in table.edges if other != edge)
        runner._machine.cache_clear()
        runner._returnable.cache_clear()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os._exit(pytest.main([*QUIETLY, *edges.fired_by[name]]))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != pytest.ExitCode.TESTS_FAILED


if __name__ == "__main__":
    if pytest.main([*QUIETLY, "--every-edge", "tests/machines"]):
        sys.exit("the tests fail as they are")
    plugin = sys.modules["tests.support.edges"]  # which pytest has to be the first to import
    names = list(plugin.every_edge())
    missed = [name for name in names if is_missed(plugin, name)]
    print(*missed, f"{len(missed)} of {len(names)} removals went unnoticed", sep="\n")
    sys.exit(bool(missed))
