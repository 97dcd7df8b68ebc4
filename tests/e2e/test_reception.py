"""`receive`, `history`, `whoami`, completion, and how `wait` and `listen` behave under strain."""

import json
import subprocess

from tests.support.world import until


def test_receive_prints_whole_bodies_in_order_and_acks_them(world):
    bodies = ["first " * 100, "second\nline"]
    for body in bodies:
        world.send(1, body)
    text = world.ok("message", "receive", 1)
    assert text.index(bodies[0]) < text.index(bodies[1])
    assert world.ok("message", "receive", 1) == "No messages found.\n"


def test_receive_waits_for_a_first_message(world):
    waiting = world.start("message", "receive", 1, "--timeout", 60, "--json")
    until(lambda: list(world.database.parent.glob("*.bells/inbox-1.*")))
    world.send(1, "late")
    assert [m["text"] for m in json.loads(waiting.communicate()[0])["messages"]] == ["late"]


def test_receive_acks_nothing_that_it_did_not_show(world):
    huge = "é" * 40_000 + "\n" * 4000 + "end"
    for body in (huge, "a" * 20_000, "b" * 20_000):
        world.send(1, body)
    batch = world.json("message", "receive", 1)
    assert ([m["message_id"] for m in batch["messages"]], batch["remaining"]) == ([2], 2)
    parts = range(1, batch["too_long"][0]["parts"] + 1)
    pieces = [world.json("message", "show", 1, "--part", n)["message"]["text"] for n in parts]
    assert "".join(pieces) == huge
    with open("/dev/null") as unwritable:
        assert world.start("message", "receive", 1, stdout=unwritable).wait() == 1
    assert world.inbox() == [huge, "b" * 20_000]


def test_history_pages_filters_and_searches(world, alice):
    texts = ["the Café opens", 'say "NEAR(x" OR *', "日本語の文章", "note to self"]
    for text in texts[:3]:
        world.send(alice, text)
    world.send(1, texts[3])
    world.send(world.found()["director"]["member_id"], "another fleet's café", sender=3)

    def history(*options):
        return [message["text"] for message in world.json("message", "history", 1, *options)]

    assert history() == history("--member-id", 1) == texts
    assert history("--member-id", alice.id) == texts[:3]
    assert history("--limit", 2, "--before", 4) == texts[1:3]
    for search, index in {"cafe OPEN": 0, '"NEAR(x': 1, "*": 1, "本語": 2}.items():
        assert history("--search", search) == [texts[index]]
    world.send(1, "the cafe closes")
    assert len(history("--search", "cafe")) == 2


def test_whoami_needs_no_ids(world, alice):
    world.send(1, "unread", sender=alice.id)
    me = world.json("whoami")
    assert (me["member_id"], me["unread"]) == (1, 1)
    assert [member["name"] for member in me["members"]] == ["Director", "alice"]
    sandboxed = alice.started()["env"] | {"TMUX": None}
    assert world.json("whoami", env=sandboxed)["member_id"] == alice.id
    world.kill_tmux()
    until(lambda: not world.processes("puppet.py"))
    world.start_tmux()
    assert "not the pane of any active member" in world.run("whoami").stderr


def test_wait_stands_in_for_a_dead_actor(world, alice):
    alice.behave(dialog="permission")
    world.send(alice, "held")
    assert world.json("message", "wait", 1, "--timeout", 1)["notification_errors"] == []
    alice.kill_actor()
    alice.behave()
    world.ok("message", "wait", 1, "--timeout", 1)
    assert alice.bodies() == ["held"]


def test_a_listener_whose_reader_stalls_fails_and_loses_nothing(world):
    world.send(1, "x" * 1_000_000)
    listener = world.start("message", "listen", 1, "--timeout", 2)
    assert listener.wait() == 1
    assert "listener output failed" in listener.stderr.read()
    assert len(world.inbox()) == 1


def test_bash_completes_verbs(world):
    script = """eval "$(cafleet completion bash)"; COMP_WORDS=(cafleet message rec) COMP_CWORD=2
        _cafleet_completion cafleet; echo "${COMPREPLY[@]}" """
    env = world.env | {"PATH": f"{world.command.parent}:{world.env['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == "receive\n"


def test_a_reply_needs_no_ids_and_acknowledges(world, alice):
    send = ("message", "send")
    assert world.ok(*send, "-q", "--from-member-id", 1, "--to-member-id", 2, "task") == "Sent 1.\n"
    assert world.run(*send, "--reply-to", 1, "--to-member-id", 1, "x").returncode == 2
    for number in (2, 3):
        assert world.ok(*send, "--reply-to", 1, "complete") == f"Sent {number}.\n"
    assert (world.inbox(alice.id), world.inbox()) == ([], ["complete"] * 2)
    assert world.json("message", "show", 2)["message"]["from_member_id"] == alice.id


def test_of_two_waiting_receives_only_one_prints_a_message(world):
    for _ in range(5):
        rivals = [world.start("message", "receive", 1, "--timeout", 60) for _ in range(2)]
        until(lambda: len(list(world.database.parent.glob("*.bells/inbox-1.*"))) == 2)
        world.send(1, "first")
        until(lambda: not world.inbox())
        world.send(1, "second")
        assert sorted(rival.communicate()[0].split()[-1] for rival in rivals) == ["first", "second"]
