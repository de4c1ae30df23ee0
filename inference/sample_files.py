"""Reads any type of sample from a table with the columns that `cellsense export` writes for it."""

from collections.abc import Iterator
from dataclasses import MISSING, fields
from itertools import count, takewhile
from pathlib import Path
from typing import Any, TypeVar

from cellsense.drivers.samples import Sample
from cellsense.inference.tables import Table

SampleT = TypeVar("SampleT", bound=Sample)


def read_sample_table(path: Path, sample_type: type[SampleT]) -> Iterator[SampleT]:
    """Fills the fields that have no default. Each is a number, or a list of numbers in columns of their own."""
    table = Table.read(path)
    values: dict[str, list[Any]] = {"t_s": table.times().tolist()}
    for name in (field.name for field in fields(sample_type)[1:] if field.default is MISSING):
        names = sample_type.columns.get(name) or (f"{name}_{index}" for index in count())
        columns = list(takewhile(table.has, names))
        values[name] = (table.numbers(columns) if columns else table.numbers([name.lower()])[:, 0]).tolist()
    for row in zip(*values.values(), strict=True):
        yield sample_type(**dict(zip(values, row, strict=True)))
