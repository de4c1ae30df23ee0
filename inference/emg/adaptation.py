"""Fits a model to one wearer, and checks it on cues that it was not fitted on. Needs no training extra."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from cellsense.core.errors import InputError
from cellsense.inference.emg.classifiers import CLASSIFIER_FILE, MATCHER_FILE
from cellsense.inference.emg.extension import Extension, completions, noisy_copies, prompts_of
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.generator import GENERATOR_FILE, Generator, Sampling
from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.profile import Profile
from cellsense.inference.emg.scoring import Confusion, score_holds
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.emg.signal import FILLING_ROWS, INTENTS, PROMPT_ROWS, Levels, levels_of
from cellsense.inference.model import DataCredit, Model

DEFAULT_EXTENSION: Extension = "none"  # by `cellsense evaluate emg` on the training wearers, a profile gains nothing
EXTRA_WINDOWS = 16  # of each intent
EXAMPLE_EVERY_ROWS = 5
MAX_FAULTY_SHARE = 0.1


class Adapted(BaseModel):
    wearer: str
    extension: Extension
    fitted_s: float
    checked: Confusion | None
    """On each intent's last hold, which the fit left out. Null unless every intent has two."""
    fitted: Confusion
    """On the holds that it was fitted on, which flatters."""


def examples(holds: Sequence[Hold], extension: Extension, model: Model, seed: int = 0) -> list[Levels]:
    """Each intent's levels: the recorded ones, and those that `extension` adds."""
    generator = Generator(model) if extension == "generated" else None
    by_intent = []
    for intent in INTENTS:
        parts = [rows[FILLING_ROWS:] for rows in prompts_of(holds, intent)]
        if generator:
            windows = completions(generator, holds, intent, range(EXTRA_WINDOWS), Sampling(seed=seed))
            parts += [window[PROMPT_ROWS:] for window in windows]
        elif extension == "noise":
            parts += noisy_copies(holds, intent, EXTRA_WINDOWS, seed)
        by_intent.append(np.concatenate([levels_of(rows, EXAMPLE_EVERY_ROWS) for rows in parts]))
    return by_intent


def with_profile(base: Model, wearer: str, by_intent: Sequence[Levels]) -> Model:
    parameters = Parameters.of(base)
    parameters.profile = Profile.fit(wearer, by_intent, parameters.variation)
    return replace(base, card=base.card.model_copy(update={"parameters": parameters.model_dump()}))


def adapt(holds: Sequence[Hold], base: Model, out: Path, wearer: str, extension: Extension, command: str) -> Adapted:
    """Write a complete model folder: the networks of `base`, and the wearer's profile in the card."""
    fitting, checking = _hold_out([hold for hold in holds if len(hold.steady_rows()) >= PROMPT_ROWS])
    model = with_profile(base, wearer, examples(fitting, extension, base))
    pipeline = EmgPipeline(model, EmgSettings(learn_habits=False))
    fitted = score_holds(pipeline, fitting)
    if fitted.unanswered_share > MAX_FAULTY_SHARE:
        raise InputError(f"the cues cannot be used: {fitted.problem}")
    checked = score_holds(pipeline, checking) if checking else None
    credits = [credit for credit in base.card.data if not credit.name.startswith("Cues of ")]
    card = model.card.model_copy(
        update={
            "description": f"The profile of {wearer}",
            "data": [*credits, DataCredit(name=f"Cues of {wearer}")],
            "scores": {"held_out_accuracy": checked.accuracy} if checked else {},
            "command": command,
        }
    )
    out.mkdir(parents=True, exist_ok=True)
    for file in (GENERATOR_FILE, CLASSIFIER_FILE, MATCHER_FILE):
        shutil.copyfile(base.folder / file, out / file)
    card.save(out)
    fitted_s = round(sum(float(np.ptp(hold.signal.times)) for hold in fitting), 1)
    return Adapted(wearer=wearer, extension=extension, fitted_s=fitted_s, checked=checked, fitted=fitted)


def _hold_out(holds: list[Hold]) -> tuple[list[Hold], list[Hold]]:
    if any(sum(hold.intent == intent for hold in holds) < 2 for intent in INTENTS):
        return holds, []
    last = {hold.intent: hold for hold in holds}
    return [hold for hold in holds if hold is not last[hold.intent]], list(last.values())
