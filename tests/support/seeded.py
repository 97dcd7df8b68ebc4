"""A registry with one row in each state that the command line has something to say about."""

from contextlib import contextmanager

from tests.support.world import World

EARLY, LATE = "2020-01-01T00:00:00.000000+00:00", "2020-01-02T00:00:00.000000+00:00"
LONG = "é" * 201

# Fleet 1 is live. Its Director and Alice have panes; the rest exists only in the database.
DIRECTOR, ALICE, PENDING, UNPLACED, RETIRED = 1, 2, 3, 4, 5
DELETED_FLEET, HEADLESS_FLEET, ORPHANED_FLEET, UNPLACED_FLEET, BORROWING_FLEET = 2, 3, 4, 5, 6
RETIRED_DIRECTOR, UNPLACED_DIRECTOR = 7, 8
UNREAD, UNREAD_LONG, READ = 1, 2, 3

FLEETS = [
    (DELETED_FLEET, "deleted", LATE, 6),
    (HEADLESS_FLEET, None, None, None),
    (ORPHANED_FLEET, "orphaned", None, RETIRED_DIRECTOR),
    (UNPLACED_FLEET, "unplaced", None, UNPLACED_DIRECTOR),
    (BORROWING_FLEET, "borrowing", None, DIRECTOR),
]
MEMBERS = [
    (PENDING, 1, "pending", "active", None),
    (UNPLACED, 1, "longer-than-its-column", "active", None),
    (RETIRED, 1, "retired", "deregistered", LATE),
    (6, DELETED_FLEET, "Director", "deregistered", LATE),
    (RETIRED_DIRECTOR, ORPHANED_FLEET, "Director", "deregistered", LATE),
    (UNPLACED_DIRECTOR, UNPLACED_FLEET, "Director", "active", None),
]
MESSAGES = [
    (UNREAD, EARLY, "input_required", EARLY, "first\nsecond"),
    (UNREAD_LONG, LATE, "input_required", LATE, LONG),
    (READ, EARLY, "completed", LATE, "done"),
]


@contextmanager
def seeded():
    world = World()
    try:
        world.install_puppets()
        world.ok("setup")
        world.start_tmux("claude", "")
        world.found()
        # Uses up %1, so that Alice's pane is the one in the lock's published test vector.
        world.tmux("new-window", "-d", "sleep", "3600")
        world.alice = world.spawn()
        assert (world.alice.id, world.alice.pane) == (ALICE, "%2")
        for row in FLEETS:
            world.sql(f"INSERT INTO fleets VALUES (?, ?, '{EARLY}', ?, ?)", *row)
        for row in MEMBERS:
            world.sql(f"INSERT INTO members VALUES (?, ?, ?, 'Seeded', ?, '{EARLY}', ?)", *row)
        world.sql(
            "INSERT INTO member_placements VALUES (?, 'main', '@0', NULL, 'tmux', 'codex', ?)",
            *(PENDING, EARLY),
        )
        for row in MESSAGES:
            world.sql(
                f"INSERT INTO messages VALUES (?, {UNPLACED}, {DIRECTOR}, ?, ?, ?, ?, NULL)", *row
            )
        yield world
    finally:
        world.close()
