"""`cellsense train pick`."""

import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

from cellsense.core.errors import InputError
from cellsense.inference.model import Card, DataCredit, Model
from cellsense.inference.pick.learning import MIN_OF_EACH, find_landing, teachable
from cellsense.inference.pick.scorer import MAX_TILE_PX, MIN_TILE_PX, MODEL_FILE, Scorer
from cellsense.inference.pick.tiles import Attempts
from cellsense.training.options import Against, Data, Out
from cellsense.training.pick.data import SceneBatches, TileBatches, held_out
from cellsense.training.pick.fitting import Fitter
from cellsense.training.pick.metrics import ranking
from cellsense.training.pick.network import PickNetwork, UNet, load_network
from cellsense.training.report import finish

SIMULATED = DataCredit(
    name="Simulated bins", source="cellsense simulate pick", licence="CellSense's own", simulated=True
)
INPUTS = (
    "image: float32 [n, 3, height, width], BGR, 0..255. logits: [n, 1, rows, columns]. features: [n, 64, rows, columns]"
)
PREPROCESSING = "The picture shrinks until a tile of tile_px is 56 px wide."
SEARCHED_ATTEMPTS = 1500
LIKELY_NATS = 3.0  # less than it takes to move a robot: a slightly wrong landing costs little here
LEARNING_RATE = 4e-3
FINE_TUNING_RATE = 2e-3


def train(
    data: Data,
    out: Out,
    against: Against = None,
    start: Annotated[Path, typer.Option(help="The model whose weights to start from.")] = Path("general"),
    scratch: Annotated[bool, typer.Option(help="Start from random weights instead.")] = False,
    scenes: Annotated[
        Path | None, typer.Option(exists=True, help="A folder from `cellsense simulate pick`, to learn from as well.")
    ] = None,
    tile_weight: Annotated[float, typer.Option(min=0.001, max=100, help="Of the attempts, against the scenes.")] = 1.0,
    steps: Annotated[int, typer.Option(min=2, max=1_000_000, help="How many batches.")] = 800,
    tile_px: Annotated[
        int | None,
        typer.Option(min=MIN_TILE_PX, max=MAX_TILE_PX, help="1.87 part lengths; by default the tiles' width."),
    ] = None,
    refit: Annotated[bool, typer.Option(help="After scoring, train again with the held-out attempts too.")] = False,
    credit: Annotated[tuple[str, str, str] | None, typer.Option(help="The attempts' name, source and licence.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32)] = 0,
) -> None:
    """Train on attempts: folders with tiles in success/ and fail/, or recordings. A fifth is held out to score."""
    attempts = Attempts.read(data, tile_px)
    kept_back = held_out(len(attempts.tiles))
    training, test = attempts.select(~kept_back), attempts.select(kept_back)
    if not teachable(training.success) or test.success.all() or not test.success.any():
        found = f"{attempts.success.sum()} successes and {(~attempts.success).sum()} failures"
        raise InputError(f"there are {found}; expected at least {2 * MIN_OF_EACH} of each, spread over the attempts")
    tile_px = tile_px or int(np.median([tile.shape[1] for tile in attempts.tiles]))
    if not MIN_TILE_PX <= tile_px <= MAX_TILE_PX:
        raise InputError(f"the tiles are {tile_px} px wide; expected {MIN_TILE_PX} to {MAX_TILE_PX}")
    origin = None if scratch else Model.find(start, "pick")
    current = Scorer(Model.find(against, "pick"), tile_px) if against else None
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    bins = SceneBatches(scenes, rng) if scenes else None

    def fitted(stage: str, examples: Attempts) -> tuple[PickNetwork, tuple[float, float]]:
        network = load_network(origin.folder) if origin else UNet()
        fitter = Fitter(network, TileBatches(examples, tile_px, rng), bins, tile_weight)
        rate = FINE_TUNING_RATE if origin else LEARNING_RATE
        # A network that has seen these parts places the landing better than the one that it started from.
        rough_landing_px = _landing(network, examples, tile_px) if origin else (0, 0)
        fitter.fit("finding the landing", steps // 10 + 1, rough_landing_px, rate)
        landing_px = _landing(network, examples, tile_px)
        fitter.fit(stage, steps, landing_px, rate)
        return network, landing_px

    network, landing_px = fitted("training", training)
    scores = ranking(_scorer(network, tile_px).score_tiles(test.tiles, landing_px), test.success)
    scores["held_out_attempts"] = len(test.tiles)
    current_scores = ranking(current.score_tiles(test.tiles, landing_px), test.success) if current else None
    if refit:
        network, landing_px = fitted("training on all attempts", attempts)
    network.export(out)
    named = [DataCredit(name=credit[0], source=credit[1], licence=credit[2])] if credit else []
    own = [DataCredit(name=path.name) for path in data if path != scenes]
    credits = [*(named or own), *([SIMULATED] if scenes else []), *(origin.card.data if origin else [])]
    also_on = " and simulated bins" if scenes else ""
    card = Card(
        pipeline="pick",
        description=f"Scores suction picks. Trained on {len(attempts.tiles)} attempts{also_on}.",
        inputs={MODEL_FILE: INPUTS},
        preprocessing=PREPROCESSING,
        parameters=network.parameters_for(tile_px, landing_px).model_dump(),
        data=list({each.name: each for each in credits}.values()),
        scores=scores,
    )
    finish(out, card, current_scores)


def _landing(network: PickNetwork, attempts: Attempts, tile_px: int) -> tuple[float, float]:
    """Where the cup landed, if the outcomes show that it was not on the aim."""
    latest = attempts.select(np.arange(len(attempts.tiles))[::-1] < SEARCHED_ATTEMPTS)
    landing = find_landing(_scorer(network, tile_px), latest)
    if landing.evidence_nats <= LIKELY_NATS:
        return 0, 0
    return round(landing.offset_px[0], 1), round(landing.offset_px[1], 1)


def _scorer(network: PickNetwork, tile_px: int) -> Scorer:
    """The network as the daemon will run it."""
    with tempfile.TemporaryDirectory() as folder:
        network.export(Path(folder))
        card = Card(pipeline="pick", parameters=network.parameters_for(tile_px).model_dump())
        return Scorer(Model(Path(folder), "new", card))
