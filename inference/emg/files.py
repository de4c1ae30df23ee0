"""EMG in CSV files: ours (`t_s`, `intent`) and ChatEMG's (`time_elapsed`, `gt`), raw or an envelope."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.signal import COLUMNS, INTENTS, LEVELS, PROMPT_ROWS, ROWS_PER_S, Intent, Rows, condition
from cellsense.inference.tables import Table

RAW_STEP_S, ENVELOPE_STEP_S = 0.005, 0.01
RAW_RANGE, ENVELOPE_RANGE = (-128, 127), (0, 65535)
STEP_TOLERANCE = 0.25
REACTION_S = 0.5
GAP_S = 0.25  # after a longer silence, what came before says nothing of the hand


@dataclass(frozen=True, slots=True)
class Signal:
    times: NDArray[np.float64]
    counts: Rows
    envelope: bool

    def __getitem__(self, part: slice) -> "Signal":
        return Signal(self.times[part], self.counts[part], self.envelope)

    def samples(self) -> Iterator[EmgSample]:
        for t_s, channels in zip(self.times.tolist(), self.counts.tolist(), strict=True):
            yield EmgSample(t_s, channels, self.envelope)

    def rows(self) -> Rows:
        return condition(self.counts, self.envelope)


@dataclass(frozen=True, slots=True)
class Hold:
    """An unbroken stretch of one cued intent."""

    intent: Intent
    signal: Signal

    def steady_rows(self) -> Rows:
        """Without the wearer's reaction to the cue, as far as that leaves a prompt's worth."""
        rows = self.signal.rows()
        return rows[np.clip(len(rows) - PROMPT_ROWS, 0, int(REACTION_S * ROWS_PER_S)) :]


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


def split_holds(signal: Signal, intents: list[Intent | None]) -> list[Hold]:
    """Cut wherever the cue changes or the signal breaks off. Stretches without a cue are left out."""
    cues = np.array(intents)
    cuts = np.flatnonzero((cues[1:] != cues[:-1]) | (np.diff(signal.times) > GAP_S)) + 1
    spans = pairwise([0, *cuts, len(cues)])
    return [Hold(intent, signal[start:end]) for start, end in spans if (intent := intents[start])]


def _signal(table: Table) -> Signal:
    times = table.times("time_elapsed" if table.has("time_elapsed") and not table.has("t_s") else "t_s")
    if len(times) == 1:  # no step tells the kind, and only raw counts can be negative
        counts = table.counts(COLUMNS, RAW_RANGE[0], ENVELOPE_RANGE[1])
        return Signal(times, counts, envelope=bool(counts.min() >= 0))
    apart = 2 if len(times) > 2 else 1  # a logger may stamp the two samples of one notification alike
    step_s = np.median(times[apart:] - times[:-apart]) / apart
    envelope = bool(abs(step_s / ENVELOPE_STEP_S - 1) < STEP_TOLERANCE)
    if not envelope and abs(step_s / RAW_STEP_S - 1) >= STEP_TOLERANCE:
        expected = "expected 0.005 s (raw counts) or 0.01 s (an envelope)"
        raise InputError(f"{table.path}: its rows are {step_s:.3g} s apart; {expected}")
    return Signal(times, table.counts(COLUMNS, *(ENVELOPE_RANGE if envelope else RAW_RANGE)), envelope)


def _intents(table: Table) -> list[Intent | None]:
    if table.has("gt") and not table.has("intent"):
        return [INTENTS[index] for index in table.counts(["gt"], 0, len(INTENTS) - 1)[:, 0]]
    known: dict[str, Intent | None] = {"": None, **{intent: intent for intent in INTENTS}}
    names = [name.lower() for name in table.texts("intent")]
    for row, name in enumerate(names):
        if name not in known:
            raise table.error(row, f"intent is {name[:40]!r}; expected {', '.join(INTENTS)} or nothing")
    return [known[name] for name in names]
