"""Cued holds, from CSV files or from recordings of a cell, and back to CSV."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording, read_messages, read_samples, recorded_pipelines
from cellsense.drivers.samples import EmgSample
from cellsense.inference.emg.files import Hold, Signal, read_holds, split_holds
from cellsense.inference.emg.signal import CHANNELS, ROWS_PER_S, WINDOW_ROWS, Rows

BETWEEN_HOLDS_S = 1.0  # in a written file, so that holds are read apart again


def load_holds(path: Path) -> list[Hold]:
    if not is_recording(path):
        return read_holds(path)
    holds = []
    for name, pipeline in recorded_pipelines(path).items():
        if pipeline["kind"] == "emg" and not pipeline["companion"]:
            cues = [message for _, message in read_messages(path, f"{name}.cues")]
            holds += cued_holds(list(read_samples(path, EmgSample, pipeline["device"])), cues)
    if not holds:
        raise InputError(f"{path} holds no cues; record while the dashboard cues a wearer")
    return holds


def cued_holds(samples: Sequence[EmgSample], cues: Sequence[dict[str, Any]]) -> list[Hold]:
    """`cues` are the messages of a NAME.cues topic: each stands until the next."""
    if not samples:
        return []
    times = np.array([sample.t_s for sample in samples])
    held = [None, *(cue["intent"] if cue["phase"] == "hold" else None for cue in cues)]
    intents = [held[index] for index in np.searchsorted([cue["t_s"] for cue in cues], times)]
    counts = np.array([sample.channels for sample in samples])
    return split_holds(Signal(times, counts, samples[0].envelope, samples[0].rate_hz), intents)


def csv_header(channels: int = CHANNELS) -> str:
    return ",".join(["t_s", *(f"emg{channel}" for channel in range(channels)), "intent"]) + "\n"


def csv_lines(holds: Iterable[Hold]) -> Iterator[str]:
    clock_s = 0.0
    for hold in holds:
        if not clock_s:
            yield csv_header(hold.signal.counts.shape[1])
        times = hold.signal.times - hold.signal.times[0] + clock_s
        yield from _lines(times.tolist(), hold.signal.counts, hold.intent)
        clock_s = times[-1] + BETWEEN_HOLDS_S


def window_lines(windows: Iterable[tuple[str, Rows]], written: int = 0) -> Iterator[str]:
    """The rows of a generated data set that already holds `written` windows."""
    times = np.arange(WINDOW_ROWS) / ROWS_PER_S
    for number, (intent, rows) in enumerate(windows, written):
        yield from _lines((times + number * (times[-1] + BETWEEN_HOLDS_S)).tolist(), rows, intent)


def _lines(times: list[float], counts: Rows, intent: str) -> Iterator[str]:
    cell = '"' + intent.replace('"', '""') + '"' if set(intent) & set(',;"') else intent
    for t_s, row in zip(times, counts.tolist(), strict=True):
        yield f"{t_s:.4f},{','.join(map(str, row))},{cell}\n"
