"""`cellsense train force`"""

from itertools import product
from typing import Annotated, TypeVar

import numpy as np
import torch
import typer

from cellsense.inference.force.finger import Fingerprint
from cellsense.inference.force.network import NETWORK_FILE
from cellsense.inference.force.presses import Presses, read_trials
from cellsense.inference.force.rest import deformation
from cellsense.inference.model import Card, DataCredit, Model
from cellsense.training.export import export_onnx
from cellsense.training.force.network import Direction, Hyperparameters, fit
from cellsense.training.force.scores import held_out_folds, predict, score
from cellsense.training.force.search import held_out_directions, search_grid
from cellsense.training.options import Against, Data, Out
from cellsense.training.report import finish

ENSEMBLE = 6
TOUCH_SHAPES = 8
GRID_DEPTHS, GRID_WIDTHS, GRID_RATES = (1, 2, 3, 5), (8, 24, 48), (0.005, 0.015)
DEFAULT = Hyperparameters()
SEVERAL = "Repeat it to set the grid of --search."

Number = TypeVar("Number", int, float)


def train(
    data: Data,
    out: Out,
    against: Against = None,
    search: Annotated[bool, typer.Option(help="Cross-validate a grid, write search.csv and train its best.")] = False,
    depth: Annotated[list[int] | None, typer.Option(min=1, max=10, help=f"Hidden layers. {SEVERAL}")] = None,
    width: Annotated[list[int] | None, typer.Option(min=2, max=256, help=f"Units a layer. {SEVERAL}")] = None,
    learning_rate: Annotated[list[float] | None, typer.Option(min=1e-5, max=0.1, help=SEVERAL)] = None,
    steps: Annotated[int, typer.Option(min=20, max=20_000, help="Optimiser steps of each fit.")] = DEFAULT.steps,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    source: Annotated[str, typer.Option(help="Who recorded the data, for the card.")] = "",
    licence: Annotated[str, typer.Option(help="The data's licence, for the card.")] = "the user's own",
    simulated: Annotated[bool, typer.Option(help="Say in the card that the data is simulated.")] = False,
) -> None:
    """Fit a finger's direction model to presses with a tracked plate: CSV files, ROS logs or recordings."""
    torch.set_num_threads(1)  # the matrices are too small to share out
    presses = Presses.of(read_trials(data))
    folds = held_out_folds(presses)
    current = Model.find(against, "force") if against else None
    if search:
        grid = product(depth or GRID_DEPTHS, width or GRID_WIDTHS, learning_rate or GRID_RATES)
        hyper = search_grid(presses, [Hyperparameters(*shape, steps) for shape in grid], out / "search.csv", seed)
    else:
        hyper = Hyperparameters(
            _one(depth, DEFAULT.depth), _one(width, DEFAULT.width), _one(learning_rate, DEFAULT.rate), steps
        )

    # The folds' members give the scores; those that ship see every press.
    subsets = [*(~rows for rows in folds), *[np.ones(len(presses), bool)] * ENSEMBLE]
    members = fit(presses, subsets, hyper, "fitting", seed)
    network = Direction(members, range(len(folds), len(subsets)))
    example = torch.from_numpy(presses.counts[:: len(presses) // 64 + 1])
    export_onnx(
        network, out / NETWORK_FILE, {"counts": example}, ["direction"], {"counts": {0: "n"}, "direction": {0: "n"}}
    )

    size = {"held_out_presses": presses.count}
    card = Card(
        pipeline="force",
        description=f"{ENSEMBLE} networks of {hyper.depth} x {hyper.width}, from {presses.count} presses on a "
        f"{presses.electrodes}-electrode BioTac. The scores are cross-validated by press.",
        inputs={
            NETWORK_FILE: f"counts [n, 2, {presses.electrodes + 1}]: a frame and its rest level, each as PDC then the "
            "electrodes, in raw counts -> direction [n, 3], of any length"
        },
        preprocessing="Inside the graph: the change of log impedance from rest, less its mean, "
        "for each count of pressure.",
        parameters=_fingerprint(presses).model_dump(),
        data=[DataCredit(name=path.name, source=source, licence=licence, simulated=simulated) for path in data],
        scores=score(held_out_directions(members, presses), presses.directions) | size,
    )
    comparable = current and Fingerprint.model_validate(current.card.parameters).electrodes == presses.electrodes
    finish(out, card, score(predict(current, presses), presses.directions) | size if current and comparable else None)


def _one(values: list[Number] | None, default: Number) -> Number:
    if values and len(values) > 1:
        raise typer.BadParameter("several values of --depth, --width or --learning-rate need --search")
    return values[0] if values else default


def _fingerprint(presses: Presses) -> Fingerprint:
    bent = np.array([deformation(frame, rest) for frame, rest in presses.counts])
    bent -= bent.mean(axis=1, keepdims=True)
    shapes = np.linalg.svd(bent / (np.linalg.norm(bent, axis=1, keepdims=True) + 1), full_matrices=False).Vh
    serial, *others = set(presses.serials.tolist())
    return Fingerprint.model_validate(
        {
            "electrodes": presses.electrodes,
            "serial": serial if serial and not others else None,
            "rest": presses.counts[:, 1].mean(axis=0, dtype=float).round(1).tolist(),
            "touch_shapes": shapes[:TOUCH_SHAPES].astype(float).round(4).tolist(),
        }
    )
