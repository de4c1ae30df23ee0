"""`cellsense train emg`"""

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
from cellsense.inference.emg.parameters import Parameters, Size
from cellsense.inference.emg.pipeline import EmgPipeline
from cellsense.inference.emg.scoring import score_holds
from cellsense.inference.emg.settings import EmgSettings
from cellsense.inference.model import Card, DataCredit, Model
from cellsense.training.emg.classifier import fit_classifier, measure_variation
from cellsense.training.emg.comparison import adapted_accuracies
from cellsense.training.emg.forecasts import generated, real_windows, score_forecast
from cellsense.training.emg.matcher import fit_matcher
from cellsense.training.emg.optimise import optimise
from cellsense.training.emg.transformer import SHIPPED_SIZE, Transformer, export_generator
from cellsense.training.emg.wearers import Wearers, all_holds, hold_out, load_wearers, shuffled
from cellsense.training.emg.windows import NEEDED_ROWS, draw_windows, long_enough
from cellsense.training.options import Against, Data, Out
from cellsense.training.report import Steps, finish

BATCH = 8
SCORED_WINDOWS, SCORED_COMPLETIONS = 24, 4
INPUTS = {
    CLASSIFIER_FILE: "levels [batch, 8]: each channel's mean log envelope over 8 rows -> "
    "logits [batch, placement, 3] of relax, open and close",
    MATCHER_FILE: "levels [batch, 4, 8]: those, and their running means over 0.2, 1 and 4 s; a profile's "
    "centres [1, 3, 8] and precision [1, 8, 8] -> logits [batch, 1, 3]",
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
    classifier_steps: Annotated[int, typer.Option(min=1, max=10**5, help="Of each intent network.")] = 1000,
    layers: Annotated[int, typer.Option(help="Of each branch. ChatEMG has 12.")] = SHIPPED_SIZE.layers,
    heads: Annotated[int, typer.Option(help="ChatEMG has 8.")] = SHIPPED_SIZE.heads,
    width: Annotated[int, typer.Option(help="ChatEMG has 256.")] = SHIPPED_SIZE.width,
    tables: Annotated[bool, typer.Option(help="ChatEMG's embedding tables and tied head.")] = False,
    int8: Annotated[bool, typer.Option(help="Export the generator with 8-bit weights; for large sizes.")] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
    source: Annotated[str, typer.Option(help="Who recorded the data, for the card.")] = "",
    licence: Annotated[str, typer.Option(help="The data's licence, for the card.")] = "the user's own",
    simulated: Annotated[bool, typer.Option(help="Say in the card that the data is simulated.")] = False,
) -> None:
    """Train the generator and both intent networks on cued holds: CSV files, folders of them, or recordings.

    A fifth of the wearers is held out for the scores. The intent networks are then fitted again, on everyone.
    """
    try:
        size = Size(layers=layers, heads=heads, width=width)
    except ValidationError as error:
        raise InputError(explain(error, "size")) from None
    wearers = load_wearers(data)
    fitting, held_out = hold_out(wearers)
    if not (holds := long_enough(all_holds(fitting))):
        raise InputError(f"the generator needs holds of {NEEDED_ROWS / 100:.1f} s or more, and there is none")
    current = Model.find(against, "emg") if against else None
    torch.set_flush_denormal(True)

    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    network = _fit_generator(Transformer(size, tables), holds, Steps("generator", steps), random)
    export_generator(network, out, torch.tensor(draw_windows(holds, 1, random)[0][0, :20]), int8)
    variation = measure_variation(wearers)
    card = Card(
        pipeline="emg",
        description=f"For any wearer. A generator of 2 x {layers} layers, {width} wide, and two intent networks. "
        f"Wearers: {len(wearers)}.",
        inputs=INPUTS,
        preprocessing=PREPROCESSING,
        parameters=Parameters(generator=size, variation=variation).model_dump(),
        data=[DataCredit(name=path.name, source=source, licence=licence, simulated=simulated) for path in data],
    )
    fit_matcher(fitting, variation, Steps("matcher", classifier_steps), out, seed)
    torch.manual_seed(seed)
    fit_classifier(fitting, Steps("classifier", classifier_steps), out)
    card.scores = _scores(Model(out, out.name, card), held_out)
    fit_classifier(wearers, Steps("classifier, on everyone", classifier_steps), out)
    fit_matcher(wearers, variation, Steps("matcher, on everyone", classifier_steps), out, seed)
    finish(out, card, _scores(current, held_out) if current else None)


def _fit_generator(network: Transformer, holds: list[Hold], steps: Steps, random: np.random.Generator) -> Transformer:
    rate = 4e-3 * min(SHIPPED_SIZE.width / network.size.width, 1)
    optimise(network, lambda: network.loss(*map(torch.tensor, draw_windows(holds, BATCH, random))), steps, rate, 0.05)
    return network


def _scores(model: Model, wearers: Wearers) -> dict[str, float]:
    streams = (score_holds(EmgPipeline(model, EmgSettings()), shuffled(holds)) for holds in wearers.values())
    scores = {"accuracy": fmean(confusion.accuracy for confusion in streams)}
    if adapted := adapted_accuracies(wearers, model):
        scores["adapted_accuracy"] = fmean(adapted)
    if windows := real_windows(all_holds(wearers), SCORED_WINDOWS):
        scores |= score_forecast(generated(Generator(model), SCORED_COMPLETIONS), windows)
    return {name: round(score, 4) for name, score in scores.items()}
