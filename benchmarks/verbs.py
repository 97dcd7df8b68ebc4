"""The verbs that both tools have, as whole processes."""

import time

from benchmarks.harness import medians, process

SEND = "message send --from-member-id {} --to-member-id 1"


def newest(world):
    return world.sql("SELECT max(message_id) FROM messages")[0][0]


def newest_member(world):
    return world.sql("SELECT max(member_id) FROM members WHERE status = 'active'")[0][0]


def run(bench):
    ours, peer = bench.ours(), bench.peer()
    mine, theirs = ours.spawn(), peer.create()
    fleet = "--fleet-id 1"

    def compare(work, our_verb, peer_verb, before=(None, None), rounds=11):
        measures = process(ours, our_verb, before[0]), process(peer, peer_verb, before[1])
        bench.faster(work, *medians(*measures, rounds=rounds))

    our_send = f"{SEND.format(mine.id)} hello"
    peer_send = f"{SEND.format(theirs.id)} {fleet} --text hello"
    compare("--version", "--version", "--version")
    compare("message send, to the Director", our_send, peer_send)
    compare("message poll", "message poll 1", f"message poll {fleet} --member-id 1")
    compare("message show", "message show 1", f"message show {fleet} --member-id 1 --message-id 1")
    compare(
        "message ack",
        lambda: f"message ack {newest(ours)}",
        lambda: f"message ack {fleet} --member-id 1 --message-id {newest(peer)}",
        before=(process(ours, our_send), process(peer, peer_send)),
    )
    compare("member list", "member list 1", f"member list {fleet}")
    compare("member show", f"member show {mine.id}", f"member show {fleet} --member-id {theirs.id}")
    compare("fleet list", "fleet list", "fleet list")
    compare("fleet show", "fleet show 1", f"fleet show {fleet}")

    def settle():
        """Let the last member's agent finish starting, on whichever side."""
        time.sleep(0.7)

    create = f"member create {fleet} --name bob --description worker"
    compare("member create", f"{create} go", f"{create} --text go", (settle, settle), rounds=7)
    compare(
        "member delete",
        lambda: f"member delete {newest_member(ours)}",
        lambda: f"member delete {fleet} --member-id {newest_member(peer)}",
        (settle, settle),
        rounds=7,
    )
