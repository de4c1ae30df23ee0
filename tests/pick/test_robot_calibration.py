"""A robot calibrates the real workflow, through the simulated camera."""

import numpy as np
import pytest

from cellsense.app.state import State
from cellsense.core.commands import Conflict, Refused
from cellsense.core.errors import InputError
from cellsense.inference.calibration.poses import matrices, vector_pose
from cellsense.simulator.pick import cobot
from cellsense.simulator.pick.commissioning import BOARD_ON_TOOL, POSE_KEYS, hold_board, tool_poses, touch_points
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from tests.pick.cells import true_lens
from tests.pick.rig import Rig


@pytest.fixture
async def rig(tmp_path):
    rig = Rig(State(tmp_path), BinScene(4), {})
    rig.scene.fill(0)
    rig.frame_s = 0.5
    await rig.restart()
    yield rig
    rig.state.close()


async def second_bin(rig):
    """The scene has one bin, so the other pipeline picks from that too."""
    other = Rig(rig.state, rig.scene, {})
    other.name = "other"
    await other.restart()
    return other


def fields(pose):
    return dict(zip(POSE_KEYS, pose, strict=True))


async def show(rig, pose, reported=None, **request):
    hold_board(rig.scene, pose)
    return await rig.ask("report_pose", **fields(pose if reported is None else reported), **request)


async def touch(rig, points_mm):
    hold_board(rig.scene, None)
    for point, (x_mm, y_mm, z_mm) in enumerate(points_mm):
        await rig.ask("report_touch", point=point, x_mm=x_mm, y_mm=y_mm, z_mm=z_mm)


def worst_aim_mm(rig):
    spots = [(x, y, z) for x in (-125, 0, 125) for y in (-90, 0, 90) for z in (0, 60)]
    points_mm = BIN_IN_BASE_MM + np.array(spots)
    return rig.station.calibration.mapping.residuals_mm(rig.scene.pixels(points_mm), points_mm).max()


async def test_fifteen_poses_aim_within_a_millimetre_in_every_bin_of_the_camera(rig):
    poses = tool_poses()
    rig.lag_s = 1.0
    with pytest.raises(Refused, match="no pose has been reported"):
        await rig.ask("finish_calibration", tool_radius_mm=7)
    for number, pose in enumerate(poses):
        under_way = np.add(pose, (9, 0, 0, 0, 0, 0))  # reported before the arm had arrived
        receipt = await show(rig, pose, under_way if number == 7 else pose, more_follow=4 < number < 14)
        assert (receipt.taken, receipt.poses) == (True, number + 1)
        assert number > 4 or "expected at least 6" in receipt.detail
        assert receipt.ready == (number == 14)
    await rig.restart()
    seen = await rig.ask("poses")
    assert await show(rig, poses[-1]) == receipt
    assert await rig.ask("poses") == seen
    assert seen.findings.outliers == [7]
    assert seen.findings.residuals_mm[7] == pytest.approx(9, abs=1)

    rig.lag_s, points_mm = 0, touch_points(rig.scene)
    for touched, complaint in (
        (points_mm[:4], "3 of the rim's corners"),
        (points_mm / 1000, "in mm"),
        (points_mm + np.array([400, 0, 0]), "corner . lies outside the picture"),
        (points_mm[[0, 1, 3, 2, 4]], "crosses itself"),
        (points_mm[[0, 1, 2, 3, 0]], "z of point 4"),
    ):
        await touch(rig, touched)
        with pytest.raises((Refused, InputError), match=complaint) as refusal:
            await rig.ask("finish_calibration", tool_radius_mm=7)
        assert (await rig.ask("poses")).last_refusal == str(refusal.value)
    await touch(rig, points_mm)
    rig.scene.fill(30)
    with pytest.raises(Refused, match="does not look empty"):
        await rig.ask("finish_calibration", tool_radius_mm=7)
    rig.scene.fill(0)
    await rig.ask("finish_calibration", tool_radius_mm=7)
    hover = await rig.ask("next", request_id=1)
    assert hover.z_limit_mm == hover.z_start_mm
    assert (hover.x_mm, hover.y_mm) == pytest.approx(BIN_IN_BASE_MM[:2], abs=1)
    assert rig.station.calibration is None
    await rig.ask("confirm_calibration")
    assert worst_aim_mm(rig) < 1
    assert rig.station.bin.floor_z_mm == pytest.approx(BIN_IN_BASE_MM[2], abs=1)

    async with rig.station.changing() as stored:
        stored.bin = rig.station.bin.model_copy(update={"correction_mm": (0.5, -0.25)})
    await rig.ask("finish_calibration", tool_radius_mm=7)
    await rig.ask("confirm_calibration")
    assert rig.station.bin.correction_mm == (0.5, -0.25), "the same camera has the same drift"

    other = await second_bin(rig)
    await touch(other, points_mm)
    await other.ask("finish_calibration", tool_radius_mm=7)
    await other.ask("confirm_calibration")
    assert other.station.calibration.mapping == rig.station.calibration.mapping

    await other.ask("begin_calibration")
    assert not (await rig.ask("poses")).visits
    rig.scene.fill()
    assert sum([await rig.pick() for _ in range(3)]) >= 2


