import json
import time

import numpy as np
import pytest

import cellsense
from cellsense.core.errors import InputError
from cellsense.drivers.push.driver import Push
from cellsense.drivers.source_clock import LATE_S, SourceClock
from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emg.signal import gestures
from cellsense.simulator.emulators.own_sensor import LinesEmulator, PushEmulator, row_of
from cellsense.simulator.force.signal import touches
from tests.cursor.rig import moves
from tests.devices.rig import Rig
from tests.harness import Daemon, in_background, receive

REST = row_of(moves(0)[0][0])
CELL = """
devices.imu = {{driver = "push", samples = "imu"}}
devices.band = {{driver = "push", samples = "emg"}}
devices.finger = {{driver = "lines", samples = "tactile", port = "{port}"}}
pipelines = {{cursor.device = "imu", emg.device = "band", force.device = "finger"}}
"""


async def pushed(rows, samples="imu", **settings):
    rig = Rig("push", samples=samples, **settings)
    await rig.driver.push(Push(samples=rows))
    return rig.samples


async def test_other_names_units_and_numbers_as_text_are_taken():
    rows = [REST | {"t_s": "", "Time": str(ms), "GyroX": 180, "note": "hello", "fix_x_mm": None} for ms in (0, 10)]
    first, second = await pushed(rows, columns="t_s=Time:ms,gx=GyroX:deg/s")
    assert (second.t_s - first.t_s, second.gyro_rad_s[0]) == pytest.approx((0.01, np.pi))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gx": "fast"}, "samples.1: gx is 'fast'; expected a number"),
        ({"gx": [1]}, "samples.1: gx is '.1.'; expected a number"),
        ({"gx": 250}, "samples.1: gx is 250; expected rad/s"),
        ({"t_s": -5}, "samples.1: t_s goes back"),
        ({"t_s": 10}, "t_s rises by 10 a sample; expected seconds"),
    ],
)
async def test_a_push_with_one_bad_sample_is_refused_whole(change, message):
    rig = Rig("push", samples="imu")
    with pytest.raises(InputError, match=message):
        await rig.driver.push(Push(samples=[REST, REST | change]))
    assert not rig.samples


@pytest.mark.parametrize(
    ("channels", "value", "rate_hz", "settings", "expected"),
    [
        (8, -5, 200, {}, (None, "counts", False)),
        (8, 40, 100, {}, (None, "counts", True)),
        (8, 280_761, 200, {}, (200, "counts", False)),
        (16, 3, 2000, {}, (2000, "counts", False)),
        (2, 1e-4, 1, {"rate": 500, "columns": "emg0:V,emg1:V"}, (500, "uV", False)),
    ],
)
async def test_any_band_gives_samples_that_say_their_rate_and_unit(channels, value, rate_hz, settings, expected):
    rows = [{"t_s": at / rate_hz} | {f"emg{channel}": value for channel in range(channels)} for at in range(600)]
    samples = await pushed(rows, "emg", **settings)
    assert [(each.rate_hz, each.unit, each.envelope) for each in samples] == [expected] * 600
    assert samples[-1].channels == pytest.approx([value * (1e6 if settings else 1)] * channels)


@pytest.mark.parametrize("rate_hz", [1000, 2000, 2048])
async def test_a_bands_rate_is_measured_on_its_own_stamps_however_they_arrive(rate_hz):
    rig = Rig("push", samples="emg")
    for at in range(600):  # faster than real time, as after a late start
        await rig.driver.push(Push(samples=[{"t_s": at / rate_hz, "emg0": -1, "emg1": 1}]))
    assert {sample.rate_hz for sample in rig.samples} == {rate_hz}


async def test_single_samples_are_taken_after_a_stall_and_refused_if_their_times_are_not_seconds():
    rig = Rig("push", samples="imu")
    for t_s in (0, 0.01, 3, 3.01, 1000):
        await rig.driver.push(Push(samples=[REST | {"t_s": t_s}]))
    with pytest.raises(InputError, match="t_s rises by 1000 a sample"):
        await rig.driver.push(Push(samples=[REST | {"t_s": 2000}]))


