"""WebSocket masking in C. wsproto's own, in Python, takes half the time of a large transfer."""

from websockets.frames import apply_mask  # type: ignore[attr-defined]
from wsproto import frame_protocol


class Masker:
    """Masks one frame, in as many pieces as it arrives in."""

    def __init__(self, key: bytes) -> None:
        self.key = bytes(key)

    def process(self, data: bytearray) -> bytearray:
        masked, turn = apply_mask(data, self.key), len(data) % 4
        self.key = self.key[turn:] + self.key[:turn]  # a frame can arrive in pieces
        return bytearray(masked)


def install() -> None:
    """Have wsproto use it."""
    frame_protocol.XorMaskerSimple = Masker  # type: ignore[misc, assignment]
