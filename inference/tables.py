"""CSV files as people save them: any usual delimiter, decimal commas, a byte-order mark, any letter case."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import InputError

MB = 1 << 20
MAX_BYTES = 512 * MB
MAX_LINES = 15_000_000
MAX_ROW_CHARACTERS = 100_000
MAX_COLUMNS = 2000
MAX_RATE_HZ = 5000
LONG_LINE = re.compile(rf"^.{{{MAX_ROW_CHARACTERS + 1}}}", re.MULTILINE)
SEPARATOR_HINT = re.compile(r'\A"?sep=."?(?=\n)')  # a first line that only Excel reads
LINE = re.compile(r".*\n|.+")
BETWEEN_CELLS = "\0"
ROWS_AT_ONCE = 1000
GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_text(path: Path) -> str:
    """A user's text file, which must be UTF-8."""
    try:
        if path.stat().st_size <= MAX_BYTES:
            with path.open(encoding="utf-8-sig") as file:  # in pieces, because a pipe does not say how long it is
                pieces = list(islice(iter(partial(file.read, MB), ""), MAX_BYTES // MB))
                if not file.read(1):
                    return "".join(pieces)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    raise InputError(f"{path} is larger than the limit of {MAX_BYTES // MB} MB")


def read_rows_text(path: Path) -> str:
    """The same, for a file that is parsed line by line. Its lines are limited in number and length."""
    text = read_text(path)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has more than the limit of {MAX_LINES:,} lines")
    if found := LONG_LINE.search(text):
        raise row_too_long(path, text.count("\n", 0, found.start()) + 1)
    return text


def row_too_long(path: Path, line: int) -> InputError:
    return InputError(f"{path}, row {line}: longer than the limit of {MAX_ROW_CHARACTERS:,} characters")


@dataclass(frozen=True, slots=True)
class Table:
    path: Path
    header: list[str]
    columns: list[str]  # each as one string: a string for each cell would take twenty times the file's size
    lines: list[int]  # where each row stands in the file, for messages
    delimiter: str

    @classmethod
    def read(cls, path: Path) -> "Table":
        return cls.parse(path, read_rows_text(path))

    @classmethod
    def parse(cls, path: Path, text: str) -> "Table":
        text = SEPARATOR_HINT.sub("", text, count=1)
        if BETWEEN_CELLS in text:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8")
        first_line = next((line[0] for line in LINE.finditer(text) if line[0].strip()), "")
        delimiter, lines = max(",;\t", key=first_line.count), list[int]()
        rows = _rows(path, text, delimiter, lines)
        header, blocks = [name.strip().lower() for name in next(rows, [])], []
        while block := list(islice(rows, ROWS_AT_ONCE)):
            blocks.append([*map(BETWEEN_CELLS.join, zip(*block, strict=False))])
        if not blocks:
            raise InputError(f"{path} has no data; expected a header row and at least one row below it")
        return cls(path, header, [*map(BETWEEN_CELLS.join, zip(*blocks, strict=False))], lines[1:], delimiter)

    def __len__(self) -> int:
        return len(self.lines)

    def has(self, *columns: str) -> bool:
        return set(columns) <= set(self.header)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, row {self.lines[row]}: {cause}")

    def texts(self, column: str) -> list[str]:
        return [cell.strip() for cell in self._joined(column).split(BETWEEN_CELLS)]

    def numbers(self, columns: Sequence[str], *, blanks: bool = False) -> NDArray[np.float64]:
        """Rows by columns. With `blanks`, an empty cell reads as NaN."""
        return np.stack([self._column(name, blanks) for name in columns], axis=1)

    def counts(self, columns: Sequence[str], low: int, high: int) -> NDArray[np.int64]:
        """Whole numbers within a sensor's range, which also catches `2.602` written for 2602."""
        values = self.numbers(columns)
        if (wrong := (values != np.round(values)) | (values < low) | (values > high)).any():
            row, at = np.argwhere(wrong)[0]
            raise self.error(row, f"{columns[at]} is {values[row, at]:g}; expected a whole number in {low}..{high}")
        return values.astype(np.int64)

    def times(self, column: str = "t_s", max_step_back_s: float = 0.0) -> NDArray[np.float64]:
        times = self._column(column, blanks=False)
        if (back := np.diff(times) < -max_step_back_s).any():
            row = int(back.argmax())
            raise self.error(row + 1, f"{column} goes back from {times[row]:g} to {times[row + 1]:g}")
        return times

    def require_rate(self, times: NDArray[np.float64], min_rate_hz: float) -> None:
        """Refuse times that cannot be seconds."""
        if len(times) <= 10:
            return
        if (step_s := np.median(np.diff(times))) > 1.01 / min_rate_hz:
            expected = f"expected seconds, not milliseconds, and at least {min_rate_hz:g} rows a second"
            raise self.error(1, f"t_s rises by {step_s:g} a row; {expected}")
        if (step_s := np.ptp(times) / (len(times) - 1)) < 1 / MAX_RATE_HZ:
            expected = f"expected seconds, and at most {MAX_RATE_HZ} rows a second"
            raise self.error(1, f"t_s rises by {step_s:g} a row; {expected}")

    def _joined(self, column: str) -> str:
        if column not in self.header:
            raise InputError(f"{self.path}: the column {column!r} is missing; found {', '.join(self.header)[:200]}")
        if self.header.count(column) > 1:
            raise InputError(f"{self.path}: the column {column!r} appears twice")
        return self.columns[self.header.index(column)]

    def _column(self, name: str, blanks: bool) -> NDArray[np.float64]:
        if "," in (joined := self._joined(name)):
            self._refuse_ambiguous_commas(name)
        values = np.fromiter(map(_number, joined.replace(",", ".").replace("−", "-").split(BETWEEN_CELLS)), np.float64)
        if len(unread := np.flatnonzero(~np.isfinite(values))):
            cells = self.texts(name)
            for row in unread.tolist():
                if not blanks or cells[row].lower() not in ("", "nan"):
                    raise self.error(row, f"{name} is {cells[row][:40]!r}; expected a number")
        return values

    def _refuse_ambiguous_commas(self, name: str) -> None:
        cells = self.texts(name)
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        maybe_thousands = self.delimiter == "," and all(GROUPED_THOUSANDS.fullmatch(cells[row]) for row in commas)
        if maybe_thousands or "." in self._joined(name):
            cause = f"{name} is {cells[commas[0]]!r}, and the comma could mark decimals or thousands"
            raise self.error(commas[0], cause)


def _rows(path: Path, text: str, delimiter: str, lines: list[int]) -> Iterator[list[str]]:
    """The header, then the rows that are not blank. Each one's place in the file is added to `lines`."""
    row_start = row_end = 0  # in `text`; with quotes, a row may span many lines

    def limited_lines() -> Iterator[str]:
        nonlocal row_end
        for line in LINE.finditer(text):
            row_end = line.end()
            if row_end - row_start > MAX_ROW_CHARACTERS + 1:
                raise row_too_long(path, reader.line_num)
            yield line[0]

    reader = csv.reader(limited_lines(), delimiter=delimiter, skipinitialspace=True)
    named = width = 0
    try:
        for row in reader:
            row_start = row_end
            if "".join(row).strip():
                if not named:
                    named, width = max(i + 1 for i, name in enumerate(row) if name.strip()), len(row)
                if named > MAX_COLUMNS:
                    raise InputError(f"{path} has {named} columns; the limit is {MAX_COLUMNS}")
                if len(row) != named and (len(row) < named or "".join(row[width:]).strip()):
                    raise InputError(f"{path}, row {reader.line_num}: {len(row)} values under {named} column names")
                lines.append(reader.line_num)
                yield row[:named]
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}") from None


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan
