"""Fits a model to one wearer, and checks it on cues that it was not fitted on. Needs no training extra."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from cellsense.core.errors import InputError
from cellsense.inference.emg.bands import ONLY_RINGS, Band
from cellsense.inference.emg.classifiers import CLASSIFIER_FILE, MATCHER_FILE
from cellsense.inference.emg.extension import Extension, completions, noisy_copies, prompts_of
from cellsense.inference.emg.features import EVERY_ROWS, FEATURES, Features
from cellsense.inference.emg.files import REACTION_S, Hold
from cellsense.inference.emg.generator import GENERATOR_FILE, Generator, Sampling
from cellsense.inference.emg.holds import as_a_myo
from cellsense.inference.emg.intents import RELAX, profile_intents
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.profile import Examples, Grip, Profile, circulant
from cellsense.inference.emg.scoring import Confusion, answers, score_holds
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import CHANNELS, PROMPT_ROWS, ROWS_PER_S, Rows, levels_of
from cellsense.inference.model import Card, DataCredit, Model

DEFAULT_EXTENSION: Extension = "none"  # by `cellsense evaluate emg` on the training wearers, a profile gains nothing
EXTRA_WINDOWS = 8  # of each intent
MAX_FAULTY_SHARE = 0.1
JOLT, LEAST_JOLT = 4, 0.7  # times the usual distance from a hold's median; and in mean log level
OTHER_TEXTURE_SPREAD = 1.7  # how texture varies was measured on Myos, so it is trusted less on another band
WEAKEST_GRIP = 0.25  # of the way from the profile's rest to its gesture, in mean log level
AS_FITTED = EmgSettings(learn_habits=False)


class Adapted(BaseModel):
    wearer: str
    extension: Extension
    fitted_s: float
    checked: Confusion | None
    """On each intent's last hold, by a fit that left those out. Null unless every intent has two."""
    fitted: Confusion
    """On the holds that it was fitted on, which flatters."""


def examples(holds: Sequence[Hold], extension: Extension, model: Model, seed: int = 0) -> Examples:
    """Each intent's features: the recorded ones, and those that `extension` adds."""
    generator = Generator(model) if extension == "generated" else None
    by_intent = {}
    for intent in profile_intents(hold.intent for hold in holds):
        prompts_of(holds, intent)  # refuses an intent without a long enough hold
        real = [
            _without_jolts(hold.steady_features()) for hold in holds if hold.intent == intent and hold.holds_a_prompt
        ]
        added: list[Rows] = []
        if generator:
            windows = completions(generator, holds, intent, range(EXTRA_WINDOWS), Sampling(seed=seed))
            added += [window[PROMPT_ROWS:] for window in windows]
        elif extension == "noise":
            added += noisy_copies(holds, intent, EXTRA_WINDOWS, seed)
        by_intent[intent] = real + [_with_texture(rows, real[n % len(real)], n) for n, rows in enumerate(added)]
    return by_intent


def _without_jolts(features: Features) -> Features:
    """A knock on the band or a cough would otherwise pass for how much the intent varies."""
    strays = np.abs(features - np.median(features, axis=0))[:, :CHANNELS].mean(axis=1)
    steady: Features = features[strays <= max(JOLT * np.median(strays), LEAST_JOLT)]
    return steady


def _with_texture(rows: Rows, real: Features, number: int) -> Features:
    """Added signal is an envelope, so it borrows the texture of a real hold."""
    levels = levels_of(rows, EVERY_ROWS)
    steps = np.arange(len(levels)) + number * len(levels)
    return np.hstack([levels, real[:, CHANNELS:].take(steps, axis=0, mode="wrap")])


def with_profile(base: Model, wearer: str, by_intent: Examples, band: Band | None = None) -> Model:
    """The model whose matcher will run the profile: `base`, or the shipped one if its matcher takes only levels."""
    if not Parameters.of(base).feature_variation:
        base = Model.find(EmgPipeline.default_model, "emg", base.runtime)
    parameters = Parameters.of(base)
    spreads = np.where(np.arange(FEATURES) < CHANNELS, 1, OTHER_TEXTURE_SPREAD if band else 1)
    prior = circulant(np.array(parameters.feature_variation)) * np.outer(spreads, spreads)
    parameters.profile = Profile.fit(wearer, by_intent, prior, band)
    return replace(base, card=base.card.model_copy(update={"parameters": parameters.model_dump()}))


