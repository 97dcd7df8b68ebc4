"""Every verb as a whole process: beside the peer where it has the verb, or else bare Python."""

import socket
import subprocess
import time
from contextlib import closing
from functools import partial

from benchmarks.harness import bare_python, medians, process, seconds
from tests.support.capown import free_port

SEND = "message send --from-member-id {} --to-member-id 1"
FLEET = "--fleet-id 1"


def newest(world, table="message"):
    active = "WHERE status = 'active'" if table == "member" else ""
    active = "WHERE deleted_at IS NULL" if table == "fleet" else active
    return world.sql(f"SELECT max({table}_id) FROM {table}s {active}")[0][0]


def settle():
    """Let the last member's agent finish starting, on whichever side."""
    time.sleep(0.7)


class Pair:
    def __init__(self, bench):
        self.bench, self.ours, self.peer = bench, bench.ours(), bench.peer()
        self.ours.spawn()
        self.peer.create()

    def compare(self, work, our_verb, peer_verb=None, before=(None, None), rounds=5):
        ours = process(self.ours, our_verb, before[0])
        peer = process(self.peer, peer_verb or our_verb, before[1])
        self.bench.faster(work, *medians(ours, peer, rounds=rounds))


def run(bench):
    pair = Pair(bench)
    ours, peer, compare = pair.ours, pair.peer, pair.compare
    our_send, peer_send = f"{SEND.format(2)} hello", f"{SEND.format(2)} {FLEET} --text hello"
    compare("--version", "--version")
    compare("message send, to the Director", our_send, peer_send)
    compare("message poll", "message poll 1", f"message poll {FLEET} --member-id 1")
    compare("message show", "message show 1", f"message show {FLEET} --member-id 1 --message-id 1")
    compare(
        "message ack",
        lambda: f"message ack {newest(ours)}",
        lambda: f"message ack {FLEET} --member-id 1 --message-id {newest(peer)}",
        before=(process(ours, our_send), process(peer, peer_send)),
    )
    compare("member list", "member list 1", f"member list {FLEET}")
    compare("member show", "member show 2", f"member show {FLEET} --member-id 2")
    compare("fleet list", "fleet list")
    compare("fleet show", "fleet show 1", f"fleet show {FLEET}")
    compare("member capture", "member capture 2", f"monitor capture {FLEET} --member-id 2")
    compare("member ping", "member ping 2", f"member ping {FLEET} --member-id 2")
    compare("member prompt", "member prompt 2 go", f"member prompt {FLEET} --member-id 2 go")
    compare(
        "member exec", "member exec 2 true", f"member prompt {FLEET} --member-id 2 --shell true"
    )
    create = f"member create {FLEET} --name bob --description worker"
    compare("member create", f"{create} go", f"{create} --text go", (settle, settle))
    compare(
        "member delete",
        lambda: f"member delete {newest(ours, 'member')}",
        lambda: f"member delete {FLEET} --member-id {newest(peer, 'member')}",
        (settle, settle),
    )
    compare("fleet create", "fleet create --name more --coding-agent claude")
    compare(
        "fleet delete",
        lambda: f"fleet delete {newest(ours, 'fleet')}",
        lambda: f"fleet delete --fleet-id {newest(peer, 'fleet')}",
    )
    # The peer's setup would download what ours installs.
    compare("setup", "setup", "setup --skip claude --skip codex --skip opencode")
    for agent in ours.bin.glob("[co]*"):
        agent.write_text(agent.read_text().replace("\n", '\n[ "$1" = --version ] && exit\n', 1))
    compare("doctor", "doctor")

    def serving(world):
        def measure():
            start = time.perf_counter()
            port = free_port()
            server = world.start("server", "--port", port, stderr=subprocess.DEVNULL)
            while True:
                with closing(socket.socket()) as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.002)
            server.kill()
            return time.perf_counter() - start

        return measure

    bench.faster("server, until it listens", *medians(serving(ours), serving(peer), rounds=3))

    alice = ours.member(2).started()["env"]
    for who, env in (("a member", alice), ("the Director's pane", None)):
        lines = ("whoami",), ("message", "poll", 2)
        measures = (partial(seconds, partial(ours.ok, *line, env=env)) for line in lines)
        bench.within(f"whoami, in {who}", *medians(*measures, rounds=21), "message poll")
    ours.send(1, "unread")
    for verb in (
        *("message wait 1", "message history 1", "message history 1 --search hello"),
        *("message receive 1", "member events 2", "machines list", "completion bash"),
        *("machines show member", "host list", "fleet status 1", "fleet capture 1"),
        *("monitor scan 1", "member restart 2", "member grant 2 --allow make"),
    ):
        ours.send(1, "unread")
        bench.within(verb, *medians(process(ours, verb), bare_python, rounds=5), "bare Python")
    for verb in ("init", "up --yes", "down 8", "demo"):
        bench.within(
            f"{verb.split()[0]}, once",
            seconds(lambda verb=verb: ours.ok(*verb.split())),
            bare_python(),
            "bare Python",
        )
