"""Cued holds, grouped by who made them."""

import random
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import TypeVar
from zipfile import BadZipFile

import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording
from cellsense.inference.emg.cues import load_holds
from cellsense.inference.emg.files import Hold, Signal, split_holds
from cellsense.inference.emg.holds import as_a_ring
from cellsense.inference.emg.intents import RELAX, in_order, profile_intents
from cellsense.inference.emg.signal import CHANNELS, RAW_RANGE, ROWS_PER_S

T = TypeVar("T")
Wearers = dict[str, list[Hold]]  # each session of a wearer counts as a wearer, since the band sits otherwise in it

ARRAY_INTENTS = {"extension": "open", "fist": "close"}
SESSION = re.compile(r"_session\d+$")


def load_wearers(data: list[Path]) -> Wearers:
    """Files named NAME_roundN.csv are one wearer's. Any other file or recording is a wearer of its own."""
    wearers: Wearers = defaultdict(list)
    for path in data:
        for file in _files_in(path) if path.is_dir() and not is_recording(path) else [path]:
            holds = _read_arrays(file) if file.suffix.lower() == ".npz" else as_a_ring(load_holds(file), file)
            name = str(file.with_name(re.sub(r"_round\d+$", "", file.stem)))
            wearers[name] += [hold for hold in holds if hold.holds_a_prompt]
    if not wearers:
        raise InputError(f"there are no CSV files in {', '.join(map(str, data))}")
    for name, holds in wearers.items():
        try:
            profile_intents(hold.intent for hold in holds)
        except InputError as error:
            raise InputError(f"{name}: of holds that last 1.5 s, {error}") from None
    return dict(wearers)


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in (".csv", ".npz"))


def _read_arrays(path: Path) -> list[Hold]:
    """A session of myo-readings-dataset: for each gesture, rows of eight raw counts and then 1 while it is cued."""
    try:
        with np.load(path) as file:
            arrays = dict(file)
    except (OSError, ValueError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(f"{path} is not a readable .npz file: {error}") from None
    holds = []
    for name, rows in arrays.items():
        if (
            rows.shape[1:] != (CHANNELS + 1,)
            or not len(rows)
            or not np.isin(rows, range(RAW_RANGE[0], RAW_RANGE[1] + 1)).all()
        ):
            raise InputError(f"{path}: expected {name} to have rows of eight raw counts and a cue")
        signal = Signal.raw(rows[:, :CHANNELS].astype(np.int64))
        gesture = ARRAY_INTENTS.get(name, name)
        holds += split_holds(signal, [gesture if cued else RELAX for cued in rows[:, CHANNELS].tolist()])
    return holds


def person(name: str) -> str:
    return SESSION.sub("", name)


def by_person(wearers: Wearers) -> list[list[Hold]]:
    """The sessions, with those of people who have few repeated, so that everyone counts about alike in training."""
    sessions = Counter(map(person, wearers))
    return [holds for name, holds in wearers.items() for _ in range(max(sessions.values()) // sessions[person(name)])]


def rounds_of(holds: list[Hold]) -> list[list[Hold]]:
    """The first hold of each intent, then the second of each, for as long as there is one of each."""
    by_intent = ([h for h in holds if h.intent == intent] for intent in in_order(hold.intent for hold in holds))
    return [list(round_) for round_ in zip(*by_intent, strict=False)]


def hold_out(wearers: Wearers) -> tuple[Wearers, Wearers]:
    """Every fifth person with all their sessions, or the last fifth of a lone person's rounds."""
    people = list(dict.fromkeys(map(person, wearers)))
    if len(people) > 1:
        held = people[4::5] or people[-1:]
        held_out = {name: holds for name, holds in wearers.items() if person(name) in held}
        return {name: holds for name, holds in wearers.items() if name not in held_out}, held_out
    name, holds = next(iter(wearers.items()))
    if len(rounds := rounds_of(holds)) < 2:
        raise InputError(f"{name}: expected two holds of each intent, or a second wearer, to hold some out")
    late = [hold for round_ in rounds[-max(len(rounds) // 5, 1) :] for hold in round_]
    return wearers | {name: [hold for hold in holds if not any(hold is other for other in late)]}, {name: late}


def all_holds(wearers: Wearers) -> list[Hold]:
    return [hold for holds in wearers.values() for hold in holds]


def shuffled(items: list[T]) -> list[T]:
    """So that nothing is gained from the order of the cues."""
    return random.Random(0).sample(items, len(items))


def shortened(hold: Hold, seconds: float) -> Hold:
    """From the end of the wearer's reaction to the cue."""
    per_row = 1 if hold.signal.envelope else 2
    first = hold.reaction_rows() * per_row
    return Hold(hold.intent, hold.signal[first : first + int(seconds * ROWS_PER_S * per_row)])
