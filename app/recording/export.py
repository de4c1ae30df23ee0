"""One topic of a recording as CSV. A device's samples get the columns that `infer` and `train` read."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from cellsense.core.errors import InputError
from cellsense.drivers.recording.format import IMAGE_SCHEMA_NAME
from cellsense.drivers.recording.reader import read_messages, recorded_topics, schema_name
from cellsense.drivers.registry import sample_types
from cellsense.drivers.samples import Sample

NUMBERS = {int, float}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def export_csv(recording: Path, topic: str, out: TextIO) -> None:
    schemas = recorded_topics(recording)
    topics = [name for name, schema in schemas.items() if schema != IMAGE_SCHEMA_NAME]
    if topic not in topics:
        raise InputError(f"{recording.name} has no table {topic[:80]!r}; expected one of {', '.join(topics)}")
    sample_type = next((cls for cls in sample_types() if schema_name(cls) == schemas[topic]), Sample)

    def rows() -> Iterator[dict[str, Any]]:
        return (_flatten({}, sample_type.columns, "", message) for _, message in read_messages(recording, topic))

    columns: dict[str, Any] = {}
    for row in rows():  # a first pass, since a result's fields vary
        columns |= row
    if not columns:
        raise InputError(f"{recording.name} holds no message of {topic}, so there is nothing to export")
    writer = csv.writer(out)
    writer.writerow(map(_as_text, columns))
    writer.writerows(map(row.get, columns) for row in rows())


def export_file(recording: Path, topic: str, path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # without the mark, Excel misreads accents
        export_csv(recording, topic, file)


def _flatten(row: dict[str, Any], names: Mapping[str, Sequence[str]], name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        for key, item in value.items():
            _flatten(row, names, f"{name}_{key}" if name else key, item)
    elif isinstance(value, list) and NUMBERS.issuperset(map(type, value)):  # most cells, so all in one step
        row.update(zip(names.get(name) or _numbered(name, len(value)), value, strict=False))
    elif isinstance(value, list):
        for column, item in zip(names.get(name) or _numbered(name, len(value)), value, strict=False):
            _flatten(row, names, column, item)
    elif value is not None:
        row[name] = _as_text(value)
    return row


@cache
def _numbered(name: str, count: int) -> list[str]:
    return [f"{name}_{index}" for index in range(count)]


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
        return "'" + value
    return int(value) if isinstance(value, bool) else value
