"""One row of the table."""

from collections.abc import Callable
from typing import NamedTuple


class Case(NamedTuple):
    feature: str
    interface: str
    unit: str
    work: Callable[[], int]
    """What is timed. It gives the number of units that came out, so the table shows that the work was done."""


def count(things):
    return sum(1 for _ in things)
