"""Random sequences of real commands, against a model that is a dict of lists."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.world import until

PICK = st.integers(0, 50)
TEXT = st.text(st.characters(codec="utf-8"), min_size=1, max_size=20).filter(str.strip)


def test_a_fleet_follows_the_model(world):
    class Fleet(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            made = world.found()
            self.id, self.director = made["fleet_id"], made["director"]["member_id"]
            self.unread, self.running = {self.director: []}, set()

        def any(self, pick, members=None):
            members = sorted(members or self.unread)
            return members[pick % len(members)]

        def others(self):
            return set(self.unread) - {self.director}

        @initialize()
        def first(self):
            self.create()

        @precondition(lambda self: len(self.unread) < 4)
        @rule()
        def create(self):
            member = world.create(fleet=self.id)
            self.unread[member.id] = []
            self.running.add(member.id)

        @rule(sender=PICK, recipient=PICK, text=TEXT)
        def send(self, sender, recipient, text):
            world.send(self.any(recipient), f".{text}", self.any(sender))
            self.unread[self.any(recipient)].append(f".{text}")

        @rule(sender=PICK)
        def broadcast(self, sender):
            world.ok("message", "broadcast", "--from-member-id", self.any(sender), "to all")
            for member in set(self.unread) - {self.any(sender)}:
                self.unread[member].append("to all")

        @precondition(lambda self: any(self.unread.values()))
        @rule(pick=PICK)
        def ack(self, pick):
            member = self.any(pick, [member for member, mail in self.unread.items() if mail])
            oldest = world.json("message", "poll", member)[-1]["message_id"]
            assert world.json("message", "ack", oldest)["message"]["text"] == self.unread[
                member
            ].pop(0)

        @precondition(lambda self: self.running)
        @rule(pick=PICK)
        def exit(self, pick):
            member = world.member(self.any(pick, self.running), self.id)
            member.reaches("idle")
            member.behave(exit=True)
            member.reaches("exited")
            self.running.remove(member.id)

        @precondition(others)
        @rule(pick=PICK)
        def restart(self, pick):
            world.ok("member", "restart", member := self.any(pick, self.others()))
            self.running.add(member)

        @precondition(others)
        @rule(pick=PICK)
        def delete(self, pick):
            world.ok("member", "delete", member := self.any(pick, self.others()))
            del self.unread[member]
            self.running.discard(member)

        @invariant()
        def agrees(self):
            active = "SELECT member_id FROM members WHERE fleet_id = ? AND status = 'active'"
            assert {member for (member,) in world.sql(active, self.id)} == set(self.unread)
            unread = "FROM messages WHERE status_state != 'completed' AND to_member_id = ?"
            for member, mail in self.unread.items():
                assert [
                    text
                    for (text,) in world.sql(f"SELECT text {unread} ORDER BY message_id", member)
                ] == mail
            untold = f"SELECT 1 {unread} AND notified_at IS NULL"
            until(lambda: not any(world.sql(untold, member) for member in self.running))
            until(lambda: len(world.panes()) == 1 + len(self.running))

        def teardown(self):
            world.ok("down", self.id)

    brief = settings(
        max_examples=6, stateful_step_count=15, suppress_health_check=list(HealthCheck)
    )
    run_state_machine_as_test(Fleet, settings=brief)
