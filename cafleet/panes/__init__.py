"""Terminal multiplexers. A new multiplexer is one module and a line in BACKENDS."""

import os
from typing import NamedTuple

from cafleet.errors import MultiplexerError
from cafleet.panes.base import Location, Multiplexer
from cafleet.panes.herdr import Herdr
from cafleet.panes.tmux import Tmux
from cafleet.system.identity import Pane

BACKENDS: dict[str, type[Multiplexer]] = {backend.name: backend for backend in (Herdr, Tmux)}


def named(backend: str) -> type[Multiplexer]:
    """The multiplexer that a stored placement names."""
    if backend not in BACKENDS:
        raise MultiplexerError(f"invalid stored value for member_placements.backend: {backend}")
    return BACKENDS[backend]


def owner(pane: Pane) -> Multiplexer:
    """The server that a pane belongs to."""
    return named(pane.backend)(pane.socket)


def from_environment() -> Multiplexer:
    """The multiplexer that the caller runs in."""
    present = [name for name, kind in BACKENDS.items() if os.environ.get(kind.presence_variable)]
    if name := os.environ.get("CAFLEET_MULTIPLEXER"):
        if name not in BACKENDS:
            raise MultiplexerError(
                f"CAFLEET_MULTIPLEXER='{name}' is not a supported multiplexer"
                f" (expected one of: {', '.join(sorted(BACKENDS))})"
            )
        if name not in present:
            raise MultiplexerError(f"cafleet member commands must be run inside a {name} session")
    elif len(present) > 1:
        raise MultiplexerError(
            "ambiguous multiplexer environment: both HERDR_ENV and TMUX are set;"
            " set CAFLEET_MULTIPLEXER to 'tmux' or 'herdr' to disambiguate"
        )
    elif not present:
        raise MultiplexerError(
            "no supported multiplexer detected: neither HERDR_ENV nor TMUX is set;"
            " run cafleet inside a tmux or herdr session, or set CAFLEET_MULTIPLEXER"
        )
    backend = BACKENDS[name or present[0]]
    return backend(backend.socket_from_environment())


async def own_location() -> Location:
    """The pane that the caller runs in."""
    multiplexer = from_environment()
    pane_id = multiplexer.own_pane_id()
    if not (view := (await multiplexer.look([pane_id])).views.get(pane_id)):
        raise MultiplexerError(f"{multiplexer.name} has no pane {pane_id} at {multiplexer.socket}")
    return view.location


class Site(NamedTuple):
    """Where a new pane goes."""

    multiplexer: Multiplexer
    near: Location | None = None

    @classmethod
    def beside(cls, location: Location) -> "Site":
        """The site next to a pane."""
        return cls(owner(location.pane), location)


async def own_site() -> Site:
    """Beside the caller; from outside any multiplexer, the user's default tmux server."""
    if any(os.environ.get(backend.presence_variable) for backend in BACKENDS.values()):
        return Site.beside(await own_location())
    return Site(named(Tmux.name)(""))
