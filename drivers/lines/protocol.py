"""Lines of delimited numbers among boot messages and half lines. It does no I/O."""

import re
from collections import Counter
from collections.abc import Iterator

from cellsense.core.errors import InputError
from cellsense.drivers.builders import Builder
from cellsense.drivers.columns import Description
from cellsense.drivers.rows import RowReader

SILENT = "it is silent"
MAX_LINE_BYTES = 1000
MAX_JUMP_S = 0.25  # how much further than our clock the source's may go from one line to the next
LINE_END = re.compile(rb"[\r\n]+")
NUMBER = r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?"
IS_NUMBER = re.compile(NUMBER).fullmatch
LABELLED = re.compile(rf"([A-Za-z][^:=,;\t]*?)\s*[:=]\s*({NUMBER})(?![^\s,;])")  # as Arduino's plotter takes them


class LineParser:
    """The columns come from a printed header, from labels such as `gx:0.12`, or from the description's order."""

    def __init__(self, kind: type[Builder], description: Description, errors: Counter[str]) -> None:
        self.kind, self.description, self.errors = kind, description, errors
        self.good_lines = 0
        self._header: list[str] = []
        self._readers: dict[int, RowReader] = {}  # by the number of cells in a line
        self.restart()

    def restart(self) -> None:
        """For a port that has been opened anew. The header is kept, since a board may print it only once."""
        self._unfinished, self._last_width = b"", 0
        self._last_stamp_s = self._last_arrived_s = 0.0
        self.problem = SILENT

    def feed(self, data: bytes, now_s: float) -> Iterator[tuple[RowReader, float, dict[str, float]]]:
        """Each good line's reader, time stamp and row."""
        *lines, unfinished = LINE_END.split(self._unfinished + data)
        self._unfinished = unfinished[: MAX_LINE_BYTES + 1]
        if len(unfinished) > MAX_LINE_BYTES:
            self.problem = "it sends no line ends; check the baud rate"
        for line in filter(None, lines):
            try:
                if found := self._parse(line, now_s):
                    self.good_lines += 1
                    self.problem = SILENT
                    yield found
            except InputError as error:
                self.errors["bad_lines"] += 1
                self.problem = f"{error} (in the line {line[:80].decode(errors='replace')!r})"

    def _parse(self, line: bytes, now_s: float) -> tuple[RowReader, float, dict[str, float]] | None:
        text = line.decode(errors="replace")
        if len(line) > MAX_LINE_BYTES or "\ufffd" in text:
            raise InputError("this is no line of text; check the baud rate")
        labelled = LABELLED.findall(text) if ":" in text or "=" in text else []  # the search is slow on plain text
        if len(labelled) > 1:
            self._learn_header([label for label, _ in labelled])
            cells = [value for _, value in labelled]
        elif not any(map(IS_NUMBER, cells := _cells(text))):
            self._learn_header(cells)
            return None
        reader = self._reader(width := len(cells))
        last_width, self._last_width = self._last_width, width
        stamp_s, row = reader.read(cells)
        step_s, waited_s = stamp_s - self._last_stamp_s, now_s - self._last_arrived_s
        self._last_stamp_s, self._last_arrived_s = stamp_s, now_s
        if width != last_width:  # the first line may be the end of one, and an odd one a half
            return None
        if not 0 <= step_s <= waited_s + MAX_JUMP_S:  # half a line has run into the next, or the board has restarted
            raise InputError(f't_s jumps by {step_s:g}; if it is not in seconds, give its unit, as in "t_s:ms"')
        return reader, stamp_s, row

    def _learn_header(self, header: list[str]) -> None:
        """Raises for words that are no header, and the one before stays."""
        if header != self._header:
            reader = RowReader.of(self.kind, self.description, self.description.by_header(header), header)
            self._header, self._readers = header, {len(header): reader}

    def _reader(self, width: int) -> RowReader:
        if not self._readers and not self.description.columns:
            raise InputError(
                'no line has named the columns; list them in their order, as in columns = "t_s:ms,'
                f'{",".join(self.kind.required([])[:3])},..."'
            )
        if width not in self._readers:
            if self._header:
                raise InputError(f"{width} values under {len(self._header)} column names")
            self._readers[width] = RowReader.of(self.kind, self.description, self.description.by_position(width), [])
        return self._readers[width]


def _cells(text: str) -> list[str]:
    """Beside a semicolon or a tab, a comma marks decimals."""
    delimiter = next((mark for mark in ";\t," if mark in text), None)
    return [cell.strip().replace(",", ".") for cell in text.strip().rstrip(delimiter).split(delimiter)]
