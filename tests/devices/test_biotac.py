import asyncio
import os
import termios
from collections import Counter
from itertools import pairwise, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense.drivers.biotac.protocol import Parser, decode_words, encode_word, frame_from_sweep, pack_frame
from cellsense.drivers.samples import TactileFrame
from cellsense.simulator.emulators.biotac import BioTacEmulator
from tests.devices.rig import Rig, Wire, connected, hexes, split, until

WORKED_WORDS = {"A2 51": 2602, "7F 98": 2035, "A2 08": 2593, "A1 F8": 2591, "01 01": 0, "FE F8": 4095}
ERROR_WORDS = ["A5 2D", "A5 58", "A5 45", "A5 3F", "A5 2E", "A5 5F", "A5 52", "A5 57", "00 00", "FF FF"]
FRAME = TactileFrame(0, 2593, tuple(range(3001, 3020)), tuple(range(2001, 2023)), 2032, 2591)

sweeps = st.sampled_from([44, 54]).flatmap(lambda n: st.tuples(*[st.integers(0, 4095)] * n))


def packed(sweep, seq=0):
    return pack_frame(seq, b"".join(map(encode_word, sweep)))


def slow_crc(data):
    crc = 0xFFFF
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ 0x1021 if crc & 0x8000 else crc << 1) & 0xFFFF
    return crc


@pytest.fixture
def finger(tmp_path):
    return BioTacEmulator(tmp_path / "finger", repeat(FRAME))


@pytest.mark.parametrize(("word", "value"), WORKED_WORDS.items())
def test_worked_words_decode_and_encode(word, value):
    assert int.from_bytes(decode_words(hexes(word))) == value
    assert encode_word(value) == hexes(word)


def test_only_4096_of_all_words_are_samples():
    values = [decode_words(word.to_bytes(2)) for word in range(65536)]
    assert [int.from_bytes(value) for value in values if value] == list(range(4096))


def test_a_frame_is_marker_seq_count_words_and_a_big_endian_ccitt_crc():
    assert slow_crc(b"123456789") == 0x29B1
    body = hexes("07 2C") + hexes("A2 51 7F 98") * 22
    frame = hexes("55 AA") + body + slow_crc(body).to_bytes(2)
    assert packed([2602, 2035] * 22, seq=7) == frame
    assert Parser(Counter()).feed(frame) == [(2602, 2035) * 22]


@pytest.mark.parametrize("word", ERROR_WORDS)
def test_a_frame_with_an_error_word_is_dropped_whole(word):
    parser = Parser(errors := Counter())
    assert parser.feed(pack_frame(0, hexes("A2 51") * 20 + hexes(word) + hexes("A2 51") * 23)) == []
    assert errors == {"sensor": 1}
    assert word in parser.problem


@pytest.mark.parametrize(("words", "electrodes"), [(44, 19), (54, 24)])
def test_every_channel_lands_at_its_own_index(words, electrodes):
    (sweep,) = Parser(Counter()).feed(packed(range(words)))
    frame = frame_from_sweep(0, sweep)
    assert list(frame.electrodes) == [2 * i for i in range(electrodes)]
    assert (frame.pdc, frame.tac, frame.tdc) == (2 * electrodes, 2 * electrodes + 2, 2 * electrodes + 4)
    assert list(frame.pac) == list(range(1, words, 2))


def test_an_unknown_layout_is_refused():
    parser = Parser(Counter())
    assert parser.feed(packed(range(46))) == []
    assert "46 words; expected 44" in parser.problem


def test_gaps_in_the_sequence_are_counted_across_its_wrap():
    parser = Parser(errors := Counter())
    assert len(parser.feed(b"".join(packed(range(44), seq) for seq in (254, 255, 0, 4)))) == 4
    assert errors == {"lost_frames": 3}


@given(st.lists(st.tuples(st.binary(max_size=30), sweeps), max_size=3), st.lists(st.integers(0), max_size=8))
def test_frames_are_found_among_noise_however_the_stream_is_split(items, cuts):
    stream = b"".join(noise + packed(sweep) for noise, sweep in items) + bytes(120)
    parser = Parser(Counter())
    assert [sweep for part in split(stream, cuts) for sweep in parser.feed(part)] == [sweep for _, sweep in items]


