import json
import shutil

import cv2
import numpy as np
import pytest

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Frame
from cellsense.inference.model import Model
from cellsense.inference.points.locator import Locator, choose_peaks
from cellsense.inference.points.maps import take_peaks
from cellsense.inference.points.pipeline import PointsPipeline, PointsSettings
from cellsense.inference.points.smoothing import Smoother
from cellsense.simulator.points.scene import NAMES, ArmScene
from tests.harness import cellsense

SCENE = ArmScene(3)
T_S = next(t_s for t_s in range(100) if SCENE.truth(t_s).visible.all())
PICTURE, TRUTH = SCENE.picture(T_S), SCENE.truth(T_S).points


def track(pipeline, image):
    return pipeline.process(Frame(0.0, 0, image, "still.png"))


def positions(result):
    return np.array([(point["x"], point["y"]) for point in result["points"]])


def test_infer_names_each_file_and_point(arm_frames):
    results = cellsense("infer", "points", arm_frames / "train").lines
    assert [result["file"] for result in results] == [f"arm{n:04d}.jpg" for n in range(6)]
    assert all([point["name"] for point in result["points"]] == NAMES for result in results)


@pytest.mark.parametrize(("scale", "left", "top"), [(1, 0, 0), (2, 0, 0), (0.75, 0, 0), (1.5, 160, 0), (1, 0, 150)])
def test_answers_are_in_the_pictures_own_pixels_at_any_size_and_shape(pipeline, scale, left, top):
    image = cv2.copyMakeBorder(cv2.resize(PICTURE, None, fx=scale, fy=scale), top, top, left, left, cv2.BORDER_CONSTANT)
    expected = (TRUTH + 0.5) * scale - 0.5 + (left, top)
    assert np.abs(positions(track(pipeline, image)) - expected).max() < 0.6 * max(scale, 1)


@pytest.mark.parametrize("shape", [(1, 1), (3, 4000), (4000, 3), (481, 641)])
def test_a_blank_picture_of_any_shape_shows_no_points(pipeline, shape):
    result = track(pipeline, np.full((*shape, 3), 128, np.uint8))
    assert not any(point["visible"] for point in result["points"])
    assert not result["plausible"]
    assert np.isfinite(positions(result)).all()


def test_look_alikes_in_a_scene_without_the_arm_are_not_visible(pipeline):
    results = [track(pipeline, ArmScene(seed).picture(0, arm=False)) for seed in range(10)]
    assert not any(point["visible"] for result in results for point in result["points"])


def test_a_covered_sticker_is_not_visible_and_is_guessed_from_the_others(pipeline):
    x, y = TRUTH[3].round().astype(int)
    image = PICTURE.copy()
    image[y - 14 : y + 14, x - 14 : x + 14] = (90, 70, 60)
    result = track(pipeline, image)
    assert [point["visible"] for point in result["points"]] == [n != 3 for n in range(8)]
    assert np.linalg.norm(positions(result)[3] - TRUTH[3]) < 4
    assert result["plausible"]


def test_an_arm_cut_in_two_is_not_plausible(pipeline):
    cut = round(TRUTH[:2, 1].min()) - 22
    image = np.vstack([PICTURE[:cut], np.roll(PICTURE[cut:], 90, axis=1)])
    assert track(pipeline, PICTURE)["plausible"]
    assert not track(pipeline, image)["plausible"]


def test_a_second_blob_does_not_drag_the_point():
    rows, columns = np.mgrid[:40, :60]
    spots = [np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 4) for x, y in [(10.3, 20.6), (45, 8)]]
    maps = (spots[0] + 0.9 * spots[1])[None]
    assert take_peaks(maps)[0][0] == pytest.approx([10.3, 20.6], abs=0.01)
    assert take_peaks(maps)[0][0] == pytest.approx([45, 8], abs=0.01)


def test_a_weaker_peak_that_fits_the_arm_beats_a_stronger_one_that_does_not(pipeline):
    peaks, heights = np.stack([TRUTH, TRUTH + 150], axis=1), np.tile([0.7, 0.0], (8, 1))
    heights[3, 1] = 0.9
    assert choose_peaks(peaks, heights, pipeline.locator.placements)[0] == pytest.approx(TRUTH)


def smoothed(path):
    smoother = Smoother(1)
    return np.array([smoother.update(n / 30, point[None], np.ones(1, bool), 2.0)[0] for n, point in enumerate(path)])


def test_smoothing_calms_a_resting_point():
    jitter = np.random.default_rng(0).normal(0, 0.3, (300, 2))
    assert smoothed(jitter)[30:].std() < 0.6 * jitter.std()


@pytest.mark.parametrize("px_a_frame", [0.2, 1, 20])
def test_smoothing_does_not_lag_a_steady_motion(px_a_frame):
    path = np.arange(60)[:, None] * [px_a_frame, 0.0]
    lag = np.abs(smoothed(path) - path)
    assert lag.max() < 0.7
    assert lag[-1].max() < 0.01


def test_a_restored_pipeline_carries_on_exactly(pipeline):
    frames = [Frame(n / 30, n, SCENE.picture(n / 30)) for n in range(4)]
    for frame in frames[:3]:
        pipeline.process(frame)
    restored, fresh = (PointsPipeline(pipeline.model, PointsSettings()) for _ in range(2))
    restored.restore(json.loads(json.dumps(pipeline.snapshot())))
    assert restored.process(frames[3]) == pipeline.process(frames[3]) != fresh.process(frames[3])


def with_parameters(folder, parameters):
    shutil.copytree(Model.find("arm", "points").folder, folder)
    (folder / "card.json").write_text(json.dumps({"pipeline": "points", "parameters": parameters}))
    return Model.load(folder, "points")


def test_a_users_own_model_needs_only_a_finder_and_names(tmp_path):
    model = with_parameters(tmp_path / "own", {"names": NAMES})
    (model.folder / "refiner.onnx").unlink()
    assert np.abs(Locator.open(model).locate(PICTURE).points - TRUTH).max() < 3


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({}, "parameters.names"),
        ({"names": ["a", "b"]}, "'maps' has shape|expected 3 maps"),
        ({"names": NAMES, "placements": {"real": [[1]], "imaginary": [[0]], "limit": 3}}, "a row for each name"),
    ],
)
def test_a_card_that_does_not_fit_its_networks_is_refused(tmp_path, parameters, cause):
    with pytest.raises(InputError, match=cause):
        Locator.open(with_parameters(tmp_path / "bad", parameters))
