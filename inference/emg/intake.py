"""The pipeline's first half: from an unbroken stream of a band's samples to rows, their texture and their faults."""

from collections import deque
from typing import Any

from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.bands import Band, Converter, as_counts
from cellsense.inference.emg.contact import Contact
from cellsense.inference.emg.features import TEXTURE_SAMPLES, Features, texture_of
from cellsense.inference.emg.files import GAP_S
from cellsense.inference.emg.signal import CHANNELS, ROWS_PER_S, Conditioner, Row

FIRST_CHECKED_ROW = 40  # enough to tell whether the band is on an arm
CHECK_EVERY_ROWS = 5
RECENT_S = 0.9  # an answer may trail the hand by no more than this

Arrival = tuple[Row, int]  # a row, and how many have come within RECENT_S of it: fewer than usual if samples are lost


class Intake:
    """Rows are numbered from 1. They wait until they are asked for, so that several can be looked at together."""

    def __init__(self, first: EmgSample, band: Band | None) -> None:
        self.last_s: float | None = None  # None before the first sample, and once the stream has broken off
        self._band = band
        self._converter = Converter(first.channels, first.rate_hz) if first.rate_hz else None
        self._conditioner = Conditioner([0] * CHANNELS if first.rate_hz else first.channels, first.envelope)
        self._contact = Contact()
        self._rows: list[Arrival] = []
        self._recent_s: deque[float] = deque(maxlen=ROWS_PER_S)
        self._rows_behind = 0.0

    @property
    def envelope(self) -> bool:
        return self._conditioner.envelope

    def follows(self, sample: EmgSample) -> bool:
        """Whether the sample carries on this stream."""
        rate_hz = self._converter.rate_hz if self._converter else None
        same_signal = sample.envelope == self._conditioner.envelope and sample.rate_hz == rate_hz
        return same_signal and self.last_s is not None and abs(sample.t_s - self.last_s) <= GAP_S

    def take(self, sample: EmgSample) -> int:
        """Gives how many rows are waiting now."""
        for counts in self._as_a_myo(sample):
            self._contact.push(counts)
            if row := self._conditioner.push(counts):
                self._rows.append((row, self._count_recent(sample.t_s)))
        self.last_s = sample.t_s
        return len(self._rows)

    def _count_recent(self, t_s: float) -> int:
        self._recent_s.append(t_s)
        while self._recent_s[0] < t_s - RECENT_S:
            self._recent_s.popleft()
        return len(self._recent_s)

    def _as_a_myo(self, sample: EmgSample) -> list[list[int]]:
        """The counts at 200 Hz, or the envelope at 100 Hz, that this sample stands for."""
        if self._converter and self._band:
            values = self._converter.push(sample.channels)
            return [] if values is None else [as_counts(values, self._band.counts_per_unit).tolist()]
        counts = list(map(int, sample.channels))
        if sample.envelope and self.last_s is not None:
            self._rows_behind += (sample.t_s - self.last_s) * ROWS_PER_S - 1
            if self._rows_behind > 1.5:  # the band sends its own envelope 50 times a second
                self._rows_behind -= 1
                return [counts, counts]
        return [counts]

    def rows(self) -> list[Arrival]:
        """The rows that were waiting. `problems` and `textures` can then be asked about these."""
        rows, self._rows = self._rows, []
        return rows

    def problems(self, first: int, last: int) -> dict[int, str | None]:
        """What is wrong with the band's contact, if anything, at those rows of a span at which it is checked."""
        if self._converter:  # the limits of good contact are known only for a Myo
            self._contact.catch_up()
            return {}
        checked = range(max(first + -first % CHECK_EVERY_ROWS, FIRST_CHECKED_ROW), last + 1, CHECK_EVERY_ROWS)
        if not checked:
            return {}
        return dict(zip(checked, self._contact.problems(self._ends(checked), self.envelope), strict=True))

    def textures(self, numbers: range) -> Features:
        return texture_of(self._contact.windows(self._ends(numbers), TEXTURE_SAMPLES))

    def _ends(self, numbers: range) -> list[int]:
        """After how many samples these rows were complete."""
        return [number if self.envelope else 2 * number - 1 for number in numbers]

    def snapshot(self) -> dict[str, Any]:
        return {
            "last_s": self.last_s,
            "rows_behind": self._rows_behind,
            "recent_s": list(self._recent_s),
            "converter": self._converter and self._converter.snapshot(),
            "conditioner": self._conditioner.snapshot(),
            "contact": self._contact.snapshot(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.last_s, self._rows_behind = snapshot["last_s"], snapshot["rows_behind"]
        # The first recordings hold no such times, and their band is taken to have kept up.
        self._recent_s = deque(snapshot["recent_s"] or [self.last_s or 0.0] * ROWS_PER_S, ROWS_PER_S)
        self._converter = snapshot["converter"] and Converter.restored(snapshot["converter"])
        self._conditioner = Conditioner.restored(snapshot["conditioner"])
        self._contact.restore(snapshot["contact"])
