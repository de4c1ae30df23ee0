"""Cross-validation by press, and the grid of shapes that it chooses from."""

import csv
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from cellsense.core.console import emit
from cellsense.inference.force.presses import Presses
from cellsense.training.force.network import Direction, Hyperparameters, Members, fit
from cellsense.training.force.scores import Vectors, held_out_folds, score


def held_out_directions(members: Members, presses: Presses) -> Vectors:
    """Each row's direction by the member that did not see its press. The first members are the folds'."""
    found = np.zeros_like(presses.directions)
    for member, rows in enumerate(held_out_folds(presses)):
        found[rows] = Direction(members, [member]).predict(presses[rows])
    return found


def search_grid(presses: Presses, grid: Sequence[Hyperparameters], table: Path, seed: int) -> Hyperparameters:
    """Write every combination's figures, best first, and return the one with the least mean angle."""
    subsets, ranked = [~rows for rows in held_out_folds(presses)], []
    for number, hyper in enumerate(grid, 1):
        members = fit(presses, subsets, hyper, f"search {number} of {len(grid)}", seed)
        found, size = held_out_directions(members, presses), Direction(members, [0]).size
        # A unit vector has two degrees of freedom.
        aic = 2 * len(presses) * math.log(((found - presses.directions) ** 2).sum(1).mean() / 2) + 2 * size
        row = asdict(hyper) | score(found, presses.directions) | {"parameters": size, "aic": round(aic)}
        emit({"search": row})
        ranked.append((row, hyper))
    ranked.sort(key=lambda pair: np.nan_to_num(pair[0]["mean_deg"], nan=math.inf))
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(ranked[0][0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for row, _ in ranked)
    return ranked[0][1]
