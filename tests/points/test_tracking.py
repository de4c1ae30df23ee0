import json
import shutil
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Frame
from cellsense.inference.model import Model
from cellsense.inference.points.locator import Locator, Parameters, choose_peaks
from cellsense.inference.points.maps import find_peaks
from cellsense.inference.points.pipeline import PointsPipeline, PointsSettings
from cellsense.inference.points.placements import Placements
from cellsense.inference.points.resting import RestGuard
from cellsense.inference.points.shapes import Shapes
from cellsense.inference.points.smoothing import Smoother
from cellsense.inference.points.tracking import Tracker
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


def covered(point):
    x, y = TRUTH[point].round().astype(int)
    image = PICTURE.copy()
    image[y - 14 : y + 14, x - 14 : x + 14] = (90, 70, 60)
    return image


def test_a_covered_sticker_is_not_visible_and_is_guessed_from_the_others(pipeline):
    result = track(pipeline, covered(3))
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
    (centres,), (heights,) = find_peaks(maps, 3, reach=3)
    assert centres[:2] == pytest.approx(np.array([[10.3, 20.6], [45, 8]]), abs=0.01)
    assert heights[2] == 0, "the flank of a peak is no third one"


def test_a_weaker_peak_that_fits_the_arm_beats_a_stronger_one_that_does_not(pipeline):
    peaks, heights = np.stack([TRUTH, TRUTH + 150], axis=1), np.tile([0.7, 0.0], (8, 1))
    heights[3, 1] = 0.9
    assert choose_peaks(peaks, heights, heights < 0, pipeline.locator.placements, None)[0] == pytest.approx(TRUTH)


def test_of_two_possible_peaks_the_one_in_the_usual_place_is_taken():
    random = np.random.default_rng(0)
    labels = np.array([[0.0, 0], [300, 0], [150, 60], [150, 200]]) + random.normal(0, 2, (30, 4, 2))
    labels[:, 2:, 0] += random.uniform(-100, 100, (30, 1))  # a paw and its mirror image move together
    anything = Placements.anything(4)
    peaks, heights = np.stack([labels[0], labels[0] + (90, 0)], axis=1), np.tile([0.5, 0.0], (4, 1))
    heights[2, 1] = 0.7
    shapes = Shapes.learn(labels[1:], anything, upright=True)
    assert choose_peaks(peaks, heights, heights < 0, anything, None)[0][2] == pytest.approx(peaks[2, 1])
    assert choose_peaks(peaks, heights, heights < 0, anything, shapes)[0] == pytest.approx(labels[0])


def test_the_card_says_from_which_confidence_a_point_is_visible(pipeline, tmp_path):
    detection = pipeline.locator.locate(PICTURE)
    parameters = pipeline.model.card.parameters | {"visible_from": np.median(detection.confidence)}
    assert detection.visible.all()
    assert Locator.open(with_parameters(tmp_path / "strict", parameters)).locate(PICTURE).visible.sum() == 4


