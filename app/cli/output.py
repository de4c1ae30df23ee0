"""Results go to standard output as JSON Lines."""

import sys

from drivers.encoding import to_json


def emit(record: object, flush: bool = False) -> None:
    sys.stdout.buffer.write(to_json(record) + b"\n")
    if flush:
        sys.stdout.buffer.flush()
