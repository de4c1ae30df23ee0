"""EMG in CSV files: ours (`t_s`, `intent`) and ChatEMG's (`time_elapsed`, `gt`), raw or an envelope."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.builders import MAX_EMG_HZ, MIN_EMG_HZ, EmgRows
from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.features import EVERY_ROWS, Features, features_of
from cellsense.inference.emg.intents import USUAL_INTENTS, intent_name
from cellsense.inference.emg.signal import (
    COLUMNS,
    LEVELS,
    PROMPT_ROWS,
    RAW_RANGE,
    RAW_RATE_HZ,
    ROWS_PER_S,
    Rows,
    Values,
    condition,
)
from cellsense.inference.tables import Table

RAW_STEP_S, ROW_STEP_S, ENVELOPE_STEP_S = 0.005, 0.01, 0.02  # the last is the band's own envelope, as it arrives
ENVELOPE_RANGE = (0, 65535)
MYO_STEPS_S = RAW_STEP_S, ROW_STEP_S, ENVELOPE_STEP_S
STEP_TOLERANCE, RATE_TOLERANCE = 0.25, 0.05
MYO_SHARE = 0.9  # if this many values could be a Myo's, the others are mistakes and not another band's
BURST_SHARE = 0.2  # of the time, in which all rows arrive if they come in bursts
LONGEST_BURST_S = 1.5
REACTION_S, SLOW_REACTION_S = 0.5, 1.0
SAMPLES_AT_ONCE = 1000  # as lists they take several times the memory
GAP_S = 0.25  # after a longer silence, what came before says nothing of the hand


@dataclass(frozen=True, slots=True)
class Signal:
    times: Values
    counts: NDArray[Any]
    envelope: bool
    rate_hz: float | None = None  # of a band other than a Myo, whose `counts` may be any numbers

    @classmethod
    def raw(cls, counts: Rows) -> "Signal":
        """A Myo's counts, from time zero."""
        return cls(np.arange(len(counts), dtype=np.float64) / RAW_RATE_HZ, counts, envelope=False)

    def __getitem__(self, part: slice) -> "Signal":
        return Signal(self.times[part], self.counts[part], self.envelope, self.rate_hz)

    def samples(self) -> Iterator[EmgSample]:
        for start in range(0, len(self.times), SAMPLES_AT_ONCE):
            part = self[start : start + SAMPLES_AT_ONCE]
            for t_s, channels in zip(part.times.tolist(), part.counts.tolist(), strict=True):
                yield EmgSample(t_s, channels, self.envelope, self.rate_hz)

    def rows(self) -> Rows:
        return condition(self.counts, self.envelope)

    def features(self) -> Features:
        return features_of(self.counts, self.envelope)

    def row_count(self) -> int:
        return ceil(len(self.times) * (1 if self.envelope else ROWS_PER_S / (self.rate_hz or RAW_RATE_HZ)))


