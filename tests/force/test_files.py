from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rosbags.rosbag1 import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.syntouch.protocol import TextParser
from cellsense.inference.force.files import read_frames
from tests.force.rig import FRAMES, syntouch_text
from tests.harness import cellsense

ELECTRODES = tuple(range(3001, 3020))
HEADER = ",".join(["t_s", "pdc", *(f"e{number}" for number in range(1, 20)), "dir_x", "dir_y", "dir_z"])
ROW = ",".join(map(str, ["0.01", 2400, *ELECTRODES, "0.6", 0, "0.8"]))
LOG = f"""[rospy.client][INFO] 2020-02-03 23:59:59,000: init_node
[rosout][INFO] 2020-02-03 23:59:59,990: \npdc: \n2400\nelectrode: \n{ELECTRODES}\nz_dir: \n[[-6.0e-01]\n [ 0.]\n [ 0.8]]
[rospy.rosout][ERROR] 2020-02-03 23:59:59,995: Unable to report\nTraceback (most recent call last):
[rosout][INFO] 2020-02-04 00:00:00,010: \npdc: \n2401\nelectrode: \n{ELECTRODES}
[rosout][INFO] 2020-02-04 00:00:00,020: \npdc: \n2402\nelectrode: \n(3001, 30"""


@pytest.fixture
def read(tmp_path):
    def read(text, name="input.txt", **options):
        (tmp_path / name).write_bytes(text.encode())
        return list(read_frames(tmp_path / name, **options))

    return read


def test_a_spreadsheets_csv_reads_like_a_clean_one(read):
    clean = f"{HEADER}\n{ROW}\n"
    saved = "\ufeff" + clean.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n\r\n")
    [frame] = read(saved, labels=True)
    assert (frame.t_s, frame.pdc, tuple(frame.electrodes), frame.direction) == (0.01, 2400, ELECTRODES, [0.6, 0, 0.8])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("e19", "e20", "the column 'e19' is missing"),
        ("3005", "30o5", "row 2: e5 is '30o5'"),
        ("3005", "5000", "row 2: e5 is 5000"),
        ("0.8", "8", "row 2: dir_x, dir_y, dir_z has length 8.02"),
    ],
)
def test_a_mistake_in_a_csv_is_located(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(f"{HEADER}\n{ROW}\n".replace(old, new), labels=True)


COUNTS = np.array([[frame.t_s, frame.pdc, *frame.electrodes] for frame in FRAMES[:500]])
REST = np.array([0, *COUNTS[0, 1:]])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (COUNTS - REST, "raw counts are needed"),
        (abs(COUNTS - REST), "raw counts are needed"),
        (COUNTS / [1, *[4095] * 20], "raw counts are needed"),
        (COUNTS - REST * (np.arange(21) == 1), "pdc is near zero, as if tared or in kPa"),
        (COUNTS * [1000, *[1] * 20], "rises by 10 a row; expected seconds, not milliseconds"),
        (COUNTS * [0, *[1] * 20], "rises by 0 a row; expected seconds"),
    ],
    ids=["tared", "tared, unsigned", "normalised", "only pdc tared", "milliseconds", "no times"],
)
def test_a_csv_in_other_units_gets_one_refusal(read, values, message):
    rows = [HEADER.removesuffix(",dir_x,dir_y,dir_z"), *(",".join(map(str, row)) for row in values)]
    with pytest.raises(InputError, match=message):
        read("\n".join(rows))


def test_an_endless_line_in_a_pipe_is_refused():
    done = cellsense("infer", "force", "/dev/stdin", input="1 " * 200_000, check=False)
    assert "row 1: longer than the limit" in done.stderr


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_ros_log_is_read_past_its_other_entries_and_a_cut_off_end(read, newline):
    frames = read(LOG.replace("\n", newline))
    assert [(f.t_s, f.pdc, f.direction) for f in frames] == [(0, 2400, [-0.6, 0, 0.8]), (0.02, 2401, None)]


