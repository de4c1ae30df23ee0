"""`cellsense calibrate` with other targets than a chessboard, its table of poses, and `cellsense board`."""

import json
import re

import cv2
import numpy as np
import PIL.Image
import pytest
from scipy.spatial.transform import Rotation

from cellsense.app.cli.calibrate import calibrate
from cellsense.core.errors import InputError
from cellsense.inference.calibration.files import printable
from cellsense.inference.calibration.pose_table import read_poses
from cellsense.inference.calibration.poses import matrices
from cellsense.inference.calibration.targets import Target
from cellsense.simulator.pick.commissioning import hold_board, tool_poses
from cellsense.simulator.pick.scene import BIN_IN_BASE_MM, BinScene
from tests.harness import cellsense

POSE = [420.5, -60.25, 130.0, 0.3, 2.9, -0.2]
TURN = Rotation.from_rotvec(POSE[3:])


def test_the_real_charuco_photos_give_the_owners_focal_length(real_data):
    board = ["--charuco", "7x5", "--square-mm", "30", "--marker-mm", "22", "--dictionary", "4x4_50"]
    [found] = cellsense("calibrate", real_data / "pick/charuco", *board).lines
    assert found["fx"] == pytest.approx(898.3, rel=0.01)


def test_the_real_camera_on_a_tool_is_where_its_owners_found_it(real_data):
    photos, board = real_data / "pick/handeye", ["--board", "11x8", "--square-mm", "10"]
    [found] = cellsense("calibrate", photos, *board, "--poses", photos / "poses.csv", "--on-tool").lines
    assert np.linalg.norm(np.subtract(found["camera_mm"], (30.2, -76.6, -149.7))) < 3
    assert found["residual_mm"] <= 3


def test_photos_of_a_partly_hidden_board_and_their_poses_place_a_fixed_camera(tmp_path, capfd):
    scene, rows = BinScene(1), ["x_m,y_m,z_m,rx,ry,rz"]
    scene.fill(0)
    for number, pose in enumerate(tool_poses()[:12], 1):
        hold_board(scene, None if number == 3 else pose)
        photo = scene.picture(0)
        cv2.line(photo, (320, 480), (320, 240), (60, 60, 60), 50)  # the arm
        cv2.imwrite(tmp_path / f"{number}.jpg", photo)
        rows.append(",".join(map(str, np.divide(pose, [1000, 1000, 1000, 1, 1, 1]))))
    (poses := tmp_path / "poses.csv").write_text("\n".join(rows))
    options = {"charuco": "7x5", "square_mm": 30, "poses": poses}
    calibrate([tmp_path], out=tmp_path / "lens.json", **options)
    found = json.loads(capfd.readouterr().out)
    assert found["camera_mm"] == pytest.approx(BIN_IN_BASE_MM + scene.optics.position_mm, abs=2)
    assert found["skipped"] == ["3.jpg"]

    with pytest.raises(InputError, match="Leave --on-tool out"):
        calibrate([tmp_path], on_tool=True, lens=tmp_path / "lens.json", **options)
    for text, complaint in (
        ("\n".join(rows[:-1]), "11 poses for 12 photos"),
        (f"file,{rows[0]}\nC:\\photos\\1.JPG,{rows[1]}\n001,{rows[2]}", "two poses for 001"),
        (f"file,{rows[0]}\nother.jpg,{rows[1]}", "names none of the photos"),
    ):
        poses.write_text(text)
        with pytest.raises(InputError, match=complaint):
            calibrate([tmp_path], **options)


@pytest.mark.parametrize(
    ("header", "numbers", "notation"),
    [
        ("x_mm,y_mm,z_mm,rx,ry,rz", POSE, None),
        ("X [m],Y [m],Z [m],Rx [deg],Ry [deg],Rz [deg]", [0.4205, -0.06025, 0.13, *TURN.as_rotvec(degrees=True)], None),
        ("x,y,z,qw,qx,qy,qz", [*POSE[:3], *TURN.as_quat(scalar_first=True)], None),
        ("X,Y,Z,A,B,C", [*POSE[:3], *TURN.as_euler("ZYX", degrees=True)], None),
        ("X,Y,Z,W,P,R", [*POSE[:3], *TURN.as_euler("xyz", degrees=True)], None),
        ("x,y,z,roll,pitch,yaw", [*POSE[:3], *TURN.as_euler("xyz")], None),
        ("x,y,z,a,b,c", [*POSE[:3], *TURN.as_euler("ZYZ", degrees=True)], "zyz_deg"),
        ("x,y,z,rx,ry,rz", [*POSE[:3], *TURN.as_euler("XYZ", degrees=True)], "xyz_deg"),
    ],
)
def test_poses_are_read_as_robots_write_them(tmp_path, header, numbers, notation):
    (path := tmp_path / "poses.csv").write_text(f"{header}\n{','.join(map(str, numbers))}\n")
    table = read_poses(path, notation)
    assert matrices(table.poses[0], table.notation) == pytest.approx(matrices(POSE))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"charuco": "7x5", "marker_mm": 31}, "do not fit in squares"),
        ({"charuco": "12x9"}, "needs 54 markers"),
        ({"charuco": "7x5", "dictionary": "4x4"}, "expected one of 4x4_50"),
        ({"charuco": "7x5", "board": "8x6"}, "name one target"),
        ({"on_tool": True}, "need the robot's --poses"),
    ],
)
def test_a_target_that_cannot_be_is_refused(tmp_path, options, complaint):
    with pytest.raises(InputError, match=complaint):
        calibrate([tmp_path], **options)


def test_a_board_of_the_older_layout_is_found_too():
    older = cv2.aruco.CharucoBoard((7, 6), 30, 22, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
    older.setLegacyPattern(True)
    picture = cv2.cvtColor(older.generateImage((640, 560), marginSize=40), cv2.COLOR_GRAY2BGR)
    assert len(Target(size="7x6").find(picture).numbers) == 30


def test_the_board_to_print_has_its_true_size_on_a4(monkeypatch):
    pages, save = [], PIL.Image.Image.save
    monkeypatch.setattr(PIL.Image.Image, "save", lambda page, *a, **k: pages.append(page) or save(page, *a, **k))
    width_pt, height_pt = map(float, re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+) ]", printable(Target())).groups())
    assert np.multiply((width_pt, height_pt), 25.4 / 72) == pytest.approx((297, 210))
    corners_px = np.array(Target().find(np.array(pages[0].convert("RGB").reduce(4))).pixels)
    assert np.ptp(corners_px, axis=0) * 4 * 297 / pages[0].width == pytest.approx((150, 90), abs=0.1)
