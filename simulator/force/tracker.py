"""The ROS side of a data-collection rig: a motion tracker's poses, and optionally the hand's own topic."""

import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from cellsense.drivers.ros.bridge import RosMessage
from cellsense.drivers.samples import TactileFrame
from cellsense.inference.force.files import LabelledFrame
from cellsense.simulator.ros import MockRosbridge

PLATE_TOPIC, FINGER_TOPIC, HAND_TOPIC = "/plate/pose", "/finger/pose", "/biotac_pub"
UPRIGHT = (1.0, 0.0, 0.0, 0.0)


def tracked(frames: Iterable[TactileFrame], ros: MockRosbridge) -> Iterator[TactileFrame]:
    """Pass frames on, and as each is taken publish the poses that give its direction, stamped by the wall clock."""
    for frame in frames:
        if isinstance(frame, LabelledFrame) and frame.direction is not None:
            publish_poses(ros, frame.direction, time.time())
        yield frame


def publish_poses(ros: MockRosbridge, direction: Sequence[float], stamp_s: float) -> None:
    ros.publish(FINGER_TOPIC, pose_message(UPRIGHT, stamp_s))
    ros.publish(PLATE_TOPIC, pose_message(facing(direction), stamp_s))


def facing(direction: Sequence[float]) -> list[float]:
    """The quaternion (w, x, y, z) of the shortest turn that takes z to `direction`."""
    x, y, z = direction
    halfway = np.array([1 + z, -y, x, 0])
    return list((halfway / np.linalg.norm(halfway)).tolist())


def pose_message(quaternion: Sequence[float], stamp_s: float) -> RosMessage:
    pose = {"position": dict.fromkeys("xyz", 0.0), "orientation": dict(zip("wxyz", quaternion, strict=True))}
    return {"header": _header(stamp_s), "pose": pose}


def hand_message(frames: Sequence[TactileFrame], stamp_s: float) -> RosMessage:
    """A biotac_sensors/BioTacHand."""
    fingers = [
        {
            "bt_serial": frame.serial or "",
            "bt_position": position,
            "tdc_data": frame.tdc,
            "tac_data": frame.tac,
            "pdc_data": frame.pdc,
            "pac_data": frame.pac,
            "electrode_data": frame.electrodes,
        }
        for position, frame in enumerate(frames, 1)
    ]
    return {"header": _header(stamp_s), "hand_id": "", "bt_data": fingers}


def _header(stamp_s: float) -> RosMessage:
    seconds, nanoseconds = divmod(round(stamp_s * 1e9), 10**9)
    return {"stamp": {"secs": seconds, "nsecs": nanoseconds}, "frame_id": ""}