@dataclass(frozen=True, slots=True)
class Hold:
    """An unbroken stretch of one cued intent."""

    intent: str
    signal: Signal

    @property
    def holds_a_prompt(self) -> bool:
        return self.signal.row_count() >= PROMPT_ROWS

    def reaction_rows(self) -> int:
        """What is left out for the reaction to the cue: a fifth, as far as that leaves a prompt's worth."""
        rows = self.signal.row_count()
        reaction = np.clip(rows // 5, REACTION_S * ROWS_PER_S, SLOW_REACTION_S * ROWS_PER_S)
        return int(np.clip(rows - PROMPT_ROWS, 0, reaction))

    def steady_rows(self) -> Rows:
        return self.signal.rows()[self.reaction_rows() :]

    def steady_features(self) -> Features:
        return self.signal.features()[self.reaction_rows() // EVERY_ROWS :]


def read_signal(path: Path) -> Signal:
    return _signal(Table.read(path))


def read_holds(path: Path) -> list[Hold]:
    table = Table.read(path)
    return split_holds(_signal(table), _intents(table))


def read_prompt(path: Path) -> Rows:
    table = Table.read(path)
    rows = table.counts(COLUMNS, 0, LEVELS - 1)
    if len(rows) != PROMPT_ROWS:
        raise InputError(f"{path} has {len(rows)} rows; a prompt has {PROMPT_ROWS}")
    return rows


def split_holds(signal: Signal, intents: Sequence[str | None]) -> list[Hold]:
    """Cut wherever the cue changes or the signal breaks off. Stretches without a cue are left out."""
    cues = np.array(intents)
    cuts = np.flatnonzero((cues[1:] != cues[:-1]) | (np.diff(signal.times) > GAP_S)) + 1
    spans = pairwise([0, *cuts, len(cues)])
    return [Hold(intent, _on_the_grid(signal[start:end])) for start, end in spans if (intent := intents[start])]


def _on_the_grid(signal: Signal) -> Signal:
    """An envelope at 50 Hz, with each value held for two rows."""
    if not signal.envelope or np.ptp(signal.times) <= (len(signal.times) - 1) * (1 - STEP_TOLERANCE) * ENVELOPE_STEP_S:
        return signal
    times = signal.times[0] + np.arange(2 * len(signal.times)) * ROW_STEP_S
    return Signal(times, signal.counts.repeat(2, axis=0), envelope=True)


def _signal(table: Table) -> Signal:
    clock = "time_elapsed" if table.has("time_elapsed") and not table.has("t_s") else "t_s"
    columns = EmgRows.required(table.header)
    table.require(clock, *columns)
    times = table.times(clock)
    values = table.numbers(columns)
    signed = bool(values.min() < 0)  # only raw counts can be negative
    if len(times) == 1:
        return Signal(times, table.counts(COLUMNS, RAW_RANGE[0], ENVELOPE_RANGE[1]), envelope=not signed)
    times, steps_s = _timing(times)
    myo_steps_s = [known for step_s in steps_s for known in MYO_STEPS_S if abs(step_s / known - 1) < STEP_TOLERANCE]
    if myo_steps_s and len(columns) == len(COLUMNS) and not table.head.places[columns[0]].is_voltage:
        if myo_steps_s[0] != RAW_STEP_S and not (signed and RAW_STEP_S in myo_steps_s):
            return Signal(times, table.counts(COLUMNS, *ENVELOPE_RANGE), envelope=True)
        if np.mean(values == values.round().clip(*RAW_RANGE)) > MYO_SHARE:
            return Signal(times, table.counts(COLUMNS, *RAW_RANGE), envelope=False)
    rate_hz = 1 / steps_s[0]
    if not MIN_EMG_HZ * (1 - RATE_TOLERANCE) < rate_hz < MAX_EMG_HZ * (1 + RATE_TOLERANCE):
        expected = "expected 0.005 s to 0.0005 s, or 0.01 or 0.02 s for a Myo's envelope"
        raise InputError(f"{table.path}: its rows are {steps_s[0]:.3g} s apart; {expected}")
    return Signal(times, values, envelope=False, rate_hz=max(round(rate_hz), MIN_EMG_HZ))


def _timing(times: Values) -> tuple[Values, list[float]]:
    """The times, and two estimates of the step at which the band made the rows.

    The first holds when a logger stamps whole bursts of rows alike, and the second when many rows were lost.
    """
    steps = np.diff(times)
    gaps = steps > max(GAP_S, steps.min())
    if gaps.sum() > 1 and steps[~gaps].sum() < BURST_SHARE * steps.sum() and steps[gaps].max() < LONGEST_BURST_S:
        # Bursts with gaps between them would each be read as a new start, so their rows are spread out evenly.
        last_burst = np.flatnonzero(gaps)[-1] + 1
        even_s = (times[last_burst] - times[0]) / last_burst
        return times[0] + np.arange(len(times)) * even_s, [even_s]
    unbroken = np.cumsum([0, *steps[~gaps]])
    spans = [min(span, len(unbroken) - 1) for span in (max(len(unbroken) // 8, 2), 2)]
    return times, [max(float(np.median(unbroken[span:] - unbroken[:-span])) / span, 1e-9) for span in spans]


def _intents(table: Table) -> list[str | None]:
    if table.has("gt") and not table.has("intent"):
        return [USUAL_INTENTS[index] for index in table.counts(["gt"], 0, len(USUAL_INTENTS) - 1)[:, 0]]
    texts = table.texts("intent")
    names: dict[str, str | None] = {"": None}  # by their lower case: the first spelling counts
    for row, text in enumerate(texts):
        if text.lower() not in names:
            try:
                names[text.lower()] = intent_name(text)
            except InputError as error:
                raise table.error(row, str(error)) from None
    return [names[text.lower()] for text in texts]
