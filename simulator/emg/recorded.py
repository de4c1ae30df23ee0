"""A wearer who is played from real recordings, and still follows the dashboard's cues."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path

from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.files import read_holds


class RecordedWearer:
    """Plays the files in turn. While `cue` names an intent, the present file's hold of that intent plays instead."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.cue: str | None = None
        self._paths = paths

    def samples(self) -> Iterator[EmgSample]:
        for path in cycle(self._paths):
            holds = read_holds(path)
            cued: dict[str, Iterator[EmgSample]] = {hold.intent: cycle(hold.signal.samples()) for hold in holds}
            for hold in holds:
                for sample in hold.signal.samples():
                    while self.cue in cued:
                        yield next(cued[self.cue])
                    yield sample
