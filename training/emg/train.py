"""`cellsense train emg`"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Annotated

import numpy as np
import torch
import typer
from pydantic import ValidationError

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.emg.classifiers import CLASSIFIER_FILE, MATCHER_FILE
from cellsense.inference.emg.files import Hold
from cellsense.inference.emg.generator import GENERATOR_FILE, Generator
from cellsense.inference.emg.intents import RELAX, USUAL_INTENTS
from cellsense.inference.emg.parameters import Parameters, Size
from cellsense.inference.emg.profile import circulant
from cellsense.inference.emg.signal import Values
from cellsense.inference.model import Card, DataCredit, Model
from cellsense.training.emg.classifier import fit_classifier
from cellsense.training.emg.forecasts import generated, real_windows, score_forecast
from cellsense.training.emg.matcher import fit_matcher
from cellsense.training.emg.optimise import optimise
from cellsense.training.emg.scores import adapted_accuracies, score_any_wearer
from cellsense.training.emg.sessions import Takes, measure_variation, takes_of
from cellsense.training.emg.transformer import SHIPPED_SIZE, Transformer, export_generator
from cellsense.training.emg.wearers import Wearers, all_holds, by_person, hold_out, load_wearers
from cellsense.training.emg.windows import NEEDED_ROWS, draw_windows, long_enough
from cellsense.training.options import Against, Data, Out
from cellsense.training.report import Steps, finish

BATCH = 8
SCORED_WINDOWS, SCORED_COMPLETIONS, SCORED_ROUNDS = 24, 4, 3
INPUTS = {
    CLASSIFIER_FILE: "levels [batch, 8]: each channel's mean log envelope over 8 rows; history [batch, 4, 8]: those "
    "over 0.2 and 1 s, at their quietest and at their loudest -> logits [batch, placement, 3] of relax, open and close",
    MATCHER_FILE: "levels [batch, 4, features]: the features, and their running means over 0.2, 1 and 4 s; a profile's "
    "centres [1, intents, features], precision [1, features, features] and doubt [1, intents] -> "
    "logits [batch, 1, intents]",
    GENERATOR_FILE: "rows [count, n, 8], intent [1], positions [new] of the rows not yet cached, past_keys_L and "
    "past_values_L -> cumulative [count, 8, 1000] of the next row, present_keys_L and present_values_L",
}
PREPROCESSING = (
    "Raw counts: the sum of 16 rectified samples, at 100 Hz. Then clipped to 0..999, and a median of 9 rows."
)


def train(
    data: Data,
    out: Out,
    against: Against = None,
    steps: Annotated[int, typer.Option(min=1, max=10**6, help="Optimiser steps of the generator.")] = 2000,
    classifier_steps: Annotated[int, typer.Option(min=1, max=10**4, help="Of each intent network.")] = 1000,
    layers: Annotated[int, typer.Option(help="Of each branch. ChatEMG has 12.")] = SHIPPED_SIZE.layers,
    heads: Annotated[int, typer.Option(help="ChatEMG has 8.")] = SHIPPED_SIZE.heads,
    width: Annotated[int, typer.Option(help="ChatEMG has 256.")] = SHIPPED_SIZE.width,
    tables: Annotated[bool, typer.Option(help="ChatEMG's embedding tables and tied head.")] = False,
    int8: Annotated[bool, typer.Option(help="Export the generator with 8-bit weights; for large sizes.")] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    source: Annotated[list[str] | None, typer.Option(help="Who recorded the data: once, or for each DATA.")] = None,
    licence: Annotated[list[str] | None, typer.Option(help="Its licence, likewise. [default: the user's own]")] = None,
    simulated: Annotated[bool, typer.Option(help="Say in the card that the data is simulated.")] = False,
) -> None:
    """Train the generator and both intent networks on cued holds: CSV files, folders of them, or recordings.

    A fifth of the wearers is held out for the scores. The intent networks are then fitted again, on everyone.
    """
    try:
        size = Size(layers=layers, heads=heads, width=width)
    except ValidationError as error:
        raise InputError(explain(error, "size")) from None
    credits = _credits(data, source or [""], licence or ["the user's own"], simulated)
    wearers = load_wearers(data)
    fitting, held_out = hold_out(wearers)
    if not (groups := _generator_groups(fitting)):
        raise InputError(f"the generator needs holds of {NEEDED_ROWS / 100:.1f} s or more, and there is none")
    everyone, fitting_takes = ([takes_of(holds) for holds in by_person(each)] for each in (wearers, fitting))
    if not any(map(_has_usual_intents, fitting_takes)):
        raise InputError(f"the network for any wearer needs a wearer with holds of {', '.join(USUAL_INTENTS)}")
    current_scores = _scores(Model.find(against, "emg"), held_out) if against else None  # `out` may be that folder
    torch.set_flush_denormal(True)

    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    network = _fit_generator(Transformer(size, tables), groups, Steps("generator", steps), random)
    export_generator(network, out, torch.tensor(draw_windows(groups, 1, random)[0][0, :20]), int8)
    variation, by_kinds = measure_variation(everyone)
    parameters = Parameters(generator=size, variation=variation.tolist(), feature_variation=by_kinds.tolist())
    card = Card(
        pipeline="emg",
        description=f"For any wearer. A generator of 2 x {layers} layers, {width} wide, and two intent networks. "
        f"Sessions: {len(wearers)}.",
        inputs=INPUTS,
        preprocessing=PREPROCESSING,
        parameters=parameters.model_dump(),
        data=credits,
    )
    _fit_intent_networks(fitting_takes, circulant(by_kinds), "", classifier_steps, out, seed)
    card.scores = _scores(Model(out, out.name, card), held_out)
    _fit_intent_networks(everyone, circulant(by_kinds), ", on everyone", classifier_steps, out, seed)
    finish(out, card, current_scores)


def _credits(data: list[Path], sources: list[str], licences: list[str], simulated: bool) -> list[DataCredit]:
    if not {len(sources), len(licences)} <= {1, len(data)}:
        raise InputError(f"expected --source and --licence once, or once for each of the {len(data)} inputs")
    return [
        DataCredit(
            name=path.name, source=sources[n % len(sources)], licence=licences[n % len(licences)], simulated=simulated
        )
        for n, path in enumerate(data)
    ]


def _generator_groups(wearers: Wearers) -> list[list[Hold]]:
    """Each wearer's rests are one group and their gestures are two, however many holds each has."""
    groups = []
    for holds in map(long_enough, by_person(wearers)):
        gestures = [hold for hold in holds if hold.intent != RELAX]
        groups += [[hold for hold in holds if hold.intent == RELAX], gestures, gestures]
    return [group for group in groups if group]


