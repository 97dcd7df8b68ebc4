"""The locks that lie beside the database, where a sandboxed member can take them too."""

from cafleet.store.records import Placement
from cafleet.system.locks import Lock


def pane_lock(database: str, placement: Placement) -> Lock:
    """The right to type into a pane or close it. Every tool of this format locks the same file."""
    import hashlib  # 3 ms that store-only verbs need not pay

    key = f"{placement.backend}\0{placement.mux_session}\0{placement.mux_pane_id}"
    name = hashlib.sha256(key.encode()).hexdigest()
    return Lock(f"{database}.pane-locks/{name}.lock", "pane input")


def inbox_lock(database: str, member_id: int) -> Lock:
    """The right to print a member's unread mail and acknowledge it."""
    return Lock(f"{database}.inbox-locks/{member_id}.lock", "inbox")
