"""Two masters on one Redis, with TLS, each part on a host of its own."""

import os
import re
from types import SimpleNamespace

import pytest

from tests.support import capown
from tests.support.network import Network
from tests.support.world import until

pytestmark = pytest.mark.multihost
GATED = "echo ran >> runs; until [ -e go ]; do sleep 0.05; done; echo result"


@pytest.fixture
def site(bare):
    """The worker is connected to the first master, and the client prefers the second."""
    network = Network(bare)
    store, *hosts = (network.host() for _ in range(5))
    redis = capown.Redis(bare, store.address, store.prefix)
    masters = [
        capown.master(bare, f"master{n}", "--host", host.address, env=redis.env, prefix=host.prefix)
        for n, host in enumerate(hosts[:2])
    ]
    worker = capown.worker(masters[0], prefix=hosts[2].prefix)
    assert hosts[0].address in worker.ready
    client = capown.Machine(bare, "client", prefix=hosts[3].prefix)
    login = masters[1].invitation("--client")
    login[2], login[4] = login[4], login[2]
    client.ok(*login)
    return SimpleNamespace(redis=redis, masters=masters, worker=worker, client=client)


def test_a_client_on_one_master_reaches_a_worker_on_the_other(site):
    content = os.urandom(20_000_000)
    site.client.ok("write", "box", "big", "--stdin", input=content)
    assert (
        site.client.ok("read", "box", "big") == site.client.ok("run", "box", "cat big") == content
    )
    site.worker.kill()
    site.client.sees("offline")


@pytest.mark.parametrize("victim", [0, 1, "backend"])
def test_a_killed_master_or_backend_loses_no_result(site, victim):
    running = site.client.start("run", "box", GATED)
    until((site.worker.workspace / "runs").exists)
    if victim == "backend":
        site.redis.process.kill()
        site.redis.process.wait()
        site.redis.start()
    else:
        site.masters[victim].kill()
    (site.worker.workspace / "go").touch()
    assert running.communicate() == (b"result\n", b"")
    assert (site.worker.workspace / "runs").read_text() == "ran\n"


def test_a_revocation_takes_effect_on_both(site):
    for master in site.masters:
        (token,) = [t for t in master.json("tokens") if t["kind"] == "client"][-1:]
    site.masters[0].ok("revoke", token["token_id"])
    for master in reversed(site.masters):
        assert "auth_denied" in site.client.run("workers")[2]
        if master is site.masters[1]:
            site.masters[1].ok("revoke", master.json("workers")[0]["worker_id"])
        master.kill()
        assert site.worker.process.wait(30) == 1


def test_a_master_with_another_certificate_is_sent_no_token(site):
    config = site.client.config
    config.write_text(re.sub(r"pins = .*", 'pins = ["0"]', config.read_text()))
    assert "is not the pinned one" in site.client.run("workers")[2]
    config.write_text(re.sub(r"pins = .*", "", config.read_text()))
    assert "CERTIFICATE_VERIFY_FAILED" in site.client.run("workers")[2]
