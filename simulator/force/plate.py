"""The simulated plate holds still where a mount check asks for it, as an operator would hold it."""

from collections.abc import Iterable, Iterator

from cellsense.drivers.samples import TactileFrame
from cellsense.simulator.cues import watch_cues
from cellsense.simulator.force.signal import held_press

DIRECTIONS = {"pad": (0.0, 0.0, 1.0), "tip": (-0.6, 0.0, 0.8)}


class Plate:
    def __init__(self, presses: Iterable[TactileFrame]) -> None:
        self._presses = presses
        self._cue: str | None = None

    def frames(self) -> Iterator[TactileFrame]:
        held = {press: held_press(direction) for press, direction in DIRECTIONS.items()}
        for frame in self._presses:
            while self._cue:
                yield next(held[self._cue])
            yield frame

    async def follow_cues(self, url: str, token: str | None) -> None:
        async for cue in watch_cues("force.cues", url, token):
            self._cue = cue.get("press")
