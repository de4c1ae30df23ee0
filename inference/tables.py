"""CSV files as people save them: any usual delimiter, decimal commas, a byte-order mark, any letter case."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from drivers.errors import InputError

MAX_BYTES = 512 << 20
SEPARATOR_HINT = re.compile(r'\A"?sep=."?(?=\n)')  # a first line that only Excel reads
GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_text(path: Path) -> str:
    """A user's text file, which must be UTF-8."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


@dataclass(frozen=True, slots=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # where each row stands in the file, for messages
    delimiter: str

    @classmethod
    def read(cls, path: Path) -> "Table":
        text = SEPARATOR_HINT.sub("", read_text(path), count=1)
        delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            numbered = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
        except csv.Error as error:
            raise InputError(f"{path}, row {reader.line_num}: {error}") from None
        if len(numbered) < 2:
            raise InputError(f"{path} has no data; expected a header row and at least one row below it")
        header = [name.strip().lower() for name in numbered[0][1]]
        named = max(i + 1 for i, name in enumerate(header) if name)
        for line, row in numbered:
            if len(row) != named and (len(row) < named or any(map(str.strip, row[len(header) :]))):
                raise InputError(f"{path}, row {line}: {len(row)} values under {named} column names")
        return cls(path, header, [row for _, row in numbered[1:]], [line for line, _ in numbered[1:]], delimiter)

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, *columns: str) -> bool:
        return set(columns) <= set(self.header)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, row {self.lines[row]}: {cause}")

    def texts(self, column: str) -> list[str]:
        if column not in self.header:
            raise InputError(f"{self.path}: the column {column!r} is missing; found {', '.join(self.header)[:200]}")
        if self.header.count(column) > 1:
            raise InputError(f"{self.path}: the column {column!r} appears twice")
        at = self.header.index(column)
        return [row[at].strip() for row in self.rows]

    def numbers(self, columns: Sequence[str], *, blanks: bool = False) -> NDArray[np.float64]:
        """Rows by columns. With `blanks`, an empty cell reads as NaN."""
        return np.stack([self._column(name, blanks) for name in columns], axis=1)

    def counts(self, columns: Sequence[str], low: int, high: int) -> NDArray[np.int64]:
        """Whole numbers within a sensor's range, which also catches `2.602` written for 2602."""
        values = self.numbers(columns)
        for row, at in np.argwhere((values != np.round(values)) | (values < low) | (values > high))[:1]:
            raise self.error(row, f"{columns[at]} is {values[row, at]:g}; expected a whole number in {low}..{high}")
        return values.astype(np.int64)

    def times(self, column: str = "t_s") -> NDArray[np.float64]:
        times = self._column(column, blanks=False)
        for row in np.flatnonzero(np.diff(times) < 0)[:1]:
            raise self.error(row + 1, f"{column} goes back from {times[row]:g} to {times[row + 1]:g}")
        return times

    def _column(self, name: str, blanks: bool) -> NDArray[np.float64]:
        cells = self.texts(name)
        self._refuse_ambiguous_commas(name, cells)
        values = np.array([_number(cell) for cell in cells])
        for row in np.flatnonzero(~np.isfinite(values)):
            if not blanks or cells[row].lower() not in ("", "nan"):
                raise self.error(int(row), f"{name} is {cells[row][:40]!r}; expected a number")
        return values

    def _refuse_ambiguous_commas(self, name: str, cells: list[str]) -> None:
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if not commas:
            return
        maybe_thousands = self.delimiter == "," and all(GROUPED_THOUSANDS.fullmatch(cells[row]) for row in commas)
        if maybe_thousands or any("." in cell for cell in cells):
            cause = f"{name} is {cells[commas[0]]!r}, and the comma could mark decimals or thousands"
            raise self.error(commas[0], cause)


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan
