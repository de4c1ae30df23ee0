"""`cellsense train points`."""

from typing import Annotated

import numpy as np
import orjson
import torch
import typer

from cellsense.core.errors import InputError
from cellsense.inference.model import Card, DataCredit, Model
from cellsense.inference.points.coco import Labels, coco_document
from cellsense.inference.points.locator import FINDER_FILE, REFINER_FILE, Locator, Parameters, PlacementParameters
from cellsense.inference.points.maps import CROP_PX
from cellsense.inference.points.placements import Placements
from cellsense.training.export import export_onnx
from cellsense.training.options import Against, Data, Out
from cellsense.training.points.augment import mirror_order, twins_look_alike
from cellsense.training.points.data import Dataset, Picture, hold_out
from cellsense.training.points.scoring import Comparison, stacked_truth
from cellsense.training.points.self_labelling import self_label
from cellsense.training.points.trainer import FINDER, REFINER, Trainer
from cellsense.training.report import finish

MIN_FRAMES = 3
SELF_LABEL_AT = 0.6  # of the schedule
MODEL_LABELLED_FILE = "model-labelled.json"
MAPS = "maps [N, points + 1, H/2, W/2], one for each point and the background's last"


def train(
    data: Data,
    out: Out,
    against: Against = None,
    steps: Annotated[int, typer.Option(min=10, max=1_000_000, help="For each of the two networks.")] = 4000,
    width: Annotated[int, typer.Option(min=64, max=4096, help="Work at the area of a 4:3 picture this wide.")] = 640,
    adversarial: Annotated[bool, typer.Option(help="Add a discriminator's loss on the maps.")] = False,
    self_labelling: Annotated[bool, typer.Option(help="Also learn from the frames that have no labels.")] = True,
    mirror: Annotated[bool, typer.Option(help="Mirror the pictures if left and right points look alike.")] = True,
    frames: Annotated[int | None, typer.Option(min=MIN_FRAMES, help="Use only so many labelled frames.")] = None,
    credit: Annotated[
        tuple[str, str, str] | None, typer.Option(metavar="NAME SOURCE LICENCE", help="The data's, for the card.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train a tracker on folders of pictures with COCO keypoints in annotations.json.

    Videos, recordings and pictures without labels are labelled by the network part-way, and then trained on.
    """
    torch.set_num_threads(1)  # leaves the other cores to the cell, and gives the same model on any number of them
    dataset = Dataset.read(data, width)
    names, chosen = dataset.names, dataset.trusted
    if len(chosen) < MIN_FRAMES:
        raise InputError(f"{len(chosen)} labelled frames are too few; label at least {MIN_FRAMES}")
    fitted, held_out = hold_out([chosen[at] for at in np.random.default_rng(seed).permutation(len(chosen))[:frames]])
    current = Locator.open(Model.find(against, "points")) if against else None
    out.mkdir(parents=True, exist_ok=True)

    placements = Placements.learn(stacked_truth(fitted)[0])
    parameters = Parameters(names=names, width=width, refine=True, placements=PlacementParameters.of(placements))
    twins = mirror_order(names) if mirror else None
    if twins and not twins_look_alike([picture.example() for picture in fitted], twins):
        twins = None
    finder, refiner = (
        Trainer(settings, steps, seed, placements, twins, adversarial=adversarial) for settings in (FINDER, REFINER)
    )
    locator = Locator(parameters, finder.predict, refiner.predict)
    guessed = dataset.model_labelled
    if self_labelling and dataset.unlabelled:
        for trainer in (finder, refiner):
            trainer.run(fitted, guessed, until=SELF_LABEL_AT)
        guessed = guessed + self_label(locator, dataset.unlabelled)
        document = coco_document(Labels(names, [picture.label for picture in guessed]))
        (out / MODEL_LABELLED_FILE).write_bytes(orjson.dumps(document))
    for trainer, file in ((finder, FINDER_FILE), (refiner, REFINER_FILE)):
        trainer.run(fitted, guessed)
        free = {0: "batch", 2: "height", 3: "width"}
        axes = {"image": free, "maps": {0: "batch", 2: "rows", 3: "columns"}}
        export_onnx(trainer.network, out / file, {"image": torch.rand(1, 3, CROP_PX, CROP_PX)}, ["maps"], axes)
    parameters.offset_px = _label_bias(locator, fitted)

    credits = [DataCredit(name=credit[0], source=credit[1], licence=credit[2])] if credit else dataset.credits
    guesses = f" and {len(guessed)} model-labelled ones" if guessed else ""
    card = _card(parameters, credits, f"{len(fitted)} labelled frames{guesses}, and scored on {len(held_out)} more")

    def scores(model: Locator) -> dict[str, float]:
        return Comparison.of(model, names, held_out).scores() | {"held_out_frames": len(held_out)}

    card.scores = scores(Locator.open(Model(out, out.name, card)))
    finish(out, card, scores(current) if current and set(names) <= set(current.names) else None)


def _label_bias(locator: Locator, pictures: list[Picture]) -> tuple[float, float]:
    """People's clicks tend to miss to one side. A network trained on rotated crops cannot learn that offset."""
    examples = [picture.example() for picture in pictures[:100]]
    misses = np.concatenate([(e.points - locator.locate(e.image).points)[e.visible] for e in examples])
    near = misses[np.linalg.norm(misses, axis=1) < 4]
    x, y = (near.sum(axis=0) / (len(near) + 20)).round(3).tolist()  # shrunk toward zero when there are few labels
    return x, y


def _card(parameters: Parameters, credits: list[DataCredit], frames: str) -> Card:
    description = f"Tracks {', '.join(parameters.names)}. Trained on {frames}."
    if all(credit.simulated for credit in credits):
        description = f"For the {credits[0].name} only: label and train for a real one. {description}"
    return Card(
        pipeline="points",
        description=description,
        inputs={
            FINDER_FILE: f"image [N, 3, H, W], the whole picture at half the working size; {MAPS}",
            REFINER_FILE: f"image [N, 3, {CROP_PX}, {CROP_PX}], crops at the working size; {MAPS}",
        },
        preprocessing=f"BGR in 0..1, scaled to the area of a 4:3 picture {parameters.width} px wide",
        parameters=parameters.model_dump(mode="json"),
        data=credits,
    )
