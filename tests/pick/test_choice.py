"""What the pipeline makes of a calibrated bin."""

from itertools import count
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense.core.encoding import to_json
from cellsense.drivers.samples import Frame
from cellsense.inference.pick.choice import Aim, choose
from cellsense.inference.pick.heights import Contacts
from cellsense.inference.pick.motion import Motion
from cellsense.inference.pick.pipeline import PickPipeline, PickSettings
from cellsense.inference.pick.scorer import HeatMap
from cellsense.inference.pick.spots import Avoided, Spot
from cellsense.inference.pick.watch import Watch, keep_picture
from cellsense.simulator.pick.disturbances import Lighting
from cellsense.simulator.pick.heap import HALF_BIN_MM
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from cellsense.simulator.pick.shapes import Shape
from tests.pick.cells import calibrated_pipeline, look


@pytest.fixture(scope="module")
def scene():
    return BinScene(3)


@pytest.fixture(scope="module")
def pipeline(scene):
    return calibrated_pipeline(scene)


def failed(aim):
    return Avoided(Spot(id(aim.tile_jpeg), aim.pixel, aim.tile_jpeg, 0), whole_part=False, until_s=0)


def test_the_shipped_model_picks_a_simulated_bin_until_it_is_empty():
    scene = BinScene(11)
    scene.refills = False
    scene.fill(30)
    pipeline, failures, results = calibrated_pipeline(scene, part_height_mm=20), [], []
    while isinstance(aim := look(pipeline, scene.picture(3 * len(results)), failures).found, Aim):
        results.append(scene.pick(aim.x_mm, aim.y_mm)[0])
        failures = [] if results[-1] else [*failures, failed(aim)]
    assert (aim, scene.heap.parts, scene.wall_hits) == ("empty", [], 0)
    assert np.mean(results) > 0.85


@pytest.mark.parametrize("shape", [Shape.CYLINDER, Shape.RING, Shape.BLOCK])
def test_one_part_is_not_empty_and_none_is_in_any_light(shape):
    scene = BinScene(5, shape)
    pipeline = calibrated_pipeline(scene)
    for t_s, gain in ((17, 1.0), (40, 0.6), (52, 1.15)):
        scene.fill(1)
        assert isinstance(look(pipeline, cv2.convertScaleAbs(scene.picture(t_s), alpha=gain)).found, Aim)
        scene.fill(0)
        assert look(pipeline, cv2.convertScaleAbs(scene.picture(t_s), alpha=gain)).found == "empty"


def test_a_spot_that_failed_is_avoided_until_the_picture_there_changes():
    scene = BinScene(4)
    pipeline = calibrated_pipeline(scene)
    first = look(pipeline, scene.picture(0)).found
    failure = failed(first)
    scene.lighting = Lighting(flicker=0.15)
    second = look(pipeline, scene.picture(30), [failure])
    assert not second.comparison.changed
    assert np.hypot(second.found.x_mm - first.x_mm, second.found.y_mm - first.y_mm) > 8
    scene.fill()
    assert look(pipeline, scene.picture(30), [failure]).comparison.changed == {failure.spot.pick_id}


def test_a_part_that_fails_everywhere_blocks_and_is_not_called_empty():
    scene = BinScene(4)
    scene.fill(1)
    pipeline, failures = calibrated_pipeline(scene), []
    while isinstance(aim := look(pipeline, scene.picture(0), failures).found, Aim):
        failures.append(failed(aim))
        assert len(failures) < 48
    assert aim == "unreachable"


@given(st.floats(-200, 900), st.floats(-200, 700), st.floats(-40, 40), st.floats(15, 130))
def test_no_pixel_height_or_correction_aims_outside_the_margin(pipeline, x_px, y_px, correction_mm, z_mm):
    bin = pipeline.site.bin.model_copy(update={"correction_mm": (correction_mm, -correction_mm)})
    pipeline.touch(Contacts(contacts=[(400, -60, z_mm)]))
    aim_mm = pipeline.aims_mm(bin, np.array([[x_px, y_px]]))[0][0]
    pipeline.touch(Contacts())
    assert (abs(aim_mm - BIN_IN_BASE_MM[:2]) < np.subtract(HALF_BIN_MM, 10) + 0.7).all()


def test_contact_heights_correct_the_aim_on_a_heap(scene, pipeline):
    top_mm = BIN_IN_BASE_MM + np.array([100, 70, 80])

    def error_mm():
        return np.linalg.norm(pipeline.aims_mm(pipeline.site.bin, scene.pixels(top_mm))[0] - top_mm[:2])

    uncorrected_mm = error_mm()
    pipeline.touch(Contacts(contacts=[(top_mm[0] - 20, top_mm[1], top_mm[2])]))
    assert error_mm() < 1.5 < 14 < uncorrected_mm
    pipeline.touch(Contacts())


