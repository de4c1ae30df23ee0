"""Streams that flow but no longer measure, through the stage that every use of a pipeline shares."""

import asyncio
from dataclasses import dataclass, replace
from itertools import islice

import orjson
import pytest

from cellsense.drivers.samples import EmgSample, Sample
from cellsense.inference.cursor.files import read_imu
from cellsense.inference.emg.files import read_signal
from cellsense.inference.force.files import read_frames
from cellsense.inference.liveness import Liveness
from cellsense.inference.model import Model
from cellsense.inference.registry import pipeline_class
from cellsense.inference.stage import Stage
from cellsense.inference.tables import Table
from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emg.signal import gestures
from cellsense.simulator.emulators.biotac import BioTacEmulator
from cellsense.simulator.emulators.bno055 import Bno055Emulator
from cellsense.simulator.emulators.myo import MyoEmulator
from cellsense.simulator.force.signal import touches
from tests.devices.rig import connected

SOURCES = {
    "force": lambda: touches(0),
    "cursor": lambda: (sample for sample, _ in strokes(0)),
    "emg": lambda: (sample for sample, _ in gestures(0)),
}
BROKEN_FROM_S, BROKEN_UNTIL_S = 3.0, 4.5


def stage_of(kind):
    cls = pipeline_class(kind)
    stage = Stage(kind, cls, cls.Settings())
    stage.load(Model.find(cls.default_model, kind))
    return stage


def broken(kind, fault):
    """Six seconds, in part of which `fault(sample, last sound sample)` gives the samples."""
    for sample in SOURCES[kind]():
        if sample.t_s > 6:
            return
        if sample.t_s < BROKEN_FROM_S:
            last = sample
        yield fault(sample, last) if BROKEN_FROM_S <= sample.t_s < BROKEN_UNTIL_S else sample


def frozen(sample, last):
    return replace(last, t_s=sample.t_s)


def first_channel(name, value):
    return lambda sample, last: replace(sample, **{name: [value(sample), *getattr(sample, name)[1:]]})


def problems(samples):
    liveness = Liveness()
    return {liveness.add(sample) or liveness.problem for sample in samples} - {None}


@pytest.mark.parametrize(
    ("kind", "fault", "words"),
    [
        ("force", frozen, "the BioTac is frozen"),
        ("cursor", frozen, "the accelerometer is frozen"),
        ("cursor", first_channel("linear_m_s2", lambda _: 39.2), "x axis is saturated"),
        ("cursor", first_channel("linear_m_s2", lambda sample: 39 + sample.linear_m_s2[1]), "x axis is saturated"),
        ("cursor", first_channel("linear_m_s2", lambda _: 0.5), "x axis is stuck at 0.5"),
        ("cursor", first_channel("gyro_rad_s", lambda _: -34.9), "the gyroscope's x axis is saturated"),
        ("emg", frozen, "the EMG band is frozen"),
        ("emg", lambda sample, _: EmgSample(sample.t_s, [round(sample.t_s * 200) % 2 * 9] * 8), "band is frozen"),
        ("emg", lambda sample, _: EmgSample(sample.t_s, [127] * 8), "every channel of the EMG band is saturated"),
        ("emg", first_channel("channels", lambda sample: 127 if sample.channels[0] > 0 else -128), "emg0 is saturated"),
    ],
)
def test_a_dead_signal_is_named_within_a_second_and_recovers(kind, fault, words):
    results = list(map(stage_of(kind).process, broken(kind, fault)))
    during = [result for result in results if BROKEN_FROM_S + 0.9 < result["t_s"] < BROKEN_UNTIL_S]
    assert all(result["status"] == "fault" and words in result["detail"] for result in during)
    assert "fault" not in {result["status"] for result in results if not BROKEN_FROM_S <= result["t_s"] < 5}


def test_a_frozen_emg_band_is_published_whichever_of_its_two_samples_a_row_comes_first():
    stage = stage_of("emg")
    for skipped in (0, 1):
        for sample in islice(broken("emg", frozen), skipped, 800):
            stage.process(sample)
        assert not stage.pipeline.repeating


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda frame: replace(frame, pdc=2000), "the pressure sensor (PDC) is frozen: it repeats one reading"),
        (lambda frame: replace(frame, electrodes=[3300, *frame.electrodes[1:]]), "electrode E1 is stuck at 3300"),
    ],
)
def test_a_stuck_channel_of_a_finger_shows_at_the_first_press(change, words):
    assert problems(map(change, islice(touches(0), 500))) == {words}


def test_a_still_quaternion_is_frozen_only_if_the_gyroscope_says_that_it_turns():
    still = [replace(sample, quaternion=(1, 0, 0, 0)) for sample in islice(SOURCES["cursor"](), 100)]
    turning = [replace(sample, t_s=1 + sample.t_s, gyro_rad_s=(0, 0, 0.5 + sample.t_s)) for sample in still]
    assert not problems(still)
    assert problems(still + turning) == {"the quaternion is frozen: it repeats one reading"}


def test_a_new_type_of_sample_is_watched_with_no_code_even_if_its_clock_stands_still():
    @dataclass(slots=True)
    class Wrench(Sample):
        force_n: list[float]
        temperature_c: float
        counter: int = 0

    assert not problems(Wrench(at / 100, [0, 0, at % 7], 21.5) for at in range(700))
    for period_s in (0.01, 0):
        assert problems(Wrench(at * period_s, [0, 0, 3], 21.5, at) for at in range(700))


@pytest.mark.parametrize("cut", [313, 400])
def test_a_recording_that_starts_during_a_fault_replays_exactly(cut):
    samples, first, second = list(broken("cursor", frozen)), stage_of("cursor"), stage_of("cursor")
    for sample in samples[:cut]:
        first.process(sample)
    second.load(first.pipeline.model, orjson.loads(orjson.dumps(first.snapshot())))
    assert list(map(second.process, samples[cut:])) == list(map(first.process, samples[cut:]))


@pytest.mark.parametrize(("kind", "cls"), [("force", BioTacEmulator), ("cursor", Bno055Emulator), ("emg", MyoEmulator)])
async def test_a_device_that_repeats_itself_on_the_wire_is_a_fault(tmp_path, kind, cls):
    emulator, stage = cls(tmp_path / "port", SOURCES[kind]()), stage_of(kind)
    emulator.repeating = True
    async with connected(emulator) as rig, asyncio.timeout(30):
        while "frozen" not in (list(map(stage.process, await rig.more(20)))[-1].get("detail") or ""):
            pass


def test_no_real_recording_looks_dead(real_data):
    streams = [read_imu(Table.read(path)) for path in real_data.glob("cursor/bno055/*.csv")]
    streams += [read_imu(Table.read(path)) for path in real_data.glob("cursor/*/*fast_translation_with*.csv")]
    streams += [read_signal(real_data / "emg/p7_131.csv").samples()]
    for name in ("trial1.csv", "shadow_hand.bag", "syntouch_output.txt"):
        frames = list(read_frames(real_data / "force" / name))
        streams += [[frame for frame in frames if frame.finger == finger] for finger in {f.finger for f in frames}]
    assert [problems(stream) for stream in streams] == [set()] * 13