def adapt(holds: Sequence[Hold], base: Model, out: Path, wearer: str, extension: Extension, command: str) -> Adapted:
    """Write a complete model folder: the networks of `base`, and the wearer's profile in the card."""
    model = _fit(holds, base, wearer, extension)
    holds = [hold for hold in holds if hold.holds_a_prompt]
    fitted = _score(model, holds)
    if fitted.unanswered_share > MAX_FAULTY_SHARE:
        raise InputError(f"the cues cannot be used: {fitted.problem}")
    earlier, last = _hold_out(holds)
    checked = _score(_fit(earlier, base, wearer, extension), last) if last else None
    credits = [credit for credit in base.card.data if not credit.name.startswith("Cues of ")]
    card = base.card.model_copy(
        update={
            "description": f"The profile of {wearer}",
            "inputs": base.card.inputs | {MATCHER_FILE: model.card.inputs.get(MATCHER_FILE, "")},
            "parameters": model.card.parameters | {"generator": base.card.parameters["generator"]},
            "data": [*credits, DataCredit(name=f"Cues of {wearer}")],
            "scores": {"held_out_accuracy": checked.accuracy} if checked else {},
            "command": command,
        }
    )
    _save(out, card, base, matcher_of=model)
    fitted_s = round(sum(float(np.ptp(hold.signal.times)) for hold in holds), 1)
    return Adapted(wearer=wearer, extension=extension, fitted_s=fitted_s, checked=checked, fitted=fitted)


def is_one_grip(holds: Sequence[Hold], base: Model) -> bool:
    """Whether these cues are a single gesture of the profile in `base`, and so too few for another like it."""
    profile, cued = Parameters.of(base).profile, {hold.intent for hold in holds}
    return profile is not None and len(cued - {RELAX}) == 1 and cued < set(profile.intents)


def measure_grip(holds: Sequence[Hold], model: Model) -> Grip:
    """From the longest hold of a gesture. A wrong grip would spoil the profile, so a doubtful one is refused."""
    profile, gestures = Parameters.of(model).profile, [h for h in holds if h.intent != RELAX and h.holds_a_prompt]
    if not (profile and gestures):
        raise InputError("putting the band back on needs a profile, and a grip that lasts 1.5 s")
    hold = max(gestures, key=lambda hold: hold.signal.row_count())
    for _, since_s, result in answers(EmgPipeline(model, AS_FITTED), [hold]):
        if result["status"] != "ok" and since_s > REACTION_S:
            raise InputError(f"the grip cannot be used: {result['detail']}")
    features = as_a_myo([hold], profile.band)[0][0].steady_features().mean(axis=0, dtype=float)
    rest, gesture = (np.mean(profile.centres[profile.intents.index(name)][:CHANNELS]) for name in (RELAX, hold.intent))
    if features[:CHANNELS].mean() < rest + WEAKEST_GRIP * (gesture - rest):
        raise InputError(f"that was far weaker than the profile's {hold.intent}; hold it as firmly as in the cues")
    return Grip(intent=hold.intent, features=features.round(4).tolist())


def refit(holds: Sequence[Hold], base: Model, out: Path, command: str) -> Grip:
    """Write the profile of `base` again, with a grip that shows where the band now sits."""
    grip = measure_grip(holds, base)
    parameters = base.card.parameters | {"profile": base.card.parameters["profile"] | {"grip": grip.model_dump()}}
    _save(out, base.card.model_copy(update={"parameters": parameters, "command": command}), base, matcher_of=base)
    return grip


def _fit(holds: Sequence[Hold], base: Model, wearer: str, extension: Extension) -> Model:
    holds, band = as_a_myo(holds)
    if band and band.channels != CHANNELS and extension == "generated":
        raise InputError(f"the band has {band.channels} channels, and the generator {ONLY_RINGS}")
    return with_profile(base, wearer, examples(holds, extension, base), band)


def _score(model: Model, holds: Sequence[Hold]) -> Confusion:
    reaction_s = max(float(np.median([hold.reaction_rows() for hold in holds])) / ROWS_PER_S, REACTION_S)
    return score_holds(EmgPipeline(model, AS_FITTED), holds, reaction_s)


def _save(out: Path, card: Card, base: Model, matcher_of: Model) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for file, source in (GENERATOR_FILE, base), (CLASSIFIER_FILE, base), (MATCHER_FILE, matcher_of):
        shutil.copyfile(source.folder / file, out / file)
    card.save(out)


def _hold_out(holds: list[Hold]) -> tuple[list[Hold], list[Hold]]:
    if min(Counter(hold.intent for hold in holds).values()) < 2:
        return holds, []
    last = {hold.intent: hold for hold in holds}
    return [hold for hold in holds if hold is not last[hold.intent]], list(last.values())
