"""One network's training, which can pause and take on more examples."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from cellsense.inference.points.maps import CROP_PX, Floats, halved, rescale
from cellsense.inference.points.placements import Placements
from cellsense.training.points import losses
from cellsense.training.points.adversary import Adversary
from cellsense.training.points.augment import Augmenter, Crops, Example
from cellsense.training.points.data import Picture
from cellsense.training.points.network import STRIDE, UNet
from cellsense.training.points.optimiser import Optimiser
from cellsense.training.report import Steps

EDGE_CELLS = 2  # a spot nearer to the crop's edge is cut off, and its centre of mass with it
PLACEMENT_WEIGHT = 0.2
MODEL_LABELLED_SHARE = 0.5  # of a batch, at most, however many such frames there are


@dataclass(frozen=True, slots=True)
class NetworkSettings:
    name: str
    half_size: bool
    crops: Crops
    batch: int


FINDER = NetworkSettings("finder", half_size=True, crops=Crops(side=96, jitter=40, anywhere=0.2, decoys=3), batch=8)
REFINER = NetworkSettings(
    "refiner", half_size=False, crops=Crops(side=CROP_PX, jitter=9, anywhere=0.04, decoys=0), batch=24
)


class Trainer:
    def __init__(
        self,
        settings: NetworkSettings,
        steps: int,
        seed: int,
        placements: Placements,
        mirror: list[int] | None,
        *,
        adversarial: bool,
    ) -> None:
        torch.manual_seed(seed)
        self.settings = settings
        self.network = UNet(len(placements.covariance))
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._steps = steps
        self._done = 0
        self._placements = placements
        self._optimiser = Optimiser(self.network)
        self._augmenter = Augmenter(settings.crops, mirror, seed)
        self._adversary = Adversary(seed) if adversarial else None

    def run(self, trusted: list[Picture], model_labelled: list[Picture], until: float = 1.0) -> None:
        """Carry on to the share `until` of the schedule."""
        share = min(len(model_labelled) / (len(model_labelled) + len(trusted)), MODEL_LABELLED_SHARE)
        guessed = round(self.settings.batch * share)
        pools = [self._scaled(trusted)] * (self.settings.batch - guessed) + [self._scaled(model_labelled)] * guessed
        self.network.train()
        for _ in (steps := Steps(self.settings.name, round(self._steps * until) - self._done)):
            loss = self._loss([self._augmenter.draw(pool) for pool in pools])
            self._optimiser.step(loss, self._done / self._steps)
            self._done += 1
            steps.loss = loss.item() if steps.loss is None else 0.95 * steps.loss + 0.05 * loss.item()

    @torch.no_grad()
    def predict(self, images: Floats) -> Floats:
        return np.asarray(self.network.eval()(torch.from_numpy(images)))

    def _scaled(self, pictures: list[Picture]) -> list[Example]:
        examples = [picture.example() for picture in pictures]
        if not self.settings.half_size:
            return examples
        return [replace(e, image=halved(e.image), points=rescale(e.points, (2, 2), (1, 1))) for e in examples]

    def _loss(self, batch: list[Example]) -> Tensor:
        images = torch.from_numpy(np.stack([e.image for e in batch])).permute(0, 3, 1, 2) / 255
        cells = rescale(np.stack([e.points for e in batch]), (STRIDE, STRIDE), (1, 1))
        points = torch.from_numpy(cells).float().nan_to_num()
        visible = torch.from_numpy(np.stack([e.visible for e in batch]))
        unknown = torch.from_numpy(np.stack([np.append(~e.known, False) for e in batch]))

        logits = self.network.logits(images)
        log_maps = (logits - 1e3 * unknown[..., None, None] if unknown.any() else logits).log_softmax(dim=1)
        maps = log_maps[:, :-1].clamp(min=-20).exp()  # smaller numbers are denormal once squared, and slow
        squares, side = maps.square(), maps.shape[-1]
        spots = losses.ideal_spots(points, visible, side)
        centres = losses.centres_of_mass(squares)
        counted = visible & ((points >= EDGE_CELLS) & (points <= side - 1 - EDGE_CELLS)).all(dim=-1)

        loss = losses.cross_entropy(log_maps, spots) + losses.dice(maps, squares, spots)
        loss = loss + losses.distance(centres, points, counted)
        if self.settings is FINDER:  # a refiner's crop is too small to show a placement
            loss = loss + PLACEMENT_WEIGHT * losses.implausibility(centres, counted, self._placements)
        if self._adversary and counted.any():
            loss = loss + self._adversary.loss(maps[counted], spots[counted], loss)
        return loss
