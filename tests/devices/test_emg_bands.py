"""Against the libraries' own outlet, synthetic board and playback board."""

import asyncio
import sys
from contextlib import asynccontextmanager, nullcontext
from itertools import count, pairwise

import numpy as np
import pytest

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.brainflow.driver import BrainFlowSettings, open_board
from cellsense.drivers.emg_stream import Band, BandSettings, read_band
from cellsense.drivers.lsl.driver import Inlet, LslSettings
from cellsense.simulator.emulators.lsl import keep_on_loopback
from tests.devices.rig import Rig, until


@pytest.fixture(scope="module")
def pylsl(tmp_path_factory):
    keep_on_loopback(tmp_path_factory.mktemp("lsl"))
    return pytest.importorskip("pylsl")


@pytest.fixture
def brainflow():
    return pytest.importorskip("brainflow")


@asynccontextmanager
async def outlet(pylsl, name):
    """A counter, and then three channels of EMG in millivolts that follow it. Cancel the task to silence it."""
    info = pylsl.StreamInfo(name, "EMG", 4, 500, "double64", "band-1")
    info.set_channel_types(["counter", "EMG", "EMG", "EMG"])
    info.set_channel_units(["counts", "millivolts", "millivolts", "millivolts"])
    outlets = [pylsl.StreamOutlet(info)]

    async def send():
        for first in count(0, 10):
            outlets[0].push_chunk(np.outer(np.arange(first, first + 10.0), [1, 1, 2, 3]))
            await asyncio.sleep(0.02)

    task = asyncio.create_task(send())
    try:
        yield task
    finally:
        task.cancel()
        outlets.clear()


async def test_an_lsl_stream_arrives_in_microvolts_and_only_the_same_one_is_taken_after_an_outage(pylsl):
    async with Rig("lsl") as rig:
        async with outlet(pylsl, "Left arm") as sending:
            samples = await rig.more(30)
            sending.cancel()
            await rig.fault("Left arm")
        async with outlet(pylsl, "A bystander"):
            await rig.fault("no LSL stream Left arm", "A bystander (EMG")
        async with outlet(pylsl, "Left arm"):
            await rig.more()
    first = round(samples[0].channels[0] / 1000)
    assert np.allclose([each.channels for each in samples], np.outer(range(first, first + 30), [1e3, 2e3, 3e3]))
    assert (samples[0].rate_hz, samples[0].unit) == (500, "uV")
    assert all(earlier.t_s < later.t_s for earlier, later in pairwise(rig.samples))


def test_of_several_lsl_streams_one_must_be_named(pylsl):
    described = [("Band", "EMG", "a"), ("Band", "EMG", "b"), ("Cues", "Markers", "c")]
    streams = [pylsl.StreamInfo(name, kind, source_id=source_id) for name, kind, source_id in described]
    with pytest.raises(DeviceError, match=r"several .*source_id 'a'.*set `name` or `source_id`"):
        Inlet(None, LslSettings(driver="lsl")).choose(streams)
    assert Inlet(None, LslSettings(driver="lsl")).choose(streams[1:]) is streams[1]
    assert Inlet("Band", LslSettings(driver="lsl", source_id="b")).choose(streams) is streams[1]


async def test_brainflows_synthetic_board_streams_and_is_let_go_of_at_the_end(brainflow):
    async with Rig("brainflow", board="synthetic") as rig:
        (sample,) = await rig.more()
        rig.driver.closing_s, process = 30, rig.driver._child.process
    assert (len(sample.channels), sample.rate_hz, sample.unit) == (16, 250, "uV")
    assert process.returncode == 0, "it was not killed"


async def test_brainflows_playback_board_gives_its_file_and_starts_again_after_the_silence(brainflow, tmp_path):
    cyton = brainflow.BoardShim.get_board_descr(brainflow.BoardIds.CYTON_BOARD)
    table = np.random.default_rng(0).normal(0, 50, (cyton["num_rows"], 50)).round(3)
    table[cyton["timestamp_channel"]] = 1.7e9 + np.arange(50) / 250
    brainflow.DataFilter.write_file(table, str(tmp_path / "a board.csv"), "w")
    board = {"board": "PLAYBACK_FILE_BOARD", "master_board": 0, "file": tmp_path / "a board.csv"}
    async with Rig("brainflow", **board, channels=[3, 1]) as rig:
        await until(lambda: len(rig.samples) >= 100)
    assert np.allclose([each.channels for each in rig.samples[:100]], np.tile(table[[3, 1]].T, (2, 1)))
    assert rig.driver.connections >= 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"board": "citon"}, "nearest names are CYTON_BOARD"),
        ({"board": "PLAYBACK_FILE_BOARD"}, "master board"),
        ({"board": "PLAYBACK_FILE_BOARD", "master_board": "MUSE_2"}, "no EMG channels for MUSE_2_BOARD"),
        ({"board": "CYTON_BOARD", "serial_port": "absent"}, "UNABLE_TO_OPEN_PORT"),
    ],
)
def test_a_brainflow_board_that_cannot_work_says_why(brainflow, settings, words, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DeviceError, match=words), open_board(BrainFlowSettings(driver="brainflow", **settings)):
        pass


def read(chunks, rate_hz=1000, units=("", "", ""), **settings):
    band = Band({"name": "the band"}, rate_hz, units, range(1, len(units) + 1), map(np.array, chunks))
    return list(read_band(lambda: nullcontext(band), BandSettings(driver="any", **settings)))


def test_counts_stay_as_they_are_and_rows_that_are_not_numbers_are_counted():
    details, chunk = read([[[1, 2, np.nan], [3, np.inf, 0], [5, 6, 7]]], 0, channels=[2, 1], rate=500)
    assert (details["unit"], details["band_rate_hz"]) == ("counts", 500)
    assert ([each.channels for each in chunk.samples], chunk.not_numbers) == ([[2, 1], [6, 5]], 1)


def test_a_myo_behind_another_program_is_still_a_myo():
    _, chunk = read([[range(-4, 4)]], 200, [""] * 8)
    assert chunk.samples[0].rate_hz is None and chunk.samples[0].signals()[0].saturates([127])


@pytest.mark.parametrize(
    ("band", "words"),
    [
        ({"units": [""] * 32}, "has 32 EMG channels; choose 2 to 16"),
        ({"channels": [1, 4]}, "no channel 4; expected 1 to 3"),
        ({"rate_hz": 0}, "rate of 0 Hz.*set `rate`"),
        ({}, "gives no numbers"),
    ],
)
def test_a_band_that_cannot_be_used_says_why(band, words):
    with pytest.raises(DeviceError, match=words):
        read([[[1, 2, np.nan]] * 1000], **band)


def test_without_its_library_each_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pylsl", None)
    monkeypatch.setitem(sys.modules, "brainflow", None)
    with pytest.raises(InputError, match=r"\[lsl\]"), Inlet(None, LslSettings(driver="lsl")).open():
        pass
    with pytest.raises(InputError, match=r"\[brainflow\]"), open_board(BrainFlowSettings(driver="brainflow", board=-1)):
        pass
