"""Simulated inputs, in the forms that users bring."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import asdict
from itertools import cycle, islice

import cv2
import numpy as np
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_typestore
from scipy.signal import resample_poly
from scipy.spatial.transform import Rotation

from cellsense.app.database import DATABASE
from cellsense.app.events.log import TABLES
from cellsense.core.clock import utc
from cellsense.core.encoding import to_json
from cellsense.inference.points.coco import ANNOTATIONS, Label, Labels, as_keypoints, coco_document
from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emg.dataset import cued_hold
from cellsense.simulator.emg.signal import RATE_HZ, Wearer
from cellsense.simulator.force.signal import touches
from cellsense.simulator.pick.commissioning import POSE_KEYS, hold_board, tool_poses
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.points.scene import NAMES, ArmScene
from tests.pick.past import store_service
from tests.points import other_tools

SEED = 23
GRAVITY_M_S2 = 9.80665
INTENTS = ["relax", "close", "pinch", "wave"]
FOREIGN_COLUMNS = "t_s=Time:ms,ax=AccX:g,ay=AccY:g,az=AccZ:g,gx=GyroX:deg/s,gy=GyroY:deg/s,gz=GyroZ:deg/s"
GEOMETRY = {
    "angles": {"elbow": {"points": ["upper_shoulder", "upper_elbow", "fore_elbow", "fore_wrist"]}},
    "distances": {"forearm": {"points": ["fore_elbow", "fore_wrist"]}},
}


def imu_readings(count):
    """Times, accelerations with gravity, turn rates, and quaternions as x, y, z, w."""
    samples = [sample for sample, _ in islice(strokes(SEED), count)]
    turns = Rotation.from_quat([sample.quaternion for sample in samples], scalar_first=True)
    accelerations = turns.inv().apply([0, 0, GRAVITY_M_S2]) + np.array([sample.linear_m_s2 for sample in samples])
    rates = np.array([sample.gyro_rad_s for sample in samples])
    return np.array([sample.t_s for sample in samples]), accelerations, rates, turns.as_quat()


def foreign_table(path, readings):
    """With a title, semicolons, decimal commas, other names and units, and no quaternion."""
    times_s, accelerations, rates, _ = readings
    rows = np.c_[times_s * 1000, accelerations / GRAVITY_M_S2, np.degrees(rates)]
    lines = [";".join(f"{number:.5f}" for number in row).replace(".", ",") for row in rows]
    path.write_text("\n".join(["Log of the hand unit", "", "Time;AccX;AccY;AccZ;GyroX;GyroY;GyroZ", *lines, ""]))
    return path


def imu_bag(path, readings):
    store = get_typestore(Stores.ROS1_NOETIC)
    imu, types, unknown = "sensor_msgs/msg/Imu", store.types, np.zeros(9)
    vector, quaternion = types["geometry_msgs/msg/Vector3"], types["geometry_msgs/msg/Quaternion"]
    with Writer(path) as bag:
        connection = bag.add_connection("/imu/data", imu, typestore=store)
        for t_s, acceleration, rate, turn in zip(*readings, strict=True):
            time_ns = round((t_s + 1) * 1e9)
            header = types["std_msgs/msg/Header"](0, types["builtin_interfaces/msg/Time"](*divmod(time_ns, 10**9)), "")
            message = types[imu](
                header, quaternion(*turn), unknown, vector(*rate), unknown, vector(*acceleration), unknown
            )
            bag.write(connection, time_ns, store.serialize_ros1(message, imu))
    return path


def finger_samples(count):
    return [
        {"t_s": frame.t_s, "pdc": frame.pdc} | {f"e{number}": each for number, each in enumerate(frame.electrodes, 1)}
        for frame in islice(touches(SEED), count)
    ]


def cues(path, rounds, rate_hz=RATE_HZ):
    """A hold of 1.5 s for each intent in each round."""
    wearer, rows = Wearer(SEED), []
    for intent in INTENTS * rounds:
        counts = resample_poly(cued_hold(wearer, intent, 1.5).signal.counts.astype(float), rate_hz, RATE_HZ)
        rows += [f"{','.join(map(str, row))},{intent}" for row in counts.round().astype(int).tolist()]
    header = ",".join(["t_s", *(f"emg{channel}" for channel in range(8)), "intent"])
    path.write_text("\n".join([header, *(f"{number / rate_hz:.4f},{row}" for number, row in enumerate(rows)), ""]))
    return path


def depth_files(folder, count):
    folder.mkdir()
    frame = BinScene(SEED).frame_with_depth(0)
    for number in range(count):
        cv2.imwrite(folder / f"{number}.jpg", frame.image)
        cv2.imwrite(folder / f"{number}.depth.png", frame.depth)
    (folder / "intrinsics.json").write_text(json.dumps(asdict(frame.intrinsics)))
    return folder


def arm_video(path, count):
    scene, video = ArmScene(SEED), cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480))
    for number in range(count):
        video.write(scene.picture(number / 30))
    video.release()
    return path


def board_poses(count):
    """The simulated cobot's poses, each shifted a little so that none repeats."""
    poses = np.array(list(islice(cycle(tool_poses()), count)))
    poses[:, :3] += np.random.default_rng(SEED).uniform(-20, 20, (count, 3))
    return poses.round(5).tolist()


