"""Finds where a table begins: its delimiter, its header below any title and notes, and its row of units."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from pathlib import Path

from cellsense.core.errors import InputError
from cellsense.drivers.columns import Description, Place, plain_name
from cellsense.inference.table_text import MAX_LINES_ABOVE, MB

MAX_COLUMNS = 2000
DELIMITERS = "\t;, "  # of two that fit equally, the first wins: the comma may mark decimals
LINE = re.compile(r".*\n|.+")
NUMBER = re.compile(r"\s*[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")
CLOCK = re.compile(r"(?<![\d:])(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)(?![\d:])")
HALF_A_DAY_S = 43_200


@dataclass(frozen=True, slots=True)
class Head:
    path: Path
    description: Description
    delimiter: str
    header: list[str]  # as written; empty where there is none
    places: dict[str, Place]
    named: int  # how many cells a row must have
    width: int  # and how many it may have: a spreadsheet pads every row alike
    first_row: list[str]
    lines: int  # above the first row of data
    characters: int

    @classmethod
    def find(cls, path: Path, text: str, description: Description) -> "Head":
        lines = [line[0] for line in islice(LINE.finditer(text, endpos=MB), MAX_LINES_ABOVE + 2)]
        tried = {mark: _split(lines, mark) for mark in DELIMITERS if mark == "," or any(mark in line for line in lines)}
        delimiter = max(tried, key=lambda mark: _fit(tried[mark], description))
        rows = tried[delimiter]
        filled = [at for at, row in enumerate(rows) if _filled(row)]
        no_data = InputError(f"{path} has no data; expected a header row and at least one row below it")
        if not filled:
            raise no_data
        top = _top_row(rows, filled, description)
        header = [] if _is_data(rows[top]) and not any(map(description.knows, rows[top])) else rows[top]
        below = [at for at in filled if at >= top + bool(header)]
        units = rows[below.pop(0)] if header and below and _is_units(rows[below[0]]) else []
        named = max(at + 1 for at, cell in enumerate(rows[top]) if cell.strip())
        if named > MAX_COLUMNS:
            raise InputError(f"{path} has {named} columns; the limit is {MAX_COLUMNS}")
        if not below and len(text) == sum(map(len, lines)):
            raise no_data
        start = below[0] if below else top + 1
        first_row = rows[start] if below else []
        try:
            places = description.by_header(header[:named], units) if header else description.by_position(named)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        stamps = [at for at, cell in enumerate(first_row[:named]) if CLOCK.search(cell)]
        if "t_s" not in places and len(stamps) == 1:
            places["t_s"] = Place(stamps[0])
        width, characters = len(rows[top]), sum(map(len, lines[:start]))
        return cls(path, description, delimiter, header[:named], places, named, width, first_row, start, characters)


def seconds_since(first: str, stamp: str) -> float:
    """Between two dates with times. Outside ISO 8601 only the clock is read, which leaves the date's order aside."""
    try:
        return (datetime.fromisoformat(stamp.strip()) - datetime.fromisoformat(first.strip())).total_seconds()
    except (ValueError, TypeError):
        hours = HALF_A_DAY_S / 12  # the remainder passes midnight and noon alike, and allows a small step back
        return round((_clock_s(stamp) - _clock_s(first) + hours) % HALF_A_DAY_S - hours, 6)


def _clock_s(stamp: str) -> float:
    found = CLOCK.search(stamp)
    return int(found[1]) * 3600 + int(found[2]) * 60 + float(found[3].replace(",", ".")) if found else float("nan")


def _split(lines: Sequence[str], delimiter: str) -> list[list[str]]:
    """Each line's cells. A row that spans lines stands at its first."""
    rows: list[list[str]] = []
    uncommented = (line.lstrip("# ") for line in lines)
    reader = csv.reader(uncommented, delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):  # it comes again when the rows are read, and then gets its row's number
        for row in reader:
            rows += [row] + [[]] * (reader.line_num - len(rows) - 1)
    return rows


def _filled(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or CLOCK.search(cell))


def _is_data(row: Sequence[str]) -> bool:
    return 2 * sum(map(_is_value, row)) > len(_filled(row))


def _is_units(row: Sequence[str]) -> bool:
    """Units are words, and some write 1 for a plain number."""
    values = [cell.strip() for cell in row if _is_value(cell)]
    return not values or (set(values) == {"1"} and not _is_value(row[0]) and "s" in map(plain_name, row))


def _fit(rows: Sequence[Sequence[str]], description: Description) -> int:
    """How many cells make sense when the lines are split this way."""
    cells = (cell for row in rows for cell in _filled(row)[:MAX_COLUMNS])
    return sum(bool(NUMBER.fullmatch(cell)) or description.knows(cell) for cell in cells)


def _top_row(rows: Sequence[Sequence[str]], filled: Sequence[int], description: Description) -> int:
    """The row with the most names that we know. Without any: the first that is as wide as the rows of data."""
    known = {at: sum(map(description.knows, _filled(rows[at]))) for at in filled if not _is_data(rows[at])}
    if any(known.values()):
        return max(known, key=known.__getitem__)
    widths = [len(_filled(rows[at])) for at in filled if at not in known] or [0]
    usual = max(set(widths), key=widths.count)
    first = next((at for at in filled if at not in known and len(_filled(rows[at])) >= usual), filled[0])
    above = [at for at in filled if at < first][-2:]  # a header, and perhaps its units
    return next((at for at in above if len(_filled(rows[at])) >= usual), first)
