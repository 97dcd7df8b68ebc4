"""A fleet's monitor member, and the slot of its one monitor loop."""

import os
from collections.abc import Callable
from typing import NamedTuple

from cafleet.errors import CafleetError
from cafleet.roles import Role
from cafleet.store import doorbell, members
from cafleet.store.connection import Database
from cafleet.store.records import Member
from cafleet.system.clock import age, now


class Runtime(NamedTuple):
    """The slot of a fleet's monitor loop."""

    pid: int | None = None
    started_at: str | None = None
    last_tick_at: str | None = None
    tick_seconds: int = 5
    last_wake_at: str | None = None
    wake_interval_seconds: int | None = None
    wake_requested_at: str | None = None

    def is_live(self, exists: Callable[[int], object]) -> bool:
        """Whether a loop holds it: its heartbeat is recent, and its process exists."""
        beating = self.last_tick_at and age(self.last_tick_at) <= max(3 * self.tick_seconds, 15)
        return bool(beating and self.pid and self.pid > 0 and exists(self.pid))

    def is_due(self) -> bool:
        """Whether the monitor member is to be woken now."""
        interval = self.wake_interval_seconds
        waited = age(self.last_wake_at or self.started_at or "")
        # A stamp from the future means that the clock was set back.
        return bool(self.wake_requested_at or (interval and not -1 < waited < interval))


def member(db: Database, fleet_id: int) -> Member | None:
    """A fleet's monitor member."""
    sql = "SELECT member_id FROM side_monitors WHERE fleet_id = ? AND active"
    return members.find_active(db, db.value(sql, fleet_id))


def check_room(db: Database, fleet_id: int, role: Role) -> None:
    """Fail unless the fleet can take a new member of this role."""
    monitor = member(db, fleet_id)
    if monitor and role is Role.MONITOR:
        raise CafleetError(
            f"fleet {fleet_id} already has an active monitor member (member {monitor.member_id})"
        )
    required = "SELECT 1 FROM side_monitors WHERE fleet_id = ? AND founding"
    if not monitor and role is Role.MEMBER and db.value(required, fleet_id):
        raise CafleetError(
            f"fleet {fleet_id} has no active monitor member; spawn one with --role monitor first"
        )


def appoint(db: Database, fleet_id: int, member_id: int, *, built_in: bool, required: bool) -> None:
    """Make a member the monitor. A fleet that requires one takes no member without."""
    # Another tool may have deregistered the last one.
    db.run(
        """UPDATE side_monitors AS w SET active = 0 WHERE fleet_id = ?
           AND (SELECT status FROM members WHERE member_id = w.member_id) != 'active'""",
        fleet_id,
    )
    row = member_id, fleet_id, built_in, required
    db.run("INSERT INTO side_monitors VALUES (?, ?, 1, ?, ?)", *row)


def runtime(db: Database, fleet_id: int) -> Runtime | None:
    """A fleet's slot, if a loop has ever run."""
    sql = f"SELECT {', '.join(Runtime._fields)} FROM side_monitor_runtime WHERE fleet_id = ?"
    rows = db.run(sql, fleet_id)
    return Runtime._make(rows[0]) if rows else None


def _update(db: Database, fleet_id: int, owned: bool, **fields: object) -> bool:
    """Whether there was a row to change; if `owned`, only one that this process holds."""
    changes = ", ".join(f"{name} = ?" for name in fields)
    sql = f"UPDATE side_monitor_runtime SET {changes} WHERE fleet_id = ? AND (NOT ? OR pid = ?)"
    with db.transaction():
        return bool(db.run(f"{sql} RETURNING 1", *fields.values(), fleet_id, owned, os.getpid()))


def _ensure_row(db: Database, fleet_id: int) -> None:
    db.run("INSERT OR IGNORE INTO side_monitor_runtime (fleet_id) VALUES (?)", fleet_id)


def claim(
    db: Database, fleet_id: int, tick: int, interval: int, exists: Callable[[int], object]
) -> None:
    """Take the slot for this process, unless a live loop has it."""
    with db.transaction():
        if (held := runtime(db, fleet_id)) and held.is_live(exists):
            raise CafleetError(f"monitor already running for fleet {fleet_id}")
        _ensure_row(db, fleet_id)
        fresh = Runtime(
            pid=os.getpid(),
            started_at=now(),
            last_tick_at=now(),
            tick_seconds=tick,
            last_wake_at=held.last_wake_at if held else None,
            wake_interval_seconds=interval,
        )
        _update(db, fleet_id, False, **fresh._asdict(), death_reported=False)


def beat(db: Database, fleet_id: int) -> Runtime | None:
    """Write the heartbeat, and return the slot. None when it is no longer this process's."""
    return runtime(db, fleet_id) if _update(db, fleet_id, True, last_tick_at=now()) else None


def stamp_wake(db: Database, fleet_id: int) -> str:
    """Record a wake, and return its time."""
    _update(db, fleet_id, True, last_wake_at=(at := now()), wake_requested_at=None)
    return at


def clear(db: Database, fleet_id: int) -> None:
    """Give the slot back, if it is this process's."""
    _update(db, fleet_id, True, pid=None, started_at=None, last_tick_at=None)


def steer(db: Database, fleet_id: int, **fields: object) -> bool:
    """Change the interval or request a wake, and have the loop take notice at once."""
    with db.transaction():
        db.ring(doorbell.monitor(fleet_id))
        return _update(db, fleet_id, False, **fields)


def is_listening(db: Database, fleet_id: int) -> bool:
    """Whether a loop of this fleet is running."""
    return bool(doorbell.with_listeners(db.real_path, {doorbell.monitor(fleet_id)}))


def displace(db: Database, fleet_id: int) -> None:
    """Take the slot from its loop, which then stops by itself. That is no death to report."""
    steer(db, fleet_id, pid=None, started_at=None, last_tick_at=None, death_reported=True)


def died(db: Database, fleet_id: int) -> int | None:
    """The pid of a loop that ended without clearing its slot. Its bell tells, in a sandbox too."""
    pid = (runtime(db, fleet_id) or Runtime()).pid
    if not pid or is_listening(db, fleet_id):
        return None
    # One that stopped in good order cleared the slot before it closed its bell.
    return pid if pid == (runtime(db, fleet_id) or Runtime()).pid else None


def is_death_news(db: Database, fleet_id: int) -> bool:
    """Whether nobody has reported the end of the latest loop."""
    sql = "SELECT death_reported FROM side_monitor_runtime WHERE fleet_id = ?"
    return not db.value(sql, fleet_id)


def note_death(db: Database, fleet_id: int) -> None:
    """Record that the end of the latest loop needs no more reports."""
    _ensure_row(db, fleet_id)
    _update(db, fleet_id, False, death_reported=True)
