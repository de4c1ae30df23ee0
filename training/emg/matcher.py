"""The intent network for a wearer with a profile. It is trained once, on how wearers stray from their own cues."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cellsense.inference.emg.classifiers import MATCHER_FILE
from cellsense.inference.emg.running_means import SPANS
from cellsense.inference.emg.signal import INTENTS
from cellsense.training.emg.optimise import optimise
from cellsense.training.emg.sessions import MOMENTS, draw_session, powers_of
from cellsense.training.emg.wearers import Wearers
from cellsense.training.export import export_onnx
from cellsense.training.report import Steps

WIDTH = 32
BATCH = 384
SESSIONS_PER_STEP = 5
CONFIDENCE = 2.0  # `Decision` is tuned to logits that are about this much too sure of themselves
ORDERS = [[0, 1, 2], [0, 2, 1]]  # open and close get the same treatment, so no gesture's usual look is assumed
PAIRS = [1, 0, 0], [2, 2, 1]


class Matcher(nn.Module):
    """Starts from the nearest centre, and corrects that from where the signal lies among them and where it came from.

    It sees only distances and strengths, so it holds for any placement of the band.
    """

    def __init__(self) -> None:
        super().__init__()
        features = len(INTENTS) + SPANS * (3 * len(INTENTS) + 1)
        self.layers = nn.Sequential(
            nn.Linear(features, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 2)
        )

    def forward(self, levels: Tensor, centres: Tensor, precision: Tensor) -> Tensor:
        """`centres` and `precision` are one wearer's, or one for each item of the batch."""
        centres, precision = centres[:, torch.tensor(ORDERS)], precision[:, None]
        first, second = map(torch.tensor, PAIRS)
        offsets = levels[:, None, :, None] - centres[:, :, None]  # batch, order, span, intent, channel
        squares = _squared(offsets.flatten(2, 3), precision).unflatten(2, (SPANS, len(INTENTS)))
        apart = _squared(centres[:, :, first] - centres[:, :, second], precision)[:, :, None]
        between = 2 * torch.tanh((squares[..., first] - squares[..., second]) / apart)
        distances = squares.sqrt()
        zeros = 0 * distances  # gives the next two features the shape of the others
        features = [distances / 3 - 2, (apart.sqrt() + zeros[:, :, :1]) / 3 - 2, between, offsets.mean(-1)]
        features.append(levels.mean(-1)[:, None] - 4 + zeros[..., 0])
        relax, gesture = self.layers(torch.cat([each.flatten(2) for each in features], 2)).unbind(2)
        corrections = torch.cat([relax.sum(1, keepdim=True), 2 * gesture], 1)
        logits: Tensor = CONFIDENCE * (corrections - distances[:, 0, 0])
        return logits[:, None]


def _squared(offsets: Tensor, precision: Tensor) -> Tensor:
    """Mahalanobis distances, kept away from zero."""
    return (offsets @ precision * offsets).sum(-1) + 1


def fit_matcher(wearers: Wearers, variation: Sequence[float], steps: Steps, folder: Path, seed: int) -> None:
    random, powers = np.random.default_rng(seed), [powers_of(holds) for holds in wearers.values()]
    drawn = [draw_session(powers[n % len(powers)], variation, random) for n in range(SESSIONS_PER_STEP * steps.total)]
    levels, centres, precision, cued = (torch.tensor(np.stack(each)) for each in zip(*drawn, strict=True))
    torch.manual_seed(seed)
    network = Matcher()

    def batch_loss() -> Tensor:
        sessions = torch.randint(len(drawn), (BATCH,))
        moments = sessions, torch.randint(MOMENTS, (BATCH,))
        logits = network(levels[moments], centres[sessions], precision[sessions])[:, 0]
        return functional.cross_entropy(logits / CONFIDENCE, cued[moments])

    optimise(network, batch_loss, steps, rate=1e-2, decay=0.05)
    inputs = {"levels": levels[0], "centres": centres[:1], "precision": precision[:1]}
    export_onnx(network, folder / MATCHER_FILE, inputs, ["logits"], {"levels": {0: "batch"}, "logits": {0: "batch"}})
