"""What has been collected so far."""

import math
from collections.abc import Sequence

from pydantic import Field

from cellsense.core.commands import Message

RINGS, RING_DEG, SECTORS = 5, 15, 8


class Tally(Message):
    frames: int = 0
    paired: int = 0
    presses: int = 0
    coverage: list[list[int]] = Field(default_factory=lambda: [[0] * SECTORS for _ in range(RINGS)])
    """Touched, paired frames in rings of 15° of tilt, the last open-ended, and sectors of 45° from +x toward +y."""

    def add(self, direction: Sequence[float] | None, touched: bool, new_press: bool) -> None:
        self.frames += 1
        self.presses += new_press
        if direction is None:
            return
        self.paired += 1
        if touched:
            x, y, z = direction
            ring = min(int(math.degrees(math.atan2(math.hypot(x, y), z)) / RING_DEG), RINGS - 1)
            self.coverage[ring][round(math.atan2(y, x) / math.tau * SECTORS) % SECTORS] += 1
