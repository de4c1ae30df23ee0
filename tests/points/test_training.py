import json
import shutil

import cv2
import numpy as np
import pytest
import torch

from cellsense.core.errors import InputError
from cellsense.inference.model import Model
from cellsense.inference.points.locator import Locator
from cellsense.inference.points.placements import Placements
from cellsense.simulator.points.scene import ArmScene
from cellsense.training.points.adversary import MAX_SHARE, PATIENCE_EPOCHS, Schedule, capped
from cellsense.training.points.augment import Augmenter, Crops, Example, mirror_order, twins_look_alike
from cellsense.training.points.data import Dataset, Picture, hold_out
from cellsense.training.points.evaluate import evaluate
from cellsense.training.points.losses import implausibility
from cellsense.training.points.scoring import Comparison, stacked_truth
from cellsense.training.points.self_labelling import self_label
from cellsense.training.points.train import train


def test_the_shipped_arm_model_holds_its_figures_where_colours_fail(arm_frames, tmp_path, capsys):
    evaluate([arm_frames / "test"], plots=tmp_path)
    ours, colours, _ = map(json.loads, capsys.readouterr().out.splitlines())
    assert ours["mean_px"] < 0.5
    assert ours["visible_seen"] > 0.98
    assert ours["false_alarms"] <= 1 / 40
    assert min(ours["swaps_caught"], ours["displacements_caught"]) > 0.95
    assert colours["mean_px"] > 10
    assert len(list(tmp_path.glob("*.png"))) == 2


def test_the_shipped_openfield_model_holds_its_figure(real_data):
    truth = Dataset.read([real_data / "points/openfield/test"], 640)
    locator = Locator.open(Model.find("openfield", "points"))
    assert Comparison.of(locator, truth.names, truth.trusted).scores()["mean_px"] <= 1.9


def test_a_short_training_learns_to_find_a_single_dot(tmp_path):
    random, images, annotations = np.random.default_rng(0), [], []
    for n, (x, y) in enumerate(random.integers(10, 60, (12, 2)).tolist()):
        image = cv2.circle(random.integers(60, 90, (72, 96, 3), np.uint8), (x, y), 5, (250, 250, 250), -1)
        cv2.imwrite(tmp_path / f"{n}.png", image)
        images.append({"id": n, "file_name": f"{n}.png"})
        annotations.append({"image_id": n, "keypoints": [x, y, 2]})
    coco = {"categories": [{"id": 1, "keypoints": ["dot"]}], "images": images, "annotations": annotations}
    (tmp_path / "annotations.json").write_text(json.dumps(coco))
    train([tmp_path], tmp_path / "model", steps=60, width=96, adversarial=True)
    assert Model.load(tmp_path / "model", "points").card.scores["mean_px"] < 2


def test_self_labels_are_right_and_an_empty_scene_gets_none(pipeline):
    scene = ArmScene(4)
    pictures = [Picture.of(str(arm), scene.picture(0, arm=arm), 640) for arm in (True, False)]
    (labelled,) = self_label(pipeline.locator, pictures)
    points, agreed = labelled.truth()
    assert labelled.label.by_model
    assert agreed.sum() >= 6
    assert np.abs(points - scene.truth(0).points)[agreed].max() < 1


