"""What cafleet needs from a terminal multiplexer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

from cafleet.screen import Screen
from cafleet.system.identity import Pane

# Below this size an agent's screen stops being usable, so new members go to another window.
MIN_WIDTH, MIN_HEIGHT = 60, 15

# For a running server that gives each pane an instance id, and has none itself.
UNNAMED_SERVER = "unnamed"

Key = Literal["Enter", "Escape", "C-c", "!"]


class Location(NamedTuple):
    """A pane, and where it is among its server's windows."""

    session: str
    window: str
    pane: Pane


class View(NamedTuple):
    """One pane at one instant."""

    location: Location
    screen: Screen
    foreground: str  # the name of the program that has the terminal
    tty: str | None
    dead: bool  # its process has ended and the pane was left open
    obstacle: str | None  # why input would not reach the program alone, such as copy mode


class Survey(NamedTuple):
    """What one look at a server found."""

    server: str | None  # None when no server runs on the socket
    views: dict[str, View]  # by pane id; a pane that does not exist has none

    def server_of(self, pane: Pane) -> str | None:
        """The instance that answers for a pane's id now."""
        if view := self.views.get(pane.id):
            return view.location.pane.server
        return pane.server if self.server == UNNAMED_SERVER else self.server


class Multiplexer(ABC):
    """One server of a terminal multiplexer. tests/contract/test_backends.py holds each to this."""

    name: ClassVar[str]
    presence_variable: ClassVar[str]
    pane_variables: ClassVar[tuple[str, ...]]  # which together name the caller's pane

    def __init__(self, socket: str) -> None:
        self.socket = socket

    @classmethod
    @abstractmethod
    def socket_from_environment(cls) -> str:
        """The socket of the server that the caller runs in."""

    @classmethod
    @abstractmethod
    def own_pane_id(cls) -> str:
        """The id of the pane that the caller runs in."""

    @abstractmethod
    async def look(self, pane_ids: Sequence[str], history: int = 0) -> Survey:
        """Read panes, in one call if possible, with so many rows of scrollback."""

    @abstractmethod
    async def open(self, near: Location, group: str, argv: Sequence[str]) -> Location:
        """A new pane for argv: beside `near` if there is room, else in a window of the group."""

    @abstractmethod
    async def open_apart(self, near: Location | None, title: str, argv: Sequence[str]) -> Location:
        """A window of its own for argv: in the session of `near`, or else in a new one."""

    @abstractmethod
    async def open_over(self, old: Location, argv: Sequence[str]) -> Location:
        """A new pane for argv in half of an old one, whose place it takes when that closes."""

    @abstractmethod
    async def launch(self, pane: Pane, argv: Sequence[str]) -> None:
        """Return once argv is the process of a pane that `open` made."""

    @abstractmethod
    async def paste(self, pane: Pane, text: str) -> None:
        """One bracketed paste."""

    @abstractmethod
    async def press(self, view: View, key: Key) -> bool:
        """Press a key, unless the pane can be seen to have changed since the view."""

    @abstractmethod
    async def announce(self, view: View, text: str) -> None:
        """Show a person a line of cafleet's own, and ring the bell of this pane."""

    @abstractmethod
    async def show(self, location: Location) -> None:
        """Bring a pane before the person at this terminal. From outside, that does not return."""

    @abstractmethod
    async def close(self, pane: Pane) -> None:
        """Close a pane. One that has already gone is no error."""

    @abstractmethod
    async def tidy(self, closed: Location) -> None:
        """Even out the panes that were beside one that was closed."""