async def test_a_band_that_is_too_slow_or_too_wide_is_refused():
    with pytest.raises(InputError, match="expected 2 to 16 channels"):
        await pushed([{"t_s": 0} | {f"emg{channel}": 1 for channel in range(17)}], "emg")
    with pytest.raises(InputError, match="comes at 80 samples a second; expected 200 to 2048"):
        await pushed([{"t_s": at / 80, "emg0": -1, "emg1": 1} for at in range(100)], "emg")


def ages(arrivals_s, stamps_s):
    clock = SourceClock()
    times_s, ages_s = np.array([clock.times(now_s, [s])[0] for now_s, s in zip(arrivals_s, stamps_s, strict=True)]).T
    assert (np.diff(times_s) > 0).all()
    return ages_s


def test_a_backlog_is_late_until_it_has_caught_up():
    stamps_s = np.arange(1000) / 100
    arrivals_s = np.where(stamps_s < 1, stamps_s, np.maximum(stamps_s, 5 + (stamps_s - 1) / 3))
    assert ages(arrivals_s + 70, stamps_s) == pytest.approx(arrivals_s - stamps_s, abs=0.1)


def test_a_link_that_is_too_slow_stays_late():
    stamps_s = np.arange(1000) / 100
    assert ages(2 * stamps_s, stamps_s)[200:].min() > LATE_S


def test_a_paused_clock_is_believed_again_but_not_the_wall_clock():
    stamps_s = np.arange(300) / 100
    arrivals_s = stamps_s + 5 * (stamps_s >= 1)
    assert (ages(arrivals_s, stamps_s) > LATE_S).nonzero()[0].tolist() == pytest.approx(range(100, 150), abs=1)
    assert ages(arrivals_s, stamps_s + time.time())[100:].min() > LATE_S


@pytest.mark.parametrize("pace", [0.995, 1.005])
def test_a_clock_that_drifts_or_restarts_is_followed(pace):
    stamps_s = np.arange(20_000) / 20
    assert abs(ages(stamps_s * pace, stamps_s % 700)).max() < 0.05


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    board = LinesEmulator((folder := tmp_path_factory.mktemp("cell")) / "board", touches(3))
    with in_background(board), Daemon.run(folder, CELL.format(port=board.path)) as daemon:
        yield daemon


def test_a_backlog_is_processed_but_only_its_last_second_is_live(cell):
    rows = [row_of(sample) for sample in moves(100)[0]]
    with cell.stream("cursor") as stream:
        reply = cell.call("devices/imu/push", samples=rows)
        results = []
        while len(results) < len(rows):
            results += [each for each in receive(stream, 1) if "no samples" not in (each.get("detail") or "")]
        stream.send(json.dumps({"id": 1, "command": "devices/imu/push", "request": {"samples": [{"t_s": 0}]}}))
        while "id" not in (refusal := receive(stream, 1)[0]):
            pass
    assert (reply["accepted"], reply["late"]) == (len(rows), pytest.approx(len(rows) - 100, abs=1))
    assert [each["status"] for each in results] == ["stale"] * reply["late"] + ["ok"] * (len(rows) - reply["late"])
    assert results[-1]["position_mm"] == pytest.approx([100, 0], abs=4)
    assert (refusal["code"], "'lax' is missing" in refusal["error"]) == (422, True)


def test_pushed_and_printed_samples_are_answered_recorded_and_replayed_and_silence_is_stale(cell):
    imu = PushEmulator(cell.url, "imu", (sample for sample, _ in strokes(2)), rest=True)
    band = PushEmulator(cell.url, "band", (sample for sample, _ in gestures(2)), rate_hz=200)
    with in_background(imu), in_background(band):
        cell.call("recordings/start")
        with cell.stream("cursor", "emg", "force") as stream:
            live = {}
            while len(live) < 3:
                live |= {each["topic"]: each for each in receive(stream, 1) if each["status"] == "ok"}
        cell.call("recordings/stop")
        imu.silent = True
        cell.wait_for_result("cursor", "stale")
        imu.silent = False
        cell.wait_for_result("cursor")
    (recording,) = (cell.state / "recordings").iterdir()
    for kind, field in ("cursor", "position_mm"), ("emg", "probabilities"), ("force", "contact"):
        replayed = {result["t_s"]: result[field] for result in cellsense.infer(kind, recording)}
        assert replayed[live[kind]["t_s"]] == live[kind][field]