def test_model_labels_are_never_test_truth(arm_frames, tmp_path):
    folder = shutil.copytree(arm_frames / "train", tmp_path / "set")
    coco = json.loads((folder / "annotations.json").read_text())
    for annotation in coco["annotations"][2:]:
        annotation["labelled_by"] = "model"
    (folder / "annotations.json").write_text(json.dumps(coco))
    dataset = Dataset.read([folder], 640)
    assert (len(dataset.trusted), len(dataset.model_labelled)) == (2, 4)
    with pytest.raises(InputError, match="2 labelled frames are too few"):
        train([folder], tmp_path / "model")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda x, y: (x / 640, y / 480), "all lie between 0 and 1, as normalised"),
        (lambda x, y: (y, x), "outside its 640 x 480 pixels.*x and y seem to be swapped"),
        (lambda x, y: (3 * x, 3 * y), "outside its 640 x 480 pixels.*pictures of another size"),
        (lambda x, y: (x - 320, 240 - y), "outside its 640 x 480 pixels"),
    ],
)
def test_coordinates_that_cannot_be_pixels_are_refused_before_training(arm_frames, tmp_path, spoil, cause):
    folder = shutil.copytree(arm_frames / "train", tmp_path / "set")
    coco = json.loads((folder / "annotations.json").read_text())
    coco["annotations"][0]["keypoints"][:6] = [642, 100, 2, -900, 100, 1]  # at the very edge, and hidden
    for picture in coco["images"]:
        del picture["width"], picture["height"]
    (folder / "annotations.json").write_text(json.dumps(coco))
    assert len(Dataset.read([folder], 640).trusted) == 6

    for keypoints in (annotation["keypoints"] for annotation in coco["annotations"]):
        keypoints[0::3], keypoints[1::3] = np.array(spoil(*np.array([keypoints[0::3], keypoints[1::3]]))).tolist()
    (folder / "annotations.json").write_text(json.dumps(coco))
    with pytest.raises(InputError, match=f"annotations.json: .*{cause}"):
        train([folder], tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_frame_with_a_near_copy_is_not_the_one_that_is_scored(arm_frames):
    pictures = Dataset.read([arm_frames / "train"], 640).trusted
    for alone in pictures:
        copies = [Picture(picture.label, picture.image // 2) for picture in pictures if picture is not alone]
        assert hold_out(pictures + copies)[1][0] is alone


def test_another_tools_folder_is_read_with_its_labels(cvat_frames):
    assert len(Dataset.read([cvat_frames], 640).trusted) == 6


def test_placements_are_learned_even_if_no_frame_shows_every_point(arm_frames):
    points, _ = stacked_truth(Dataset.read([arm_frames / "test"], 640).trusted)
    partial, everything = points[1:].copy(), np.ones(8, bool)
    partial[np.arange(39), np.arange(39) % 8] = np.nan
    placements = Placements.learn(partial)
    assert placements.allows(points[0] * 3 + 500, everything)
    assert not placements.allows(points[0][[0, 1, 3, 2, 4, 5, 6, 7]], everything)


def test_the_placement_loss_pulls_only_a_stray_point_back(pipeline):
    truth, counted = torch.tensor(ArmScene(4).truth(0).points[None]).float(), torch.ones(1, 8, dtype=bool)
    assert implausibility(truth, counted, pipeline.locator.placements) == 0
    truth[0, 3, 0] += 40
    implausibility(truth.requires_grad_(), counted, pipeline.locator.placements).backward()
    assert truth.grad[0, :, 0].argmax() == 3


def test_labels_follow_the_picture_through_every_augmentation():
    image = np.zeros((120, 120, 3), np.uint8)
    image[47:54, 37:44] = 255
    source = Example(image, np.array([[40.0, 50.0], [np.nan, np.nan]]), np.array([True, False]), np.ones(2, bool))
    augmenter = Augmenter(Crops(side=48, jitter=9, anywhere=0, decoys=2), mirror=[1, 0], seed=0)
    crops = [augmenter.draw([source]) for _ in range(100)]
    shades = [crop.image[round(y), round(x)].mean() for crop in crops for x, y in crop.points[crop.visible]]
    assert 80 < len(shades) < 100
    assert min(shades) > 140


def test_only_subjects_with_left_and_right_twins_are_mirrored():
    assert mirror_order(["nose", "Left_eye", "Right_eye"]) == [0, 2, 1]
    assert mirror_order(["base", "wrist"]) is None
    assert mirror_order(["base", "upright"]) is None


@pytest.mark.parametrize(("right", "alike"), [((40, 50, 190), True), ((40, 200, 40), False)])
def test_twins_of_two_colours_are_told_from_twins_of_one(right, alike):
    image = np.array([[(40, 40, 200)] * 10 + [right] * 10] * 10, np.uint8)
    example = Example(image, np.array([[5.0, 5], [15, 5]]), np.ones(2, bool), np.ones(2, bool))
    assert twins_look_alike([example], [1, 0]) == alike


@pytest.mark.parametrize(("signal", "share"), [(100.0, MAX_SHARE), (0.25, 0.2)])
def test_the_adversarys_share_of_the_loss_is_capped(signal, share):
    term = capped(torch.tensor(signal), torch.tensor(1.0))
    assert term / (term + 1) == pytest.approx(share)


def test_the_discriminator_trains_at_growing_intervals_or_when_its_signal_stalls():
    schedule = Schedule()
    assert np.diff([epoch for epoch in range(1, 60) if schedule.is_due(1 / epoch)]).tolist() == [3, 5, 7, 11, 16]
    assert np.diff([epoch for epoch in range(40) if schedule.is_due(1.0)]).max() == PATIENCE_EPOCHS + 1