@pytest.mark.parametrize(
    ("shift_px", "turn_deg"), [((5, 0), 0), ((0, -5), 0), ((60, 0), 0), ((25, 40), 0), ((0, 0), 2)]
)
def test_a_bin_that_moved_is_noticed(scene, pipeline, shift_px, turn_deg):
    warp = cv2.getRotationMatrix2D((320, 240), turn_deg, 1) + np.c_[np.zeros((2, 2)), shift_px]
    moved = cv2.warpAffine(scene.picture(9), warp, (640, 480), borderMode=cv2.BORDER_REPLICATE)
    assert look(pipeline, moved).found == "moved"


def test_a_tremor_is_tolerated_and_darkness_or_another_size_is_not(scene, pipeline):
    picture = scene.picture(21)
    assert isinstance(look(pipeline, np.roll(picture, 1, axis=1)).found, Aim)
    assert look(pipeline, picture // 40).found == "blocked"
    assert look(pipeline, cv2.resize(picture, (800, 600))).found == "resized"


@pytest.mark.parametrize("place_mm", [(0, 0), (-110, 80), (110, -80), (-100, -85)])
def test_the_arm_blocks_wherever_it_is(scene, pipeline, place_mm):
    scene.arm_mm = BIN_IN_BASE_MM + np.array([*place_mm, 160])
    picture, scene.arm_mm = scene.picture(5), None
    assert look(pipeline, picture).found == "blocked"


def test_a_thin_arm_blocks_wherever_it_crosses_the_rim(scene, pipeline):
    views = set()
    for x_mm in range(-100, 100, 13):
        scene.rod_mm = BIN_IN_BASE_MM + np.array([x_mm, 0, 60])
        picture, scene.rod_mm = scene.picture(5), None
        views.add(pipeline.site.watch.view(picture))
    assert views == {"blocked"}


def test_what_was_seen_to_move_blocks_until_it_is_still_though_less_of_it_shows():
    def moves(x, height):
        picture = np.full((150, 200, 3), 60, np.uint8)
        picture[50 : 50 + height, x : x + 6] = 200
        return motion.moves(picture, next(times_s))

    motion, times_s = Motion((0, 0, 200, 150)), count(0, 0.1)
    assert not any(moves(x, height=4) for x in range(20, 32, 3)), "it is too little to begin with"
    assert [moves(x, height=12) for x in range(32, 41, 3)][-1]
    assert all(moves(x, height=4) for x in range(41, 56, 3))
    assert not moves(53, height=4)


def test_a_part_beside_the_rim_is_no_thin_arm_even_if_only_the_inner_edge_shows(scene, pipeline):
    bin, empty = pipeline.site.bin, np.full((480, 640, 3), 200, np.uint8)
    inside = cv2.fillPoly(np.zeros((480, 640), np.uint8), [np.int32(bin.outline.rim_px)], 1) > 0
    empty[inside] = 90
    watch, part, arm = Watch(bin.model_copy(update={"empty_jpeg": keep_picture(empty)})), empty.copy(), empty.copy()
    part[:150, 300:324], arm[:150, 300:324] = 200, 140
    assert (watch.view(part), watch.view(arm)) == ("clear", "blocked")


@pytest.mark.parametrize("size", [(203, 150), (250, 187)])
def test_no_candidate_lies_outside_the_picture(scene, pipeline, size):
    uncalibrated, picture = PickPipeline(pipeline.model, PickSettings(candidates=100)), scene.picture(0)
    for x, y in np.ndindex(4, 3):
        cut = np.ascontiguousarray(picture[120 + 17 * y :, 130 + 23 * x :][: size[1], : size[0]])
        pixels = np.array([each["pixel"] for each in uncalibrated.process(Frame(0.0, 0, cut))["candidates"]])
        assert ((pixels >= 0) & (pixels <= np.subtract(size, 1))).all()


def test_a_peak_is_found_between_the_cells():
    y, x = np.indices((9, 9))
    heat = HeatMap(-((x - 4.3) ** 2 + (y - 2.8) ** 2).astype(np.float32), np.array([3.5, 3.5]), np.array([8.0, 8.0]))
    assert heat.peaks(np.ones((9, 9), bool), 5)[0].tolist() == [pytest.approx([3.5 + 8 * 4.3, 3.5 + 8 * 2.8], abs=0.01)]


def test_a_robot_waits_for_no_list_of_candidates_and_the_result_that_follows_is_the_usual_one(scene, pipeline):
    frame = Frame(0.0, 0, scene.picture(0))
    usual = to_json(pipeline.process(Frame(0.0, 0, frame.image)))
    with patch.object(pipeline.scorer, "heat_map", wraps=pipeline.scorer.heat_map) as heat_map:
        with patch.object(pipeline, "_candidates", side_effect=AssertionError):
            assert isinstance(choose(pipeline, frame, [], "best", 0).found, Aim)
        assert to_json(pipeline.process(frame)) == to_json(pipeline.chosen_from[1]) == usual
    assert heat_map.call_count == 1


def test_a_snapshot_carries_the_calibration_to_another_pipeline(scene, pipeline):
    other, picture = PickPipeline(pipeline.model, PickSettings()), scene.picture(0)
    other.restore(pipeline.snapshot())
    assert look(other, picture) == look(pipeline, picture)
