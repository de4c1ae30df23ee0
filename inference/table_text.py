"""A user's text file or pipe, within limits."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from cellsense.core.errors import InputError

MB = 1 << 20
MAX_BYTES = 512 * MB
MAX_LINES = 15_000_000
MAX_ROW_CHARACTERS = 100_000
MAX_LINES_ABOVE = 200  # a table's header is looked for among these
NUMBER_IN_A_ROW = re.compile(r"(?<![^\s,;\"])-?\d[\d.]*(?![^\s,;\"])")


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
        raise not_text(path) from None
    raise InputError(f"{path} is larger than the limit of {MAX_BYTES // MB} MB")


def read_rows_text(path: Path) -> str:
    """The same, for a file that is parsed line by line. Its lines are limited in number and length."""
    text = read_text(path)
    if text.count("\n") > MAX_LINES:
        raise InputError(f"{path} has more than the limit of {MAX_LINES:,} lines")
    _refuse_long_lines(path, text, 0)
    return text


def arriving_text(path: Path) -> Iterator[str]:
    """A pipe's whole lines, as many at once as have arrived. The first piece reaches to the first row of numbers."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), translate=True)
    text, lines_before = "", 0
    with path.open("rb") as pipe:
        while data := pipe.read1():
            text += decoder.decode(data)
            _refuse_long_lines(path, text, lines_before)
            whole = text[: text.rfind("\n") + 1]
            count = whole.count("\n")
            if count and (lines_before or count > MAX_LINES_ABOVE or any(map(_holds_numbers, whole.split("\n")))):
                yield whole
                text, lines_before = text[len(whole) :], lines_before + count
    if text := text + decoder.decode(b"", final=True):
        yield text


def not_text(path: Path) -> InputError:
    return InputError(f"{path} is not UTF-8 text; save it as UTF-8")


def row_too_long(path: Path, line: int) -> InputError:
    return InputError(f"{path}, row {line}: longer than the limit of {MAX_ROW_CHARACTERS:,} characters")


def _refuse_long_lines(path: Path, text: str, lines_before: int) -> None:
    start = 0  # of a line; each step goes to the furthest one that the limit allows
    while len(text) - start > MAX_ROW_CHARACTERS:
        if (end := text.rfind("\n", start, start + MAX_ROW_CHARACTERS + 1)) < 0:
            raise row_too_long(path, lines_before + text.count("\n", 0, start) + 1)
        start = end + 1


def _holds_numbers(line: str) -> bool:
    """Notes hold numbers too, but few, and among words."""
    numbers = len(NUMBER_IN_A_ROW.findall(line))
    return numbers >= 2 and numbers > len(re.findall(r"[^\W\d_]{2,}", line))
