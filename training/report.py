"""What a training run tells its user: a bar on standard error, JSON Lines on standard output, and a card."""

import shlex
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from cellsense.core.console import emit, progress
from cellsense.inference.model import Card

REPORT_EVERY_S = 0.5


class Steps:
    """`for step in (steps := Steps("fitting", 500)): ...; steps.loss = float(loss)` reports as it goes."""

    def __init__(self, stage: str, total: int) -> None:
        self.stage = stage
        self.total = total
        self.loss: float | None = None

    def __iter__(self) -> Iterator[int]:
        reported_s = 0.0
        for step in progress(range(self.total), self.stage):
            yield step
            if time.monotonic() - reported_s > REPORT_EVERY_S or step + 1 == self.total:
                reported_s = time.monotonic()
                emit({"stage": self.stage, "step": step + 1, "steps": self.total, "loss": self.loss})


def finish(out: Path, card: Card, current_scores: Mapping[str, float] | None = None) -> None:
    """Write the card, last of all, and report its scores beside those of the `--against` model on the same data."""
    card.command = shlex.join(["cellsense", *sys.argv[1:]])
    card.save(out)
    emit({"model": str(out), "scores": card.scores, "current_scores": current_scores})