async def test_a_pose_is_taken_only_once_the_board_is_seen_there_and_still(rig, monkeypatch):
    first, second = tool_poses()[:2]
    assert "shows no ChArUco board of 7x5" in (await show(rig, None, first)).detail
    assert (await show(rig, first)).taken
    still_there = await rig.ask("report_pose", **fields(second))
    assert "still shows the pose before" in still_there.detail

    async def swinging(camera):
        hold_board(rig.scene, np.add(second, (3 * rig.now_s, 0, 0, 0, 0, 0)))
        return await rig.frame()

    monkeypatch.setattr(rig.devices, "frame", swinging)
    receipt = await rig.ask("report_pose", **fields(second))
    assert (receipt.taken, receipt.poses) == (False, 1)
    seen = await rig.ask("poses")
    assert "kept moving" in seen.last_refusal
    with pytest.raises(Refused, match="send begin_calibration first"):
        await rig.ask("report_pose", **fields(second), rotation="zyx_deg")
    assert (await rig.ask("set_target", target={})).visits
    assert not (await rig.ask("set_target", target={"kind": "marker", "marker_mm": 50})).visits
    with pytest.raises(Conflict):
        await rig.ask("begin_calibration", revision=seen.revision)


async def test_a_camera_on_the_tool_is_noticed_and_needs_the_pose_from_which_it_looks(rig):
    """The board moves before the scene's camera just as it would if it lay still and the camera moved."""
    camera = matrices([*(BIN_IN_BASE_MM + rig.scene.optics.position_mm), 0, 0, 0])
    camera[:3, :3] = rig.scene.optics.rotation.T
    looking = camera @ np.linalg.inv(on_tool := matrices([30, -75, -140, 0.1, 0, 1.5]))
    lying = matrices([*BIN_IN_BASE_MM, 0, 0, 0.4])
    for pose in tool_poses()[1:13]:
        tool = lying @ np.linalg.inv(matrices(pose) @ BOARD_ON_TOOL) @ looking
        await show(rig, pose, reported := vector_pose(tool).tolist(), more_follow=True)
    await show(rig, pose, reported)
    findings = (await rig.ask("poses")).findings
    assert findings.on_tool
    assert findings.camera_mm == pytest.approx(on_tool[:3, 3], abs=2)
    await touch(rig, touch_points(rig.scene))
    with pytest.raises(Refused, match="needs the pose from which it sees the bin"):
        await rig.ask("finish_calibration", tool_radius_mm=7)
    await rig.ask("finish_calibration", tool_radius_mm=7, **fields(vector_pose(looking).tolist()))
    await rig.ask("confirm_calibration")
    assert worst_aim_mm(rig) < 1


async def test_a_lens_is_imported_and_a_calibration_by_hand_serves_the_cameras_other_bins(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(rig.uploads, "path", lambda upload: tmp_path / upload)
    lens, outline = true_lens(rig.scene), {"rim_px": cobot.rim_px(rig.scene), "tool_radius_mm": 7}
    for text, complaint in (
        ("fx: 900", "no lens as"),
        (lens.model_copy(update={"width": 1280}).model_dump_json(), "for pictures of 1280 x 480"),
        (lens.model_copy(update={"fx": 4.2, "fy": 4.2}).model_dump_json(), "in pixels"),
    ):
        (tmp_path / "lens.json").write_text(text)
        with pytest.raises(InputError, match=complaint):
            await rig.ask("import_lens", upload="lens.json")
    (tmp_path / "lens.json").write_text(lens.model_dump_json(), "utf-8-sig")
    await rig.ask("import_lens", upload="lens.json")
    await rig.ask("set_touches", **cobot.touches(rig.scene))

    other = await second_bin(rig)
    for each in (rig, other):
        if each is other:
            await other.ask("use_camera", floor_z_mm=15, rim_z_mm=85)
        await each.ask("set_bin", **outline)
        await each.ask("set_descent", z_start_mm=130, z_limit_mm=15)
        await each.ask("hover", pixel=(320, 240))
        await each.ask("confirm_calibration")
    assert other.station.calibration.mapping == rig.station.calibration.mapping
    assert (await other.ask("poses")).given_lens == lens

    rig.devices["camera"].details["source"] = "another address"
    await rig.restart()
    assert (await rig.ask("poses")).calibrated is None
    await rig.workflow._wizard.same_camera("simulated")
    assert (await rig.ask("poses")).calibrated == "by_hand"
    assert (await rig.ask("calibration")).outline
    assert (await rig.ask("import_lens", upload=None)).optics.lens is None
