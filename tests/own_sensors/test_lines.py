import re
import subprocess
from collections import Counter
from itertools import repeat
from math import degrees
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense.drivers.builders import EmgRows, ImuRows
from cellsense.drivers.columns import Description
from cellsense.drivers.lines.protocol import LineParser
from cellsense.drivers.samples import EmgSample
from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emulators.own_sensor import BOOT_MESSAGES, LinesEmulator, row_of
from tests.devices.rig import connected, split

SKETCH = Path(__file__).parents[2] / "firmware/bno055_lines"


def parsed(*pieces, columns=None, kind=EmgRows):
    parser = LineParser(kind, Description.parse(columns), Counter())
    return [[stamp_s, *row.values()] for piece in pieces for _, stamp_s, row in parser.feed(piece, 0)], parser


def printed(form, header=""):
    return BOOT_MESSAGES + "".join([header, *(form.format(ms=ms, s=ms / 1000) for ms in (1000, 1005, 1010))]).encode()


@pytest.mark.parametrize(
    ("data", "columns"),
    [
        (printed("{s},1.5,-2\r\n", "t_s,emg0,emg1\r\n"), None),
        (printed("{ms}\t1,5\t-2\n", "Time (ms)\tEMG0\tEMG1\n"), None),
        (printed("{ms}  1.5 -2 \r"), "t_s:ms,emg0,emg1"),
        (printed("EMG;-2;1,5;{ms};\n"), "_,emg1,emg0,t_s:ms"),
        (printed("7,{ms},1.5,-2\n"), "t_s=2:ms,emg0=3,emg1=4"),
        (printed("-2,0.0015,{ms}\n", "B,A,Time\n"), "t_s=Time:ms,emg0=A:mV,emg1=B:uV"),
        (printed("millis:{ms}, emg0: 1.5, emg1: -2\n"), "t_s=millis:ms"),
    ],
)
@given(st.lists(st.integers(0, 300), max_size=5))
def test_every_usual_way_of_printing_gives_the_same_rows_however_the_bytes_are_split(data, columns, cuts):
    assert parsed(*split(data, cuts), columns=columns)[0] == [[1.005, 1.5, -2], [1.01, 1.5, -2]]


@pytest.mark.parametrize("half", [b"10", b"1010,1", b"1010,1\n", b"\xff\x00\n", b"Sensor reset, code 3\n"])
def test_half_a_line_gives_no_wrong_row(half):
    lines = [b"%d,11,22\n" % ms for ms in range(1000, 1040, 5)]
    rows, parser = parsed(b"00,11,22\n", *lines[:2], half, *lines[3:], columns="t_s:ms,emg0,emg1")
    assert {row[0] for row in rows} <= {ms / 1000 for ms in range(1000, 1040, 5)}
    assert {tuple(row[1:]) for row in rows} == {(11, 22)}
    assert len(rows) >= 4 and parser.errors["bad_lines"]


@pytest.mark.parametrize(
    ("data", "columns", "cause"),
    [
        (printed("{s},1,2\n"), None, "no line has named the columns"),
        (printed("{ms},1,2\n"), "t_s,emg0,emg1", 'give its unit, as in "t_s:ms"'),
        (printed("{s},1,2,3\n"), "t_s,emg0,emg1", "4 values for 3 described columns"),
        (printed("{s},1,ovf\n"), "t_s,emg0,emg1", "emg1 is 'ovf'"),
        (b"\xe0\x80\xfe" * 1000, None, "check the baud rate"),
    ],
)
def test_lines_that_cannot_be_used_are_explained(data, columns, cause):
    rows, parser = parsed(data, columns=columns)
    assert not rows and cause in parser.problem


def as_an_arduino_prints(sample):
    row = row_of(sample)
    theirs = {"Time": round(row.pop("t_s") * 1000)} | {f"Gyro{axis}": degrees(row.pop(f"g{axis}")) for axis in "xyz"}
    return theirs | row


async def test_a_board_is_read_in_its_own_units_and_comes_back_after_silence_and_a_replug(tmp_path):
    sent = {}
    board = LinesEmulator(tmp_path / "board", (sample for sample, _ in strokes(1)), row=as_an_arduino_prints)
    board.on_sample = lambda sample, _: sent.update({tuple(sample.linear_m_s2): sample})
    board.cut_share = board.noise_share = 0.05
    columns = "t_s=Time:ms," + ",".join(f"g{axis}=Gyro{axis}:deg/s" for axis in "xyz")
    async with connected(board, samples="imu", columns=columns) as rig:
        for sample in await rig.more(30):
            assert tuple(sample.linear_m_s2) in sent
        assert sample.gyro_rad_s == pytest.approx(sent[tuple(sample.linear_m_s2)].gyro_rad_s, abs=0.01)
        board.cut_share = board.noise_share = 0
        board.silent = True
        await rig.fault("no usable lines")
        board.silent = False
        await rig.more()
        board.unplug()
        await rig.fault(str(board.path))
        board.plug()
        await rig.more()
    assert sorted(times := [sample.t_s for sample in rig.samples]) == times


@pytest.mark.skipif(not Path("/usr/share/arduino/Arduino.mk").exists(), reason="needs arduino-mk")
def test_the_example_sketch_compiles_and_its_header_needs_no_settings(tmp_path):
    subprocess.run(["make", "--silent", "-C", SKETCH, f"OBJDIR={tmp_path}"], check=True)
    header = re.search(r'"(t_ms,.*)"', (SKETCH / "bno055_lines.ino").read_text())[1]
    rows, _ = parsed(f"{header}\r\n".encode(), b"10,1,2,3,180,0,0,1,0,0,0\r\n" * 2, kind=ImuRows)
    assert rows == [pytest.approx([0.01, 1, 2, 3, 3.14159, 0, 0, 1, 0, 0, 0], abs=1e-4)]


async def test_a_stream_that_cannot_be_used_is_logged_without_a_traceback(tmp_path, caplog):
    board = LinesEmulator(tmp_path / "board", repeat(EmgSample(0, [-1, 1])), rate_hz=80)
    async with connected(board, samples="emg") as rig:
        await rig.fault("comes at 80 samples a second")
    assert caplog.records and not any(record.exc_info for record in caplog.records)
