"""What a command prints: results on standard output as JSON Lines, and progress on standard error."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from cellsense.core.encoding import to_json

T = TypeVar("T")


def emit(record: object, flush: bool = True) -> None:
    sys.stdout.buffer.write(to_json(record) + b"\n")
    if flush:
        sys.stdout.buffer.flush()


def progress(items: Iterable[T], stage: str, total: int | None = None) -> Iterable[T]:
    from rich.console import Console  # slow to import, and most commands show no bar
    from rich.progress import track

    return track(items, stage, total, console=Console(stderr=True))
