"""Trials: stretches of IMU samples with true positions, from CSV files and from recordings."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording, read_messages, read_samples, recorded_topics
from cellsense.drivers.samples import ImuSample
from cellsense.inference.cursor.files import MIN_TRACE_S, TRUTH_TOPIC, read_imu, read_positions
from cellsense.inference.cursor.inertia import is_oriented
from cellsense.inference.model import DataCredit
from cellsense.inference.tables import Table
from cellsense.training.cursor.tablet import aligned
from cellsense.training.cursor.world import Floats, Positions

STILL_MM = 0.45  # a little above the jitter of motion capture
STILL_BEFORE_S, STILL_AFTER_S = 0.25, 0.1

CREDITS = {
    r"\d\d_(un)?disturbed_": DataCredit(
        name="BROAD", source="Laidig, Caruso, Cereatti and Seel, Data 6(7):72, 2021", licence="CC BY 4.0"
    ),
    r"simulated_": DataCredit(
        name="simulated strokes", source="cellsense simulate cursor", licence="as CellSense", simulated=True
    ),
}


@dataclass(frozen=True, slots=True)
class Trial:
    name: str
    samples: list[ImuSample]
    times: Floats
    truth: Positions
    moving: NDArray[np.bool_] | None = None  # where the file itself tells motion from rest

    @property
    def credit(self) -> DataCredit:
        known = (credit for pattern, credit in CREDITS.items() if re.match(pattern, self.name))
        return next(known, DataCredit(name=self.name))

    def rows(self, seconds: float) -> int:
        return max(round(seconds * (len(self.times) - 1) / (self.times[-1] - self.times[0])), 1)

    def stillness(self) -> Floats:
        """1 where the true position has hardly spread for a while, 0 where it has, NaN where it is unseen."""
        padded = np.pad(self.truth, (self.rows(STILL_BEFORE_S), self.rows(STILL_AFTER_S)), mode="edge")
        windows = sliding_window_view(padded, len(padded) - len(self.truth) + 1)
        spread = np.maximum(np.ptp(windows.real, axis=1), np.ptp(windows.imag, axis=1))
        return np.where(np.isnan(spread), np.nan, spread < STILL_MM)


def read_trials(path: Path) -> list[Trial]:
    """One file or recording, or a folder of them."""
    if is_recording(path):
        return [_from_recording(path)]
    if not path.is_dir():
        return [_from_csv(path)]
    inside = [item for item in sorted(path.glob("[!.]*")) if item.suffix.lower() == ".csv" or is_recording(item)]
    if not inside:
        raise InputError(f"{path} holds no CSV files or recordings")
    return [trial for item in inside for trial in read_trials(item)]


def _from_csv(path: Path) -> Trial:
    table = Table.read(path)
    samples, truth = read_imu(table), read_positions(table, ("x_mm", "y_mm")) @ np.array([1, 1j])
    usable = np.flatnonzero([is_oriented(sample) for sample in samples])
    moving = table.counts(["moving"], 0, 1)[usable, 0] == 1 if table.has("moving") else None
    samples = [samples[row] for row in usable]
    times = np.array([sample.t_s for sample in samples])
    _require_length(path, times[np.isfinite(truth[usable])])
    return Trial(path.stem, samples, times, truth[usable], moving)


def _from_recording(path: Path) -> Trial:
    topics = [topic for topic in recorded_topics(path) if topic.endswith(TRUTH_TOPIC)]
    traces = [trace for topic in topics[:1] for _, trace in read_messages(path, topic)]
    if not traces:
        raise InputError(f"{path} has no true positions; record with the tablet on the cursor's page")
    seen_s, x_mm, y_mm = np.array(sorted(point for trace in traces for point in trace["points"])).T
    seen_s += min(trace["t_s"] - trace["sent_s"] for trace in traces)  # the quickest message ties the two clocks
    samples = [sample for sample in read_samples(path, ImuSample) if is_oriented(sample)]
    times = np.array([sample.t_s for sample in samples])
    _require_length(path, times[(times >= seen_s[0]) & (times <= seen_s[-1])])
    return Trial(path.stem, samples, times, aligned(str(path), samples, seen_s, x_mm + 1j * y_mm))


def _require_length(path: Path, seen_s: Floats) -> None:
    if len(seen_s) < 50 or np.ptp(seen_s) < MIN_TRACE_S:
        raise InputError(f"{path} has less than {MIN_TRACE_S:g} s of samples with true positions")