def board_photos(count):
    """The empty bin's scene with the board in each pose: pairs of a pose and its photo."""
    scene = BinScene(SEED)
    scene.fill(0)
    for pose in board_poses(count):
        hold_board(scene, pose)
        yield pose, scene.picture(0)


def photos_with_poses(folder, count):
    folder.mkdir()
    rows = [",".join(POSE_KEYS)]
    for number, (pose, photo) in enumerate(board_photos(count)):
        cv2.imwrite(folder / f"{number}.jpg", photo)
        rows.append(",".join(map(str, pose)))
    (folder / "poses.csv").write_text("\n".join([*rows, ""]))
    return folder


def coco(folder, names, pictures, keypoints):
    for picture in pictures:
        other_tools.copy(picture, folder / picture.name)
    labels = [Label(picture.name, 640, 480, points) for picture, points in zip(pictures, keypoints, strict=True)]
    (folder / ANNOTATIONS).write_bytes(to_json(coco_document(Labels(names, labels))))


LABEL_WRITERS = {
    "COCO": coco,
    "DeepLabCut": other_tools.deeplabcut,
    "YOLO pose": other_tools.yolo,
    "labelme": other_tools.labelme,
    "CVAT": other_tools.cvat,
}


def label_archives(folder, count):
    """For each tool, its name and a zip. Each has other pixels, since a picture that comes twice is kept once."""
    scene = ArmScene(SEED)
    images = [scene.picture(t_s) for t_s in range(count)]
    keypoints = np.array([as_keypoints(truth.points, truth.visible) for truth in map(scene.truth, range(count))])
    pictures = [folder / f"arm{number}.jpg" for number in range(count)]
    for brighter, (tool, write) in enumerate(LABEL_WRITERS.items()):
        for picture, image in zip(pictures, images, strict=True):
            cv2.imwrite(picture, cv2.convertScaleAbs(image, beta=2 * brighter))
        write(folder / tool, list(NAMES), pictures, keypoints)
        yield tool, folder / shutil.make_archive(str(folder / tool), "zip", folder / tool)


def used_state(state, attempts, events):
    """Pick attempts, an alarm for every hundred of them, and events."""
    store_service(state, attempts, time.time())
    fields = {"time_utc": utc(time.time()), "source": "cell", "event": "cell_stopped", "t_s": 0.0, "topic": "events"}
    rows = [(number, to_json(fields | {"number": number, "seq": number})) for number in range(1, events + 1)]
    with closing(sqlite3.connect(state / DATABASE)) as database, database:
        database.executescript(";".join(TABLES))
        database.executemany("INSERT INTO events VALUES (?, ?)", rows)
