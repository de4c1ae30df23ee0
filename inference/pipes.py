"""A table that comes through a pipe is a live source: each row becomes a sample as it arrives."""

from collections.abc import Iterable, Iterator
from math import inf, isnan
from pathlib import Path
from typing import Any

import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.builders import Builder
from cellsense.drivers.source_clock import MAX_STEP_BACK_S
from cellsense.inference.tables import Table

MIN_RATE_HZ = 2
ROWS_TO_KNOW_THE_RATE = 11


def piped_samples(path: Path, pieces: Iterable[str], kind: type[Builder], time_column: str = "t_s") -> Iterator[Any]:
    """`pieces` are the pipe's `arriving_text`. `time_column` is read where there is no `t_s`."""
    builder, first_times, last_s = None, list[float](), -inf
    for table in Table.parse_pieces(path, pieces):
        names = kind.required(table.header)
        clock = time_column if table.has(time_column) and not table.has("t_s") else "t_s"
        table.require(clock, *names)
        builder = builder or kind(table.head.description.rate_hz, table.head.places[names[0]].is_voltage)
        times, values = table.times(clock, MAX_STEP_BACK_S).tolist(), table.numbers(names)
        if optional := [name for name in kind.optional if table.has(name)]:
            names, values = names + optional, np.hstack([values, table.numbers(optional, blanks=True)])
        if len(first_times) < ROWS_TO_KNOW_THE_RATE:
            first_times += times
            table.require_rate(np.array(first_times), MIN_RATE_HZ)
        for at, (t_s, numbers) in enumerate(zip(times, values.tolist(), strict=True)):
            row = {name: value for name, value in zip(names, numbers, strict=True) if not isnan(value)}
            if t_s < last_s - MAX_STEP_BACK_S:
                raise table.error(at, f"{clock} goes back from {last_s:g} to {t_s:g}")
            try:
                kind.check(row)
                yield from builder.add(last_s := t_s, row)
            except InputError as error:
                raise table.error(at, str(error)) from None
