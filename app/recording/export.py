"""One topic of a recording as CSV. A device's samples get the columns that `infer` and `train` read."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from drivers.errors import InputError
from drivers.recording.format import IMAGE_SCHEMA_NAME
from drivers.recording.reader import read_messages, recorded_topics

SAMPLE_COLUMNS = {
    "electrodes": [f"e{number}" for number in range(1, 25)],
    "linear_m_s2": ["lax", "lay", "laz"],
    "gyro_rad_s": ["gx", "gy", "gz"],
    "quaternion": ["qw", "qx", "qy", "qz"],
    "channels": [f"emg{channel}" for channel in range(8)],
}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def export_csv(recording: Path, topic: str, out: TextIO) -> None:
    topics = [name for name, schema in recorded_topics(recording).items() if schema != IMAGE_SCHEMA_NAME]
    if topic not in topics:
        raise InputError(f"{recording.name} has no table {topic[:80]!r}; expected one of {', '.join(topics)}")

    def rows() -> Iterator[dict[str, Any]]:
        return (dict(_cells("", message)) for _, message in read_messages(recording, topic))

    columns = dict.fromkeys(column for row in rows() for column in row)  # a first pass: a result's fields vary
    writer = csv.writer(out)
    writer.writerow(map(_as_text, columns))
    writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows())


def export_file(recording: Path, topic: str, path: Path) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # without the mark, Excel misreads accents
        export_csv(recording, topic, file)


def _cells(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and name in SAMPLE_COLUMNS:
        yield from zip(SAMPLE_COLUMNS[name], value, strict=False)
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _cells(f"{name}_{key}" if name else str(key), item)
    elif value is not None:
        yield name, value


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a name such as `=1+1` as a formula."""
    if isinstance(value, str) and value.lstrip(" ").startswith(FORMULA_STARTS):
        return "'" + value
    return int(value) if isinstance(value, bool) else value