def _fit_generator(
    network: Transformer, groups: list[list[Hold]], steps: Steps, random: np.random.Generator
) -> Transformer:
    rate = 4e-3 * min(SHIPPED_SIZE.width / network.size.width, 1)
    optimise(network, lambda: network.loss(*map(torch.tensor, draw_windows(groups, BATCH, random))), steps, rate, 0.05)
    return network


def _has_usual_intents(takes: Takes) -> bool:
    return takes.keys() >= set(USUAL_INTENTS)


def _fit_intent_networks(wearers: Sequence[Takes], prior: Values, whom: str, steps: int, out: Path, seed: int) -> None:
    fit_classifier(list(filter(_has_usual_intents, wearers)), Steps(f"classifier{whom}", steps), out, seed)
    fit_matcher(wearers, prior, Steps(f"matcher{whom}", steps), out, seed)


def _scores(model: Model, wearers: Wearers) -> dict[str, float]:
    scores = {}
    if any_wearer := score_any_wearer(wearers, model, turned=False):
        scores["accuracy"] = any_wearer["accuracy"]
    if adapted := adapted_accuracies(wearers, model, SCORED_ROUNDS):
        scores["adapted_accuracy"] = fmean(adapted)
    if windows := real_windows(all_holds(wearers), SCORED_WINDOWS):
        scores |= score_forecast(generated(Generator(model), SCORED_COMPLETIONS), windows)
    return {name: round(score, 4) for name, score in scores.items()} | {"held_out_recordings": len(wearers)}
