"""Members whose creation is under way, and clearing up after a creator that was killed.

The creator locks a marker inside the transaction that registers the member, and removes it when
the member is whole. A marker that nobody holds is therefore a member that never will be.
"""

import os
from contextlib import suppress

from cafleet.errors import CafleetError
from cafleet.store import fleets, members, private
from cafleet.store.connection import Database
from cafleet.store.locks import Lock


def _folder(db: Database) -> private.Folder:
    return private.of_database(db.real_path) / "unfinished"


def marker(db: Database, member_id: int) -> Lock:
    return _folder(db).lock(str(member_id))


def finish(lock: Lock) -> None:
    os.unlink(lock.path)
    lock.release()


def sweep(db: Database) -> None:
    for member_id in map(int, _folder(db).names()):
        lock = marker(db, member_id)
        # A sandboxed caller cannot write the private folder, and leaves this to the next one.
        with suppress(CafleetError, OSError):
            if not lock.is_abandoned():
                continue
            # Under the write lock no creator is between making its marker and locking it.
            with db.transaction():
                if not lock.is_abandoned():
                    continue
                members.deregister(db, member_id)
                folder = private.of_member(db.real_path, member_id)
                if fleet_id := folder.read("founding"):
                    fleets.delete(db, fleet_id)
            folder.remove()
            os.unlink(lock.path)
