"""`./dev bench [SUITE...]`: time an installed wheel beside its peer, and print Markdown tables."""

import sys
from importlib import import_module

from benchmarks.harness import Bench, python

SUITES = (
    "verbs",
    "sizes",
    "tokens",
    "delivery",
    "reception",
    "monitoring",
    "team",
    "checkouts",
    "capown",
    "dashboard",
    "remote",
    "limits",
    "soak",
)

chosen = sys.argv[1:] or SUITES
if unknown := set(chosen) - set(SUITES):
    sys.exit(f"unknown suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
python()
for suite in chosen:
    with Bench(suite) as bench:
        import_module(f"benchmarks.{suite}").run(bench)
