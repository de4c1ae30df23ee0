"""The fit of a camera to a robot's poses, on corners that are computed and not found in pictures."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cellsense.core.errors import InputError
from cellsense.inference.calibration.hand_eye import Evidence, fit_hand_eye
from cellsense.inference.calibration.lens import Lens, View
from cellsense.inference.calibration.poses import matrices, moved, vector_pose
from cellsense.inference.calibration.targets import Target
from cellsense.simulator.pick.commissioning import BOARD_PLACES

LENS = Lens(fx=900, fy=902, cx=330, cy=235, distortion=[-0.2, 0.08, 0, 0, 0], width=640, height=480)
CAMERA = matrices([5, -3, 600, 3.12, 0.03, 0.02])
ON_TOOL = matrices([14, -9, -22, 0.02, 3.11, 0.03])
FACE_UP = matrices([0, 0, 0, np.pi, 0, 0])
FLOOR_MM = np.array([(x, y, 0) for x in (-125, 125) for y in (-90, 90)])
PLACES = np.array(BOARD_PLACES, float)


def evidence(places=PLACES, target=Target(), noise_px=0.1, on_tool=ON_TOOL, **facts):  # noqa: B008
    rng, boards = np.random.default_rng(0), matrices(places, "rpy_deg")
    seen = moved(np.pad(target.corners_mm, ((0, 0), (0, 1))), np.linalg.inv(CAMERA) @ boards @ FACE_UP)
    pixels = [LENS.distort((corners / corners[:, 2:] @ LENS.matrix.T)[:, :2]) for corners in seen]
    views = [View(target.corners_mm, each + rng.normal(0, noise_px, each.shape)) for each in pixels]
    errors = matrices(rng.normal(0, [0.1] * 3 + [2e-4] * 3, (len(places), 6)))
    poses = vector_pose(boards @ np.linalg.inv(on_tool) @ errors)
    return Evidence(target, (640, 480), views, poses, **facts)


def worst_aim_mm(hand_eye):
    seen = moved(FLOOR_MM, np.linalg.inv(CAMERA))
    pixels = LENS.distort((seen / seen[:, 2:] @ LENS.matrix.T)[:, :2])
    return hand_eye.mapping(np.eye(4)).residuals_mm(pixels, FLOOR_MM).max()


def problem(evidence):
    hand_eye, findings = fit_hand_eye(evidence)
    assert hand_eye is findings.camera_mm is None
    return findings.problem


def as_euler(poses, axes):
    return np.c_[poses[:, :3], Rotation.from_rotvec(poses[:, 3:]).as_euler(axes, degrees=True)]


@pytest.mark.parametrize("short_rad", [0, 1e-9, 9e-6, 2e-5, 1e-3, np.pi])
def test_a_tool_that_points_straight_down_keeps_its_pose_as_a_vector(short_rad):
    """Half a turn is where a rotation vector is hardest to find."""
    axes = np.r_[np.eye(3), [(0.6, 0.8, 0), (0.6, -0.8, 0), (0, -0.6, 0.8), (-1 / 3, 2 / 3, -2 / 3)]]
    tools = matrices(np.c_[axes, axes * (np.pi - short_rad)])
    assert matrices(vector_pose(tools)) == pytest.approx(tools, abs=5e-5)


def test_a_single_marker_calibrates_lens_and_pose():
    hand_eye, findings = fit_hand_eye(evidence(target=Target(kind="marker", marker_mm=60)))
    assert hand_eye.lens.fx == pytest.approx(LENS.fx, rel=0.01)
    assert worst_aim_mm(hand_eye) < 1
    assert not findings.on_tool


def test_a_chessboard_may_be_numbered_from_any_corner():
    given = evidence(target=Target(kind="chessboard", size="5x5"))
    for number, view in enumerate(given.views):
        view.pixels[:] = np.rot90(view.pixels.reshape(5, 5, 2), number % 4).reshape(-1, 2).copy()
    hand_eye, findings = fit_hand_eye(given)
    assert worst_aim_mm(hand_eye) < 1
    assert not findings.outliers


def test_euler_angles_are_read_as_named_and_wrong_poses_are_left_out():
    given = evidence()
    given.poses[2, 0] += 40
    given.poses[9] = given.poses[3] + 1
    hand_eye, findings = fit_hand_eye(replace(given, poses=as_euler(given.poses, "ZYX"), notation="zyx_deg"))
    assert findings.outliers == [2, 9]
    assert worst_aim_mm(hand_eye) < 1


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda poses: poses * [1e-3, 1e-3, 1e-3, 1, 1, 1], "in metres"),
        (lambda poses: poses / [25.4, 25.4, 25.4, 1, 1, 1], "in inches"),
        (lambda poses: poses * [1.2, 1.2, 1.2, 1, 1, 1], "1.2 times as large"),
        (lambda poses: np.c_[poses[:, :3], np.degrees(poses[:, 3:])], "seem to be vector_deg"),
        (lambda poses: as_euler(poses, "xyz"), "seem to be rpy_deg"),
        (lambda poses: as_euler(poses, "ZYZ"), "seem to be zyz_deg"),
        (lambda poses: vector_pose(np.linalg.inv(matrices(poses))), "seems to be on the tool"),
        (lambda poses: np.roll(poses, -1, axis=0), "the pose before its own"),
        (lambda poses: poses[np.random.default_rng(0).permutation(15)], "do not fit the pictures"),
        (lambda poses: poses[:, [1, 0, 2, 3, 4, 5]], "of one tool in one frame"),
        (lambda poses: poses + np.random.default_rng(0).normal(0, [5, 5, 5, 0, 0, 0], (15, 6)), "stand still"),
        (lambda poses: poses + (np.arange(15) > 11)[:, None] * [12, 0, 0, 0, 0, 0], "from number 13 on"),
        (lambda poses: poses + (np.arange(15) > 6)[:, None] * [0, 20, 0, 0, 0, 0], "firmly held|moved"),
    ],
)
def test_poses_that_do_not_belong_to_the_pictures_are_refused_with_the_cause(spoil, cause):
    given = evidence()
    assert re.search(cause, problem(replace(given, poses=spoil(given.poses), on_tool=False)))


def test_small_euler_angles_are_not_taken_for_a_rotation_vector():
    given = evidence(on_tool=np.eye(4))
    poses = as_euler(given.poses, "xyz") * [1, 1, 1, *[np.pi / 180] * 3]
    assert "seem to be rpy " in problem(replace(given, poses=poses))


def test_a_mirrored_picture_is_refused():
    given = evidence(target=Target(kind="chessboard", size="6x4"))
    for view in given.views:
        view.pixels[:] = ([639, 0] + view.pixels * [-1, 1]).reshape(4, 6, 2)[:, ::-1].reshape(-1, 2)
    assert "mirrored" in problem(given)


@pytest.mark.parametrize(
    ("places", "wanted"),
    [
        (PLACES * [1, 1, 1, 0, 0, 0], "about the base's x, y and z"),
        (PLACES * [1, 1, 1, 0, 0, 1], "about the base's x and y"),
        (PLACES * [1, 1, 1, 1, 0, 0], "about the base's y and z"),
        (np.tile(PLACES[1:5], (4, 1)), "from 4 different poses"),
    ],
)
def test_poses_that_cannot_tell_are_refused_with_those_that_are_wanted(places, wanted):
    assert wanted in problem(evidence(places))


def test_a_fit_from_one_side_of_the_picture_does_not_serve_a_bin_on_the_other():
    places = PLACES * [0.2, 0.2, 0.5, 1, 1, 1] + [-130, 90, 0, 0, 0, 0]
    hand_eye, findings = fit_hand_eye(evidence(places, Target(square_mm=12), noise_px=0.3))
    assert "bottom right" in findings.wanted[-1]
    hand_eye.require_certain_at(FLOOR_MM[1:2], mapping := hand_eye.mapping(np.eye(4)))
    with pytest.raises(InputError, match="low over the bin's corners"):
        hand_eye.require_certain_at(FLOOR_MM * 1.5, mapping)


def test_the_lens_does_not_run_wild_beyond_poses_in_the_middle_of_the_picture():
    hand_eye, _ = fit_hand_eye(evidence(PLACES * [0.3, 0.3, 1, 1, 1, 1], Target(square_mm=10), noise_px=0.3))
    assert abs(hand_eye.lens.distortion[4]) < 1


def test_a_given_lens_is_kept_unless_it_is_another_cameras():
    assert fit_hand_eye(evidence(lens=LENS))[0].lens == LENS
    assert "given lens does not fit" in problem(evidence(lens=LENS.model_copy(update={"fx": 935, "fy": 937})))
