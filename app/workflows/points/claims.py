"""Which frame each labeller has open, so that two of them are offered different frames."""

import time
from collections.abc import Callable, Hashable

CLAIM_S = 600.0  # a browser that is closed says nothing, so its claim has to run out
MAX_CLAIMS = 100


class Claims:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._claims: dict[Hashable, tuple[int, float]] = {}  # the frame and the claim's end, oldest first

    def take(self, labeller: Hashable, frame: int) -> None:
        """Ends the labeller's claim on any other frame."""
        self._claims.pop(labeller, None)
        self._claims[labeller] = frame, self._clock() + CLAIM_S
        if len(self._claims) > MAX_CLAIMS:
            del self._claims[next(iter(self._claims))]

    def of_others(self, labeller: Hashable) -> set[int]:
        now_s = self._clock()
        return {frame for other, (frame, until_s) in self._claims.items() if other != labeller and now_s < until_s}
