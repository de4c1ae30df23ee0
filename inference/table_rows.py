"""Splits the text below a table's header into columns."""

import csv
import logging
from collections.abc import Iterator
from itertools import islice, repeat

from cellsense.core.errors import InputError
from cellsense.inference.table_head import LINE, Head
from cellsense.inference.table_text import MAX_ROW_CHARACTERS, row_too_long

log = logging.getLogger(__name__)

BETWEEN_CELLS = "\0"
ROWS_AT_ONCE, CHARACTERS_AT_ONCE = 1000, 1 << 15
ROWS_TO_KNOW_A_WIDTH = 20


def split_columns(head: Head, text: str, start: int, lines_before: int) -> tuple[list[str], list[int]]:
    """From `start` on: each column's cells as one string, and each row's place in the file. Blank rows are left out.

    Most files are plain, and are split several times faster without a CSV parser. That takes over at the first
    stretch that is not plain, or else for the last one, whose last line may be cut off.
    """
    blocks, lines, last = list[list[str]](), list[int](), _without_blank_end(text)
    while (end := text.find("\n", start + CHARACTERS_AT_ONCE, last)) > 0:
        if not (cells := _plain_cells(head, text[start:end])):
            break
        blocks.append([BETWEEN_CELLS.join(cells[index :: head.named]) for index in range(head.named)])
        count = len(cells) // head.named
        lines += range(lines_before + 1, lines_before + 1 + count)
        start, lines_before = end + 1, lines_before + count
    rows = _rows(head, text, start, lines_before, lines)
    while block := list(islice(rows, ROWS_AT_ONCE)):
        blocks.append([*map(BETWEEN_CELLS.join, zip(*block, strict=True))])
    return [*map(BETWEEN_CELLS.join, zip(*blocks, strict=True))], lines


def _plain_cells(head: Head, stretch: str) -> list[str] | None:
    """Row after row, if nothing is quoted or split by spaces, and every line is a whole row with a first cell."""
    if '"' in stretch or head.delimiter == " ":
        return None
    if set(map(str.count, stretch.split("\n"), repeat(head.delimiter))) != {head.named - 1}:
        return None
    cells = stretch.replace("\n", head.delimiter).split(head.delimiter)
    return cells if all(map(str.strip, cells[:: head.named])) else None


def _rows(head: Head, text: str, start: int, lines_before: int, lines: list[int]) -> Iterator[list[str]]:
    """The rows from `start` on that are not blank. Each one's place in the file is added to `lines`."""
    row_start = row_end = start  # in `text`; with quotes, a row may span many lines
    named, end = head.named, _without_blank_end(text)

    def limited_lines() -> Iterator[str]:
        nonlocal row_end
        for line in LINE.finditer(text, start):
            row_end = line.end()
            if row_end - row_start > MAX_ROW_CHARACTERS + 1:
                raise row_too_long(head.path, lines_before + reader.line_num)
            yield line[0]

    reader = csv.reader(limited_lines(), delimiter=head.delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if "".join(row).strip():
                line = lines_before + reader.line_num
                if row_end >= end and line > head.lines + 1 and _is_cut(head, row, text, row_start):
                    log.warning("%s, row %d: the last line is cut off, and was left out", head.path, line)
                    return
                if len(row) != named and (len(row) < named or "".join(row[head.width :]).strip()):
                    raise InputError(f"{head.path}, row {line}: {len(row)} values under {named} column names")
                lines.append(line)
                yield row[:named]
            row_start = row_end
    except csv.Error as error:
        raise InputError(f"{head.path}, row {lines_before + reader.line_num}: {error}") from None


def _without_blank_end(text: str) -> int:
    tail = text[-1000:]
    return len(text) - len(tail) + len(tail.rstrip())


def _is_cut(head: Head, last_row: list[str], text: str, row_start: int) -> bool:
    """It lacks cells; or it has no line end, and its last cell is shorter than in any of the rows above."""
    if len(last_row) < head.named:
        return True
    if text.endswith("\n") or len(last_row) > head.named:
        return False
    above = text[max(row_start - MAX_ROW_CHARACTERS, head.characters) : row_start].splitlines()[1:][-200:]
    widths = [len(line.rpartition(head.delimiter)[2].strip(' "-')) for line in above if line.strip()]
    cell = last_row[-1].strip(' "')
    enough = len(widths) >= ROWS_TO_KNOW_A_WIDTH and not cell.isalpha()
    return cell == "-" or (enough and len(cell.strip("-")) < min(widths))
