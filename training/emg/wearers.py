"""Cued holds, grouped by who made them."""

import random
import re
from collections import defaultdict
from pathlib import Path

from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording
from cellsense.inference.emg.cues import load_holds
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.signal import INTENTS, PROMPT_ROWS

Wearers = dict[str, list[Hold]]


def load_wearers(data: list[Path]) -> Wearers:
    """Files named NAME_roundN.csv are one wearer's. Any other file or recording is a wearer of its own."""
    wearers: Wearers = defaultdict(list)
    for path in data:
        for file in sorted(path.rglob("[!.]*.[cC][sS][vV]")) if path.is_dir() and not is_recording(path) else [path]:
            holds = [hold for hold in load_holds(file) if len(hold.steady_rows()) >= PROMPT_ROWS]
            wearers[str(file.with_name(re.sub(r"_round\d+$", "", file.stem)))] += holds
    if not wearers:
        raise InputError(f"there are no CSV files in {', '.join(map(str, data))}")
    for name, holds in wearers.items():
        if missing := [intent for intent in INTENTS if all(hold.intent != intent for hold in holds)]:
            raise InputError(f"{name} has no hold of {missing[0]!r} that lasts 1.5 s")
    return dict(wearers)


def rounds_of(holds: list[Hold]) -> list[list[Hold]]:
    """The first hold of each intent, then the second of each, for as long as there is one of each."""
    return [list(round_) for round_ in zip(*([h for h in holds if h.intent == i] for i in INTENTS), strict=False)]


def hold_out(wearers: Wearers) -> tuple[Wearers, Wearers]:
    """The last fifth of the wearers, or of a lone wearer's rounds."""
    if len(wearers) > 1:
        kept = len(wearers) - max(len(wearers) // 5, 1)
        return dict(list(wearers.items())[:kept]), dict(list(wearers.items())[kept:])
    ((name, holds),) = wearers.items()
    if len(rounds := rounds_of(holds)) < 2:
        raise InputError(f"{name}: expected two holds of each intent, or a second wearer, to hold some out")
    late = [hold for round_ in rounds[-max(len(rounds) // 5, 1) :] for hold in round_]
    return {name: [hold for hold in holds if not any(hold is other for other in late)]}, {name: late}


def all_holds(wearers: Wearers) -> list[Hold]:
    return [hold for holds in wearers.values() for hold in holds]


def shuffled(holds: list[Hold]) -> list[Hold]:
    """So that nothing is gained from the order of the cues."""
    return random.Random(0).sample(holds, len(holds))
