"""Waiting ever longer between tries."""


class Backoff:
    """Pauses that start at `first` seconds and grow by `factor` up to `longest`."""

    def __init__(self, first: float, longest: float, factor: float = 2) -> None:
        self._first, self._longest, self._factor = first, longest, factor
        self._next = first

    def next(self) -> float:
        """How long to pause now."""
        pause, self._next = self._next, min(self._next * self._factor, self._longest)
        return pause

    def reset(self) -> None:
        """Start again from the shortest pause."""
        self._next = self._first
