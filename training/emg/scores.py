"""How well the live pipeline answers recorded wearers: with no profile, with one, and in their next session."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import fmean

import numpy as np

from cellsense.inference.emg.adaptation import DEFAULT_EXTENSION, examples, measure_grip, with_profile
from cellsense.inference.emg.files import REACTION_S, SLOW_REACTION_S, Hold, Signal
from cellsense.inference.emg.intents import RELAX, USUAL_INTENTS
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.scoring import answers, score_holds
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import PLACEMENTS, ROWS_PER_S
from cellsense.inference.model import Model
from cellsense.training.emg.wearers import Wearers, person, rounds_of, shortened, shuffled

CUED_HOLDS, LATER_HOLDS, NEXT_HOLDS = 2, 3, 4  # of each gesture: for a profile, later that session, and in the next

Answer = tuple[str, float, str | None]  # the cue, the time since it, and the intent that was given


def score_any_wearer(wearers: Wearers, model: Model, turned: bool) -> dict[str, float]:
    """Each wearer's holds of relax, open and close are played in a random order, to a pipeline that starts afresh."""
    random = np.random.default_rng(0)
    accuracies, delays_s, wrong_changes, rows = [], [], 0, 0
    for holds in wearers.values():
        order = random.choice(PLACEMENTS[1:]) if turned else PLACEMENTS[0]
        if {hold.intent for hold in holds} >= set(USUAL_INTENTS):
            usual = [hold for round_ in rounds_of(holds) for hold in round_ if hold.intent in USUAL_INTENTS]
            worn = [Hold(h.intent, Signal(h.signal.times, h.signal.counts[:, order], h.signal.envelope)) for h in usual]
            found = _answers(EmgPipeline(model, EmgSettings()), shuffled(worn))
            accuracies.append(fmean(cued == answer for cued, since_s, answer in found if since_s >= REACTION_S))
            changes = _changes(found)
            delays_s += [since_s for cued, since_s, answer in changes if answer == cued]
            wrong_changes += sum(answer != cued for cued, _, answer in changes)
            rows += len(found)
    if not accuracies:
        return {}
    return {
        "accuracy": fmean(accuracies),
        "worst": min(accuracies),
        "median_delay_s": float(np.median(delays_s or [np.nan])),
        "wrong_changes_per_min": 60 * ROWS_PER_S * wrong_changes / rows,
    }


def adapted_accuracies(wearers: Wearers, model: Model, rounds: int | None = None) -> list[float]:
    """On each wearer's later rounds, or so many of them, with a profile from 1.5 s of each intent in their first."""
    accuracies = []
    for holds in wearers.values():
        first, *later = rounds_of(holds)
        if later:
            profiled = _fitted([shortened(hold, 1.5) for hold in first], model)
            stream = shuffled([hold for round_ in later[:rounds] for hold in round_])
            accuracies.append(score_holds(EmgPipeline(profiled, EmgSettings()), stream).accuracy)
    return accuracies


def score_sessions(wearers: Wearers, model: Model) -> dict[str, float]:
    """Of people with two sessions and gestures besides open and close, fitted on two holds of each in the first."""
    found = defaultdict(list)
    for first, second in _session_pairs(wearers):
        cues, later = _pairs(first, 0, CUED_HOLDS), _pairs(first, CUED_HOLDS, LATER_HOLDS)
        profiled = _fitted([hold for pair in cues for hold in pair], model)
        pipeline = EmgPipeline(profiled, EmgSettings())
        pipeline.use_grip(
            measure_grip([next(h for _, h in _pairs(second, NEXT_HOLDS, 1) if h.intent == "close")], profiled)
        )
        found["after_one_grip"].append(_balanced(_played(pipeline, _pairs(second, 0, NEXT_HOLDS))))

        usual = _fitted([hold for pair in cues if pair[1].intent in USUAL_INTENTS for hold in pair], model)
        played = _played(EmgPipeline(usual, EmgSettings()), later)
        found["among_unknown_gestures"].append(_balanced([row for row in played if row[0] in USUAL_INTENTS]))
        unknown = (answer for cued, _, answer in played if cued not in USUAL_INTENTS)
        found["unknown_gestures_fired"].append(fmean(answer not in (RELAX, None) for answer in unknown))
    return {name: fmean(values) for name, values in found.items()}


def _session_pairs(wearers: Wearers) -> Iterator[list[list[Hold]]]:
    for _, names in groupby(wearers, person):
        sessions = [wearers[name] for name in names][:2]
        intents = [{hold.intent for hold in holds} for holds in sessions]
        long_enough = all(len(rounds_of(holds)) > NEXT_HOLDS for holds in sessions)
        if len(sessions) == 2 and long_enough and intents[0] == intents[1] > set(USUAL_INTENTS):
            yield sessions


def _pairs(holds: list[Hold], first: int, count: int) -> list[tuple[Hold, Hold]]:
    """Some holds of each gesture, each with the hold before it, which is a rest."""
    by_gesture = defaultdict(list)
    for before, hold in zip(holds[-1:] + holds, holds, strict=False):
        if hold.intent != RELAX:
            by_gesture[hold.intent].append((before, hold))
    return [pair for pairs in by_gesture.values() for pair in pairs[first : first + count]]


def _fitted(cues: list[Hold], model: Model) -> Model:
    return with_profile(model, "", examples(cues, DEFAULT_EXTENSION, model))


def _played(pipeline: EmgPipeline, pairs: list[tuple[Hold, Hold]]) -> list[Answer]:
    """In a random order, and from a second after each cue."""
    found = _answers(pipeline, [hold for pair in shuffled(pairs) for hold in pair])
    return [row for row in found if row[1] >= SLOW_REACTION_S]


def _answers(pipeline: EmgPipeline, holds: list[Hold]) -> list[Answer]:
    return [(cued, since_s, result.get("intent")) for cued, since_s, result in answers(pipeline, holds)]


def _balanced(found: Sequence[Answer]) -> float:
    """The mean over intents."""
    intents = {cued for cued, _, _ in found}
    return fmean(fmean(answer == cued for cued, _, answer in found if cued == intent) for intent in intents)


def _changes(found: Sequence[Answer]) -> list[Answer]:
    """The rows at which the answer turns into another intent."""
    return [next(run) for _, run in groupby((row for row in found if row[2]), key=lambda row: row[2])][1:]
