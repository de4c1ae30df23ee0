"""`cellsense simulate emg`"""

from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from cellsense.inference.emg.cues import csv_lines
from cellsense.inference.emg.files import Hold, Signal
from cellsense.inference.emg.intents import USUAL_INTENTS
from cellsense.simulator.emg.signal import RATE_HZ, Wearer

CHANGE_S = 0.5  # left out of the files, as in real sets


def simulate(
    out: Annotated[Path, typer.Option(file_okay=False, help="The folder to write.")],
    wearers: Annotated[int, typer.Option(min=1, max=99)] = 5,
    rounds: Annotated[int, typer.Option(min=1, max=99, help="Of relax, open and close, for each wearer.")] = 4,
    hold_s: Annotated[float, typer.Option(min=1.5, max=60)] = 5.0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Write simulated wearers' cued holds as raw counts, one CSV file a round."""
    out.mkdir(parents=True, exist_ok=True)
    for number in range(1, wearers + 1):
        wearer = Wearer(100 * seed + number)
        for round_ in range(1, rounds + 1):
            lines = csv_lines(cued_hold(wearer, intent, hold_s) for intent in USUAL_INTENTS)
            (out / f"subject{number:02}_round{round_:02}.csv").write_text("".join(lines), encoding="utf-8")


def cued_hold(wearer: Wearer, intent: str, seconds: float) -> Hold:
    wearer.cue = intent
    skipped, kept = int(CHANGE_S * RATE_HZ), round(seconds * RATE_HZ)
    counts = [sample.channels for sample, _ in islice(wearer.gestures(), skipped, skipped + kept)]
    return Hold(intent, Signal.raw(np.array(counts)))
