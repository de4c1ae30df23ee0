import asyncio
import time
from functools import partial
from itertools import chain, repeat

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cellsense.app.workflows.force.mount import MountChecker
from cellsense.app.workflows.force.poses import Rig, from_turns
from cellsense.app.workflows.force.tracker import Tracker
from cellsense.core.commands import Refused
from cellsense.inference.force.pipeline import TrackerSettings
from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.force.tracker import FINGER_TOPIC, PLATE_TOPIC, facing, pose_message, publish_poses
from cellsense.simulator.ros import MockRosbridge
from tests.force.rig import FIRM, FRAMES, degrees, until, with_noise
from tests.harness import in_background, wait_for

PAD, TIP = np.array([0, 0, 1]), np.array([-0.6, 0, 0.8])


def about_x(angle_deg):
    return Rotation.from_euler("x", angle_deg, degrees=True).as_quat(scalar_first=True)


def test_the_label_is_the_third_column_of_the_fingers_inverse_times_the_plate():
    plate, mount = (Rotation.from_rotvec(vector) for vector in ([0.3, -1.1, 0.7], [2.0, 0.4, -0.9]))
    rig = Rig([90, 20, -35])
    rig.plate.add(1.0, plate.as_quat(scalar_first=True))
    rig.mount.add(1.0, mount.as_quat(scalar_first=True))
    finger = mount * Rotation.from_euler("xyz", [90, 20, -35], degrees=True)
    assert rig.direction(1.0) == pytest.approx((finger.as_matrix().T @ plate.as_matrix())[:, 2], abs=1e-4)


@pytest.mark.parametrize(
    ("stamp_s", "tilt_deg"),
    [(0.9985, 0), (1.0015, 0), (1.01, 5), (1.0215, 10), (0.997, None), (1.05, None), (1.103, None)],
)
def test_a_frame_takes_a_pose_within_2_ms_or_one_between_close_neighbours(stamp_s, tilt_deg):
    rig = Rig([0, 0, 0])
    for at_s, quaternion in [(1.02, -about_x(10)), (1.0, about_x(0)), (1.1, about_x(50))]:  # out of order, and as -q
        rig.plate.add(at_s, quaternion)
    rig.mount.add(stamp_s, about_x(0))
    direction = rig.direction(stamp_s)
    assert (direction and round(degrees(direction, PAD))) == tilt_deg


@pytest.mark.parametrize("true_offset", [(90, 0, 0), (0, 0, 180), (0, 90, 0), (-40, 25, 100)])
def test_two_guided_presses_find_a_wrong_offset_and_suggest_the_right_one(true_offset):
    def check(offset):
        checker, seen = MountChecker(from_turns(offset)), from_turns(offset).T @ from_turns(true_offset)
        checker.check("pad", [seen @ PAD])
        return checker.check("tip", [seen @ TIP])

    wrong = check((0, 0, 10))
    assert not wrong.good
    assert from_turns(wrong.mount_offset_deg) == pytest.approx(from_turns(true_offset), abs=0.01)
    assert check(wrong.mount_offset_deg).good


def test_a_guided_press_is_refused_out_of_order_unsteady_or_untilted():
    checker = MountChecker(np.eye(3))
    with pytest.raises(Refused, match="pad first"):
        checker.check("tip", [TIP])
    with pytest.raises(Refused, match="hold it still"):
        checker.check("pad", [PAD, TIP])
    checker.check("pad", [PAD])
    with pytest.raises(Refused, match="tilt it"):
        checker.check("tip", [PAD])
    with pytest.raises(Refused, match="hold it still"):
        checker.check("pad", [PAD, TIP])
    with pytest.raises(Refused, match="pad first"):  # the refused press has outdated the one before
        checker.check("tip", [TIP])


async def test_a_tracker_says_what_is_wrong_until_poses_come_and_a_mount_without_a_topic_stands_still():
    rig = Rig([0, 0, 0])
    async with MockRosbridge.serve() as ros:
        tracker = Tracker("tracker", TrackerSettings(url=ros.url, plate=PLATE_TOPIC), rig)
        following = asyncio.create_task(tracker.run())
        await until(
            lambda: "expected geometry_msgs/PoseStamped" in (tracker.problem or ""),
            lambda: ros.publish(PLATE_TOPIC, {"data": "hello"}),
        )
        await until(lambda: not tracker.problem, lambda: publish_poses(ros, TIP, 5.0))
        following.cancel()
    assert rig.direction(5.0) == pytest.approx(TIP)


async def test_a_tracker_names_a_silent_topic_and_follows_it_once_it_is_published():
    rig = Rig([0, 0, 0])
    async with MockRosbridge.serve() as ros:
        tracker = Tracker("tracker", TrackerSettings(url=ros.url, plate=PLATE_TOPIC, finger=FINGER_TOPIC), rig)
        following = asyncio.create_task(tracker.run())
        plate_alone = partial(ros.publish, PLATE_TOPIC, pose_message(facing(TIP), 5.0))
        await until(lambda: f"nothing on {FINGER_TOPIC}" in (tracker.problem or ""), plate_alone)
        await until(lambda: rig.direction(5.0), lambda: publish_poses(ros, TIP, 5.0))
        following.cancel()
    assert rig.direction(5.0) == pytest.approx(TIP)


def test_poses_pushed_over_the_api_label_a_serial_fingers_frames(tmp_path, start_cell):
    def push(late_s=0.0):
        stamps = time.time() - late_s + np.arange(-0.5, 0.5, 0.02)
        poses = [{"quaternion": facing([0, -0.8, 0.6]), "stamp_s": stamp_s} for stamp_s in stamps]
        cell.call("pipelines/force/poses", plate=poses)
        return cell.call("pipelines/force/collection")

    playing = [FRAMES[0]]
    with in_background(BioTacEmulator(tmp_path / "port", with_noise(chain.from_iterable(repeat(playing))))):
        cell = start_cell(f"""
            [devices.biotac]
            driver = "biotac"
            port = "{tmp_path / "port"}"
            [pipelines.force]
            device = "biotac"
            mount_offset_deg = [90, 0, 0]
        """)
        wait_for(lambda: "no poses have arrived" in cell.call("pipelines/force/collection")["problem"])
        wait_for(lambda: "s behind the frames" in push(late_s=100)["problem"])
        wait_for(lambda: push()["finger"]["rest"])
        playing[0] = FIRM
        collection = wait_for(lambda: (now := push())["presses"] and now["direction"] and not now["problem"] and now)
        assert collection["direction"] == pytest.approx([0, 0.6, 0.8], abs=1e-4)
        assert np.argwhere(collection["coverage"]).tolist() == [[2, 2]]
        assert collection["finger"]["fitted"] is True
        assert collection["recorded"]["presses"] == 0
        assert cell.post("pipelines/force/poses", plate=[{"quaternion": [0, 0, 0, 0]}]).status_code == 422
        cell.call("pipelines/force/stop")
        assert "while it gets no samples (paused" in cell.post("pipelines/force/tare").text