def test_a_damaged_entry_in_a_ros_log_is_located(read):
    with pytest.raises(InputError, match="row 2: found 18 electrodes"):
        read(LOG.replace("3002, ", "", 1))


def test_syntouch_text_gives_each_sensors_channels_past_a_banner_and_a_cut_off_end(read):
    sent = [FRAMES[:3], FRAMES[300:303]]
    frames = read(f"Number of BioTacs: 2\n{syntouch_text(*sent)}3.03 1 4")
    for finger, expected in enumerate(sent, 1):
        found = [(f.pdc, f.electrodes, f.pac, f.tac, f.tdc) for f in frames if f.finger == finger]
        assert found == [(f.pdc, f.electrodes, f.pac, f.tac, f.tdc) for f in expected]


def test_a_captured_line_starts_a_frame_and_a_parity_failure_drops_only_that_sensors(read):
    lines = syntouch_text(FRAMES[:2], FRAMES[:2], FRAMES[:2]).splitlines()
    lines[0] = "0.000000 1 1 17 2602 0 2713 0 2391 0"
    lines[5] = lines[5][:-1] + "1"
    frames = read("\n".join(lines))
    assert [(frame.finger, frame.electrodes[0]) for frame in frames[:2]] == [(1, 2602), (2, 2713)]
    assert [frame.finger for frame in frames[2:]] == [1, 2, 3]


@given(st.lists(st.text("0123456789 .-ne", max_size=24) | st.sampled_from(syntouch_text(FRAMES[:2]).splitlines())))
def test_any_lines_give_whole_frames_or_a_clear_error(lines):
    parser = TextParser()
    for line in lines:
        with suppress(DeviceError):
            assert all(len(frame.electrodes) in (19, 24) for frame in parser.feed(line).values())


def test_infer_reads_syntouch_text_from_a_pipe():
    lines = cellsense("infer", "force", "/dev/stdin", input=syntouch_text(FRAMES[:300])).lines
    assert [len(lines), lines[100]["contact"], lines[-1]["contact"]] == [300, False, True]


def test_a_shadow_hand_bag_gives_each_finger(tmp_path):
    store = get_typestore(Stores.ROS1_NOETIC)
    finger, hand = "sr_robot_msgs/msg/Biotac", "sr_robot_msgs/msg/BiotacAll"
    store.register(get_types_from_msg("int16 pac0\nint16 pac1\nint16 pdc\nint16[] electrodes", finger))
    store.register(get_types_from_msg("std_msgs/Header header\nBiotac[2] tactiles", hand))
    header = store.types["std_msgs/msg/Header"](0, store.types["builtin_interfaces/msg/Time"](7, 500_000_000), "")
    fingers = [store.types[finger](1, 2, pdc, np.array(ELECTRODES, np.int16)) for pdc in (2100, 2200)]
    with Writer(tmp_path / "hand.bag") as bag:
        link = bag.add_connection("/rh/tactile", hand, typestore=store)
        bag.write(link, 10**9, store.serialize_ros1(store.types[hand](header, fingers), hand))
    found = [(f.finger, f.pdc, tuple(f.electrodes), f.pac, f.stamp_s) for f in read_frames(tmp_path / "hand.bag")]
    assert found == [(1, 2100, ELECTRODES, [1, 2], 7.5), (2, 2200, ELECTRODES, [1, 2], 7.5)]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("#ROSBAG V2.0\nnonsense", "a.bag", "is not a usable ROS bag"),
        (LOG.splitlines()[0], "a.log", "holds no complete BioTac frame"),
        ("0.0 1 1 17 2602 0\n0.0 1 1 oops\n", "a.txt", "row 2: expected time, batch, frame"),
        (syntouch_text(FRAMES[:1]), "a.txt", "has no true directions"),
    ],
    ids=["bag", "log", "text", "unlabelled"],
)
def test_an_unusable_file_says_why(read, text, name, message):
    with pytest.raises(InputError, match=message):
        read(text, name, labels=True)
