"""CSV files as people save them: any usual delimiter, decimal commas, titles, units, and other people's columns."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import StrictFloat, TypeAdapter, ValidationError

from cellsense.core.errors import InputError
from cellsense.drivers.columns import MAX_RATE_HZ, Description, divisor, listed
from cellsense.inference.table_head import CLOCK, Head, seconds_since
from cellsense.inference.table_rows import BETWEEN_CELLS, split_columns
from cellsense.inference.table_text import not_text, read_rows_text

JSON_NUMBERS = TypeAdapter(list[StrictFloat])
GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

OUR_FILES = Description()
DESCRIPTION = ContextVar("description", default=OUR_FILES)
"""Of every table that is read. A command sets it once, so that no reader has to pass it on."""


@dataclass(frozen=True, slots=True)
class Table:
    head: Head
    columns: list[str]  # each as one string: a string for each cell would take twenty times the file's size
    lines: list[int]  # where each row stands in the file, for messages
    rows_before: int = 0  # in a pipe
    _parsed: dict[tuple[str, bool], NDArray[np.float64]] = field(default_factory=dict)  # readers look before they count

    @classmethod
    def read(cls, path: Path) -> "Table":
        return cls.parse(path, read_rows_text(path))

    @classmethod
    def parse(cls, path: Path, text: str) -> "Table":
        for table in cls.parse_pieces(path, [text]):
            return table
        raise InputError(f"{path} has no data; expected a header row and at least one row below it")

    @classmethod
    def parse_pieces(cls, path: Path, pieces: Iterable[str]) -> Iterator["Table"]:
        """A table for each piece of whole lines. The first piece holds the header."""
        head, lines_before, rows_before = None, 0, 0
        for piece in pieces:
            if BETWEEN_CELLS in (text := piece.rstrip("\0")):  # a power cut can leave zeros at the end
                raise not_text(path)
            start = 0
            if not head:
                head = Head.find(path, text, DESCRIPTION.get())
                start, lines_before = head.characters, head.lines
            columns, lines = split_columns(head, text, start, lines_before)
            if lines:
                yield cls(head, columns, lines, rows_before)
            lines_before, rows_before = lines_before + text.count("\n", start), rows_before + len(lines)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def path(self) -> Path:
        return self.head.path

    @property
    def header(self) -> list[str]:
        """Its columns, under our names."""
        return list(self.head.places)

    def has(self, *columns: str) -> bool:
        return all(column in self.head.places for column in columns)

    def require(self, *columns: str) -> None:
        """Name all the columns that are missing at once, with the option that says where they are."""
        head, description = self.head, self.head.description
        counted = ["t_s"] * description.counts_time
        if not (missing := [column for column in columns if not self.has(column) and column not in counted]):
            return
        or_rate = ", or give --rate HZ in place of t_s" * ("t_s" in missing)
        if not head.header and not description.columns:
            advice = f"list its columns in their order, as in --columns '{','.join(columns)}'{or_rate}"
            raise InputError(f"{self.path} has no header; {advice}")
        used = {head.places[column].index for column in columns if self.has(column)}
        option = description.completed(missing, [name for at, name in enumerate(head.header) if at not in used])
        raise InputError(
            f"{self.path}: the column {missing[0]!r} is missing; found {listed(head.header or list(head.places))}."
            f" Say which is which with --columns '{option}' (and :UNIT after a name for other units){or_rate}"
        )

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, row {self.lines[row]}: {cause}")

    def texts(self, column: str) -> list[str]:
        return [cell.strip() for cell in self._joined(column).split(BETWEEN_CELLS)]

    def numbers(self, columns: Sequence[str], *, blanks: bool = False) -> NDArray[np.float64]:
        """Rows by columns, in our units. With `blanks`, an empty cell reads as NaN."""
        self.require(*columns)
        for name in columns:
            if (name, blanks) not in self._parsed:
                self._parsed[name, blanks] = self._column(name, blanks)
        return np.stack([self._parsed[name, blanks] for name in columns], axis=1)

    def counts(self, columns: Sequence[str], low: int, high: int) -> NDArray[np.int64]:
        """Whole numbers within a sensor's range, which also catches `2.602` written for 2602."""
        values = self.numbers(columns)
        if (wrong := (values != np.round(values)) | (values < low) | (values > high)).any():
            row, at = np.argwhere(wrong)[0]
            raise self.error(row, f"{columns[at]} is {values[row, at]:g}; expected a whole number in {low}..{high}")
        return values.astype(np.int64)

    def times(self, column: str = "t_s", max_step_back_s: float = 0.0) -> NDArray[np.float64]:
        """In seconds: from the described rate, from dates with times, or from numbers."""
        if (rate_hz := self.head.description.rate_hz) and self.head.description.counts_time:
            return (self.rows_before + np.arange(len(self))) / rate_hz
        self.require(column)
        if CLOCK.search(first := "".join(self.head.first_row[self.head.places[column].index :][:1])):
            cells = self.texts(column)
            times = np.array([seconds_since(first, cell) for cell in cells])
            if (unread := np.isnan(times)).any():
                raise self.error(row := int(unread.argmax()), f"{column} is {cells[row][:40]!r}; expected a time")
        else:
            times = self._column(column, blanks=False)
        if (back := np.diff(times) < -max_step_back_s).any():
            row = int(back.argmax())
            raise self.error(row + 1, f"{column} goes back from {times[row]:g} to {times[row + 1]:g}")
        return times

    def require_rate(self, times: NDArray[np.float64], min_rate_hz: float) -> None:
        """Refuse times that cannot be seconds."""
        if len(times) <= 10:
            return
        advice = "Give its unit, as in --columns 't_s:ms', or --rate HZ"
        if (step_s := np.median(np.diff(times))) > 1.01 / min_rate_hz:
            expected = f"expected seconds, not milliseconds, and at least {min_rate_hz:g} rows a second"
            raise self.error(1, f"t_s rises by {step_s:g} a row; {expected}. {advice}")
        if (step_s := np.ptp(times) / (len(times) - 1)) < 0.99 / MAX_RATE_HZ:
            expected = f"expected seconds, and at most {MAX_RATE_HZ} rows a second"
            raise self.error(1, f"t_s rises by {step_s:g} a row; {expected}. {advice}")

    def _joined(self, column: str) -> str:
        self.require(column)
        if (place := self.head.places[column]).twice:
            raise InputError(f"{self.path}: the column {column!r} appears twice")
        return self.columns[place.index]

    def _column(self, name: str, blanks: bool) -> NDArray[np.float64]:
        if "," in (joined := self._joined(name)):
            self._refuse_ambiguous_commas(name)
        values = _numbers(joined.replace(",", ".").replace("−", "-"))
        if len(unread := np.flatnonzero(~np.isfinite(values))):
            cells = self.texts(name)
            for row in unread.tolist():
                if not blanks or cells[row].lower() not in ("", "nan"):
                    raise self.error(row, f"{name} is {cells[row][:40]!r}; expected a number")
        try:
            return values / divisor(name, self.head.places[name].unit)
        except InputError as error:
            raise InputError(f"{self.path}: {error}. Give its unit with --columns '{name}:UNIT'") from None

    def _refuse_ambiguous_commas(self, name: str) -> None:
        cells = self.texts(name)
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        grouped = all(GROUPED_THOUSANDS.fullmatch(cells[row]) for row in commas)
        if (grouped and self.head.delimiter == ",") or "." in self._joined(name):
            cause = f"{name} is {cells[commas[0]]!r}, and the comma could mark decimals or thousands"
            raise self.error(commas[0], cause)


def _numbers(joined: str) -> NDArray[np.float64]:
    """NaN for a cell that is no number. Most columns are valid JSON, which is read several times faster."""
    with suppress(ValidationError):
        if numbers := JSON_NUMBERS.validate_json(f"[{joined.replace(BETWEEN_CELLS, ',')}]"):
            return np.fromiter(numbers, np.float64, len(numbers))
    return np.fromiter(map(_number, joined.split(BETWEEN_CELLS)), np.float64)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