@given(sweeps, st.integers(0, 94 * 8 - 1), st.integers(0, 93))
def test_a_flipped_bit_or_a_cut_costs_that_frame_alone(sweep, bit, length):
    flipped, good = bytearray(packed(sweep)), packed(range(54))
    flipped[bit // 8] ^= 1 << bit % 8
    assert Parser(Counter()).feed(bytes(flipped) + good) == [tuple(range(54))]
    assert Parser(Counter()).feed(packed(sweep)[:length] + good) == [tuple(range(54))]


async def test_frames_cross_the_port_unchanged_through_noise_and_half_frames(finger):
    finger.noise_share = finger.cut_share = 0.3
    async with connected(finger) as rig:
        frames = await rig.more(40)
    assert all(frame == TactileFrame(frame.t_s, 2593, FRAME.electrodes, FRAME.pac, 2032, 2591) for frame in frames)
    assert all(earlier.t_s < later.t_s for earlier, later in pairwise(frames))
    assert rig.errors["crc"] > 0
    assert rig.errors["noise_bytes"] > 0


async def test_an_sp_streams_all_24_electrodes(tmp_path):
    async with connected(BioTacEmulator(tmp_path / "sp", repeat(TactileFrame(0, 9, range(24))))) as rig:
        (frame,) = await rig.more()
    assert list(frame.electrodes) == list(range(24))
    assert rig.driver.health()["details"] == {"electrodes": 24}


async def test_a_bridge_without_its_sensor_is_a_fault_that_says_so(finger):
    async with connected(finger) as rig:
        await rig.more(15)
        finger.error_word = hexes("FF FF")
        await rig.fault("FF FF", "no sensor answers")


async def test_silence_is_a_fault_and_frames_end_it(finger):
    async with connected(finger) as rig:
        await rig.more(15)
        finger.silent = True
        await rig.fault("silent")
        finger.silent = False
        await rig.more()
        assert rig.driver.state == "streaming"


async def test_a_port_that_vanishes_mid_frame_is_one_fault_and_no_busy_loop(finger, caplog):
    async with connected(finger) as rig:
        await rig.more()
        descriptors, attempts, stream = len(os.listdir("/proc/self/fd")), [], rig.driver.stream  # noqa: PTH208
        rig.driver.stream = lambda: attempts.append(1) or stream()
        finger.cut_share = 1
        await asyncio.sleep(0.015)
        finger.unplug()
        await rig.fault("does not exist", "cellsense devices")
        await asyncio.sleep(0.5)
        crc_errors, finger.cut_share = rig.errors["crc"], 0
        finger.plug()
        await rig.more(3)
        assert len(os.listdir("/proc/self/fd")) == descriptors  # noqa: PTH208
    assert (rig.errors["faults"], rig.errors["crc"]) == (1, crc_errors)
    assert len(attempts) < 10
    assert [record.levelname for record in caplog.records] == ["WARNING"]


async def test_a_second_driver_cannot_share_the_port(finger):
    async with connected(finger) as first:
        await first.more()
        async with Rig("biotac", port=str(finger.path)) as second:
            await second.fault("another program is using it")
        await first.more()


async def test_a_plain_file_is_not_a_port(tmp_path):
    (tmp_path / "notes").write_text("keep me")
    async with Rig("biotac", port=str(tmp_path / "notes")) as rig:
        await rig.fault("not a serial port")
    assert (tmp_path / "notes").read_text() == "keep me"


async def test_frames_that_arrive_together_get_rising_times(tmp_path):
    wire = Wire(tmp_path / "port", "biotac")
    async with connected(wire) as rig:
        await until(lambda: wire.write(packed(range(44)) * 5) and len(rig.samples) >= 10)
    assert all(earlier.t_s < later.t_s for earlier, later in pairwise(rig.samples))


@pytest.mark.parametrize(
    ("flashed", "settings"), [(termios.B230400, {}), (termios.B500000, {}), (termios.B500000, {"baud": 230400})]
)
async def test_a_bridge_is_found_at_either_rate_that_the_sketch_has_had(finger, flashed, settings):
    def write_garbled_at_any_other_rate(data):
        with os.fdopen(os.open(finger.path, os.O_RDONLY | os.O_NOCTTY), "rb", buffering=0) as line:
            return write(data if termios.tcgetattr(line)[4] == flashed else bytes(len(data)))

    write, finger.write = finger.write, write_garbled_at_any_other_rate
    async with connected(finger, **settings) as rig:
        await rig.more(3)
