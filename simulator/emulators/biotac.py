"""A BioTac behind the serial bridge."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from cellsense.drivers.biotac.protocol import encode_word, pack_frame, sweep_of
from cellsense.drivers.samples import TactileFrame
from cellsense.simulator.emulators.line import SerialEmulator, ticks

WORDS_PER_S = 4400
WORDS = [encode_word(value) for value in range(4096)]


class BioTacEmulator(SerialEmulator):
    """100 frames a second, or 81.5 with the SP's 24 electrodes. `saturated` applies to the pressure."""

    driver = "biotac"

    def __init__(self, path: Path, frames: Iterator[TactileFrame], seed: int = 0) -> None:
        super().__init__(path, seed)
        self.error_word: bytes | None = None
        """What the sensor answers instead of every sample."""
        self._frames = self._with_faults(frames, self._distort)
        self._seq = 0

    async def play(self) -> None:
        first = next(self._frames)
        frames = chain([first], self._frames)
        async for _ in ticks(len(sweep_of(first)) / WORDS_PER_S):
            frame = next(frames)
            words = b"".join([self.error_word or WORDS[value] for value in sweep_of(frame)])
            self.send(pack_frame(self._seq, words), frame)
            self._seq += 1

    def receive(self, data: bytes) -> None:
        """The bridge does not listen."""

    def reset(self) -> None:
        self._seq = 0

    def _distort(self, frame: TactileFrame) -> TactileFrame:
        return replace(frame, pdc=len(WORDS) - 1) if self.saturated else frame