def followed(frames):
    """Each frame is a list of (point, position, height) peaks. Gives the tracker's answers, at 30 frames a second."""

    def finder(images):
        maps = np.zeros((1, len(NAMES) + 1, 120, 160), np.float32)
        for point, (x, y), height in frames[round(images[0, 0, 0, 0] * 255)]:
            maps[0, point, int(y // 4), int(x // 4)] = height
        return maps

    tracker = Tracker(Locator(Parameters(names=NAMES), finder, None))
    return [tracker.track(Frame(n / 30, n, np.full((480, 640, 3), n, np.uint8)), 0) for n in range(len(frames))]


STEADY = [(point, at, 0.5) for point, at in enumerate(TRUTH)]
LOOK_ALIKE = (7, TRUTH[7] + (0, 120), 0.7)


def test_a_point_stays_where_it_was_although_a_look_alike_is_stronger():
    assert followed([[*STEADY, LOOK_ALIKE]])[0].points[7] == pytest.approx(LOOK_ALIKE[1], abs=3)
    last = followed([STEADY, [*STEADY, LOOK_ALIKE]])[-1]
    assert last.visible.all()
    assert last.points == pytest.approx(TRUTH, abs=3)


def test_a_jump_is_refused_unless_the_point_stays_there():
    away = [*STEADY[:7], LOOK_ALIKE]
    assert [d.visible[7] for d in followed([STEADY, away, away, STEADY])] == [True, False, False, True]
    assert followed([STEADY] + [away] * 9)[-1].visible.all()


@pytest.mark.parametrize("moved", [TRUTH + np.array([150, 20]), TRUTH[::-1]], ids=["shifted", "another view"])
def test_a_move_of_the_whole_subject_is_no_jump(moved):
    assert followed([STEADY, [(point, at, 0.5) for point, at in enumerate(moved)]])[-1].visible.all()


HALF_COVERED = STEADY[:6]


def test_a_resting_point_does_not_pass_to_a_look_alike_while_another_is_covered():
    stray = followed([STEADY] * 35 + [HALF_COVERED] * 20 + [[*HALF_COVERED, LOOK_ALIKE]] * 60 + [STEADY] * 9)
    assert not any(detection.visible[7] for detection in stray[35:-9])
    assert stray[-1].visible.all()


@pytest.mark.parametrize(
    "afterwards",
    [[[*STEADY[:7], LOOK_ALIKE]], [[*HALF_COVERED, (7, LOOK_ALIKE[1] + (4 * n, 0), 0.7)] for n in range(5)]],
    ids=["nothing is covered", "it moves"],
)
def test_a_point_that_has_moved_while_hidden_is_believed(afterwards):
    assert followed([STEADY] * 35 + [HALF_COVERED] * 20 + afterwards)[-1].visible[7]


def test_a_point_is_believed_at_once_if_the_others_rule_out_its_old_place(pipeline):
    guard, placements = RestGuard(len(NAMES)), pipeline.locator.placements
    for t_s in (0.5, 1.0, 1.5):
        guard.update(t_s, pipeline.locator.judge(TRUTH, np.ones(8)), placements, 1.0)
    moved = pipeline.locator.judge(SCENE.truth(T_S + 2).points, 1.0 * (np.arange(8) != 0))
    assert moved.plausible
    assert np.linalg.norm(moved.points[7] - TRUTH[7]) > 30
    assert not guard.update(2.0, moved, placements, 1.0).any()


@pytest.mark.parametrize(("seed", "from_s"), [(2, 127.0), (61, 2352.0)])
def test_no_dot_on_the_desk_is_taken_for_a_sticker_while_the_base_is_covered(pipeline, seed, from_s):
    scene, tracker, covered_frames = ArmScene(seed), Tracker(pipeline.locator), 0
    for n, t_s in enumerate(from_s + np.arange(45) / 10):
        detection, truth = tracker.track(Frame(t_s, n, scene.picture(t_s)), 0), scene.truth(t_s)
        errors_px = np.linalg.norm(detection.points - truth.points, axis=1)[detection.visible]
        assert not detection.plausible or errors_px.max() < 10
        covered_frames += detection.plausible and not truth.visible[:2].any()
    assert covered_frames >= 8


def test_most_frames_of_a_video_need_no_search_and_are_as_exact(pipeline, monkeypatch):
    monkeypatch.setattr(pipeline.locator, "search", search := Mock(wraps=pipeline.locator.search))
    tracker = Tracker(pipeline.locator)
    for n in range(20):
        t_s = T_S + n / 30
        detection, truth = tracker.track(Frame(t_s, n, SCENE.picture(t_s)), 0), SCENE.truth(t_s)
        assert np.abs(detection.points - truth.points)[detection.visible].max() < 0.4
        assert detection.visible.sum() >= 7
    assert 3 <= search.call_count <= 6


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (PICTURE, covered(3)),
        (covered(3), PICTURE),
        (PICTURE, SCENE.picture(T_S, arm=False)),
        (PICTURE, np.roll(PICTURE, 14, axis=1)),
        (PICTURE, np.roll(PICTURE, 40, axis=0)),
        (PICTURE, cv2.resize(PICTURE, None, fx=1.1, fy=1.1)),
    ],
    ids=["covered", "uncovered", "gone", "jolted", "thrown", "another size"],
)
def test_a_change_between_two_searches_shows_in_its_first_frame(pipeline, before, after):
    tracker = Tracker(pipeline.locator)
    *_, last = (tracker.track(Frame(n / 30, n, image), 0) for n, image in enumerate([before, before, after]))
    alone = pipeline.locator.locate(after)
    assert (last.visible.tolist(), last.plausible) == (alone.visible.tolist(), alone.plausible)
    assert last.points[last.visible] == pytest.approx(alone.points[alone.visible])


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


def test_a_users_own_model_needs_only_a_finder_and_names_and_can_take_over_a_video(pipeline, tmp_path):
    model = with_parameters(tmp_path / "own", {"names": NAMES})
    (model.folder / "refiner.onnx").unlink()
    own = PointsPipeline(model, PointsSettings())
    pipeline.process(Frame(0.0, 0, PICTURE))
    own.restore(pipeline.snapshot())
    assert np.abs(positions(own.process(Frame(0.03, 1, PICTURE))) - TRUTH).max() < 3


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({}, "parameters.names"),
        ({"names": ["a", "b"]}, "'maps' has shape|expected 3 maps"),
        ({"names": NAMES, "placements": {"real": [[1]], "imaginary": [[0]], "limit": 3}}, "a row for each name"),
        ({"names": NAMES, "shapes": [[1]]}, "two rows for each name"),
    ],
)
def test_a_card_that_does_not_fit_its_networks_is_refused(tmp_path, parameters, cause):
    with pytest.raises(InputError, match=cause):
        Locator.open(with_parameters(tmp_path / "bad", parameters))
