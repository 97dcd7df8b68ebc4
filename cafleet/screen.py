"""What a terminal shows at one instant. Panes produce it and the agents' rules read it."""

import re
import unicodedata
from functools import cached_property

CSI = r"\x1b\[[0-?]*[ -/]*[@-~]"
OSC = r"\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)"


class Screen:
    """A pane's rows with their styles, its size, its title and its cursor."""

    def __init__(
        self,
        ansi: str,
        width: int,
        height: int,
        title: str = "",
        cursor: tuple[int, int] | None = None,
        cursor_shown: bool | None = None,
    ) -> None:
        self.ansi = ansi
        self.width = width
        self.height = height
        self.title = title
        # Column and row. None for both where the multiplexer does not tell.
        self.cursor = cursor
        self.cursor_shown = cursor_shown

    @cached_property
    def rows(self) -> list[str]:
        """The rows as plain text."""
        return [row.rstrip() for row in re.sub(f"{CSI}|{OSC}", "", self.ansi).split("\n")]

    @cached_property
    def solid_rows(self) -> list[str]:
        """The rows with dim text blanked: agents draw suggestions dim, and drafts normally."""
        pieces: list[str] = []
        dim = reverse = drawn_cursor = False
        for index, part in enumerate(re.split(f"({CSI}|{OSC})", self.ansi)):
            if index % 2:
                for code in _attributes(part):
                    dim = code == "2" or (dim and code not in ("", "0", "22"))
                    reverse = code == "7" or (reverse and code not in ("", "0", "27"))
            elif part:
                # A cursor drawn on a suggestion's first letter makes that letter look solid.
                if dim and drawn_cursor:
                    pieces[-1] = " "
                pieces.append(re.sub("[^\n]", " ", part) if dim else part)
                drawn_cursor = reverse and len(part) == 1 and part != "\n"
        return [row.rstrip() for row in "".join(pieces).split("\n")]


def _attributes(sequence: str) -> list[str]:
    """An SGR sequence's codes without its colours, whose numbers can look like codes."""
    if not sequence.endswith("m"):
        return []
    return re.sub(r"\b[345]8;(5;\d+|2;\d+;\d+;\d+)", "39", sequence[2:-1]).split(";")


def columns(text: str) -> int:
    """How many cells of a terminal a text takes."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )


def crop(row: str, width: int) -> str:
    """The part of a row that lies left of a column."""
    row = row[:width]
    while columns(row) > width:
        row = row[:-1]
    return row
