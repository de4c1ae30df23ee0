import asyncio
import math
import struct
from collections import deque
from itertools import cycle, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from cellsense.core.commands import Empty, Refused
from cellsense.drivers.bno055.driver import Offsets
from cellsense.drivers.bno055.protocol import Failure, Register, decode_motion, encode_motion, parse_reply, read_request
from cellsense.drivers.samples import ImuSample
from cellsense.simulator.emulators.bno055 import Bno055Emulator
from tests.devices.rig import Rig, Wire, connected, hexes, until

WORKED = hexes(
    "0C 00 FB FF D7 03  BB 00 AA 01 80 FD  EE 07 F0 FF 08 00  E0 01 00 00 00 00"
    "D2 3D 00 00 00 00 70 EF  0C 00 FB FF 03 00  00 00 00 00 D4 03  1B F7"
)
WORKED_REPLY = hexes("BB 36") + WORKED + hexes("0F 00 00 05 00 00 00 08")
WORKED_SAMPLE = ImuSample(
    0, (0.12, -0.05, 0.03), [math.radians(v) for v in (126.875, -1, 0.5)], (0.96594, 0, 0, -0.25879), (3, 3, 1, 3)
)
STILL = ImuSample(0, (0, 0, 0), (0, 0, 0), (1, 0, 0, 0))
OFFSETS = struct.pack("<11h", -20, 5, 11, 100, -200, 300, -1, 2, 0, 1000, 700).hex()


class ScriptedChip(Bno055Emulator):
    """Its next polls are answered from `script`, each by a list of (delay, bytes)."""

    def __init__(self, path):
        super().__init__(path, repeat(STILL))
        self.script, self.requests = deque(), []

    def receive(self, data):
        self.requests.append(data)
        if self.script and data == hexes("AA 01 08 36"):
            for delay_s, part in self.script.popleft():
                asyncio.get_running_loop().call_later(delay_s, self.write, part)
        else:
            super().receive(data)


@pytest.fixture
def chip(tmp_path):
    return ScriptedChip(tmp_path / "imu")


def with_quaternion(data):
    return decode_motion(0, WORKED[:24] + data + WORKED[32:])


def rotation(sample):
    return Rotation.from_quat(sample.quaternion, scalar_first=True)


def moving(samples):
    return [sample for sample in samples if any(sample.gyro_rad_s)]


def test_the_worked_frame_decodes():
    assert read_request(Register.BLOCK, 46) == hexes("AA 01 08 2E")
    sample = decode_motion(0, parse_reply(hexes("AA 01 08 2E"), hexes("BB 2E") + WORKED))
    assert sample.linear_m_s2 == (0.12, -0.05, 0.03)
    assert [math.degrees(value) for value in sample.gyro_rad_s] == pytest.approx([126.875, -1, 0.5])
    assert sample.quaternion == pytest.approx((0.9659, 0, 0, -0.2588), abs=1e-4)
    assert sample.calibration == (3, 3, 1, 3)


def test_the_emulator_encodes_the_worked_frames_outputs():
    block = encode_motion(WORKED_SAMPLE)
    assert (block[12:18], block[24:38], block[45]) == (WORKED[12:18], WORKED[24:38], 0xF7)


def test_a_clockwise_heading_of_30_degrees_is_a_right_handed_yaw_of_minus_30():
    assert rotation(decode_motion(0, WORKED)).as_euler("ZYX", degrees=True) == pytest.approx([-30, 0, 0], abs=0.01)


def test_a_steep_tilt_follows_the_quaternion_and_not_the_euler_registers():
    sample = with_quaternion(struct.pack("<4h", 14189, 8192, 0, 0))
    assert rotation(sample).as_euler("ZYX", degrees=True) == pytest.approx([0, 0, 60], abs=0.01)


def test_the_quaternion_is_scaled_and_its_sign_changes_no_angle():
    data = hexes("C4 C2 17 02 ED FE 75 12")
    sample, negated = (
        with_quaternion(data),
        with_quaternion(struct.pack("<4h", *(-v for v in struct.unpack("<4h", data)))),
    )
    assert math.hypot(*sample.quaternion) == pytest.approx(1)
    assert sample.quaternion[0] == pytest.approx(-0.957, abs=1e-3)
    assert rotation(sample).approx_equal(rotation(negated))


def test_a_flipped_top_bit_drops_the_sample_and_real_negatives_survive():
    assert with_quaternion(hexes("D2 3D 00 80 00 00 70 EF")) is None
    assert with_quaternion(hexes("D2 3D FF FF 00 00 70 EF")).quaternion[1] < 0


@pytest.mark.parametrize(
    ("request_", "received", "expected"),
    [
        ("AA 01 00 01", "BB 01 A0", b"\xa0"),
        ("AA 00 3D 01 0C", "EE 01", b""),
        ("AA 01 00 01", "EE", None),
        ("AA 01 00 01", "EE 01", Failure("refused", "the answer is EE 01 (accepted)")),
        ("AA 00 3B 01 00", "EE 05", Failure("refused", "the answer is EE 05 (not writable)", final=True)),
        ("AA 01 00 01", "BB 02", Failure("garbled", "the answer starts BB 02 and has 2 bytes")),
        ("AA 01 00 01", "00 BB 01 A0", Failure("garbled", "the answer starts 00 BB and has 4 bytes")),
    ],
)
def test_replies_are_judged_from_their_first_two_bytes(request_, received, expected):
    assert parse_reply(hexes(request_), hexes(received)) == expected


@given(st.binary(min_size=1, max_size=128), st.binary(min_size=1, max_size=4))
def test_a_reply_counts_only_when_it_is_exactly_whole(data, extra):
    request, reply = read_request(0, len(data)), bytes([0xBB, len(data)]) + data
    assert all(parse_reply(request, reply[:length]) is None for length in range(len(reply)))
    assert parse_reply(request, reply) == data
    assert isinstance(parse_reply(request, reply + extra), Failure)


@given(st.binary(max_size=60), st.binary(min_size=46, max_size=46))
def test_any_bytes_give_a_verdict_and_any_sample_is_a_rotation(received, block):
    reply = parse_reply(read_request(8, 54), received)
    assert not isinstance(reply, bytes) or received == hexes("BB 36") + reply
    sample = decode_motion(0, block)
    assert sample is None or math.hypot(*sample.quaternion) == pytest.approx(1)


async def test_start_up_sends_the_datasheets_steps_and_skips_the_zero_blocks(chip):
    async with connected(chip, mode="ndof") as rig:
        samples = await rig.more(3)
    steps = ["AA 00 07 01 00", "AA 01 00 06", "AA 00 3D 01 00", "AA 00 3E 01 00", "AA 00 3B 01 00", "AA 00 3D 01 0C"]
    assert list(dict.fromkeys(chip.requests)) == [*map(hexes, steps), hexes("AA 01 08 36")]
    assert chip.requests.count(hexes("AA 01 08 36")) >= len(rig.samples) + 6
    assert "bad_quaternion" not in rig.errors
    assert {sample.quaternion for sample in samples} == {(1, 0, 0, 0)}
    assert rig.driver.details["firmware"] == "3.11"


async def test_overruns_are_counted_and_ridden_out_in_silence(chip, caplog):
    chip.overrun_every = 5
    async with connected(chip) as rig:
        await rig.more(20)
        routine, chip.overrun_every = rig.errors["overrun"], 1
        await asyncio.sleep(0.4)
        chip.overrun_every = 0
        await rig.more(5)
    assert 4 <= routine < rig.errors["overrun"]
    assert rig.driver.connections == 1
    assert not caplog.records


async def test_an_overrun_is_retried_and_a_block_full_of_header_bytes_is_one_sample(chip):
    async with connected(chip) as rig:
        await rig.more()
        bytewise = [(i / 2000, bytes([byte])) for i, byte in enumerate(WORKED_REPLY)]
        chip.script += [[(0, hexes("EE")), (0.001, hexes("07"))], bytewise]
        await rig.more(6)
    assert [sample.linear_m_s2 for sample in moving(rig.samples)] == [(0.12, -0.05, 0.03)]
    assert (rig.errors["overrun"], rig.errors["timeout"]) == (1, 0)


async def test_missing_half_and_late_replies_end_at_the_deadline_and_join_no_other(chip):
    async with connected(chip) as rig:
        await rig.more()
        chip.script += [[], [(0, WORKED_REPLY[:28])], [(0, WORKED_REPLY[:28])]]
        await until(lambda: rig.errors["timeout"] == 3)
        chip.write(WORKED_REPLY[28:])
        await rig.more(5)
    assert moving(rig.samples) == []
    assert rig.driver.connections == 1


async def test_a_block_with_a_flipped_quaternion_bit_is_counted_and_dropped(chip):
    async with connected(chip) as rig:
        await rig.more()
        chip.script.append([(0, WORKED_REPLY[:29] + hexes("80") + WORKED_REPLY[30:])])
        await until(lambda: rig.errors["bad_quaternion"] == 1)
        await rig.more()
    assert moving(rig.samples) == []


async def test_a_chip_that_resets_mid_stream_is_a_fault_and_is_set_up_again(chip):
    async with connected(chip, offsets=OFFSETS) as rig:
        await rig.more()
        chip.reset()
        await until(lambda: rig.driver.connections == 2)
    assert "probably been reset" in rig.driver.last_error
    assert chip.registers[Register.OFFSETS :].hex() == OFFSETS
    assert {sample.quaternion for sample in rig.samples} == {(1, 0, 0, 0)}


@pytest.mark.parametrize("header", ["DB", "FF"])
async def test_a_wrong_header_names_the_byte_the_baud_rate_and_the_pin(tmp_path, header):
    wire = Wire(tmp_path / "imu", "bno055", lambda request: hexes(header) if request[1] else hexes("EE 01"))
    async with connected(wire) as rig:
        await rig.fault(header, "115200", "PS1")
    assert 1 < wire.heard.count(hexes("AA 01 00")) <= 10


async def test_a_silent_chip_is_a_fault_and_an_unplugged_one_comes_back(chip):
    async with connected(chip) as rig:
        await rig.more()
        chip.silent = True
        await rig.fault("no complete answer")
        chip.silent = False
        chip.plug()
        await rig.more()


async def test_offsets_are_read_written_and_restored_after_a_replug(chip):
    async with connected(chip) as rig:
        await rig.more()
        assert (await rig.driver.read_offsets(Empty())).offsets == "00" * 18 + "e803e001"
        assert (await rig.driver.write_offsets(Offsets(offsets=OFFSETS))).applied
        await rig.more()
        assert rig.driver.connections == 1
        chip.plug()
        await until(lambda: rig.driver.connections == 2)
        assert (await rig.driver.read_offsets(Empty())).offsets == OFFSETS


async def test_a_real_chips_large_radius_is_accepted_and_an_impossible_one_is_refused(chip):
    async with connected(chip) as rig:
        await rig.more()
        chip.registers[-2:] = (1098).to_bytes(2, "little")
        assert Offsets(offsets=(await rig.driver.read_offsets(Empty())).offsets).offsets.endswith("4a04")
        chip.registers[-2:] = (1281).to_bytes(2, "little")
        with pytest.raises(Refused, match="radius is 1281"):
            await rig.driver.read_offsets(Empty())


async def test_offsets_given_while_the_chip_is_away_reach_it_later(chip):
    async with Rig("bno055", port=str(chip.path)) as rig:
        with pytest.raises(Refused, match="not connected"):
            await rig.driver.read_offsets(Empty())
        assert not (await rig.driver.write_offsets(Offsets(offsets=OFFSETS[:-4] + "0000"))).applied
        async with chip:
            await rig.more()
    assert chip.registers[Register.OFFSETS :].hex() == OFFSETS[:-4] + "e001", "a radius of 0 is never written"


@pytest.mark.parametrize(("ignores_writes", "cause"), [(False, "EE 05"), (True, "did not keep them")])
async def test_offsets_that_the_chip_refuses_or_ignores_are_not_acknowledged(chip, ignores_writes, cause):
    async with connected(chip) as rig:
        await rig.more()
        chip.ignores_writes = ignores_writes
        writing = asyncio.create_task(rig.driver.write_offsets(Offsets(offsets=OFFSETS)))
        await until(lambda: chip.registers[Register.MODE] == 0)
        chip.registers[Register.MODE] = 8
        with pytest.raises(Refused, match=cause):
            await writing


@pytest.mark.parametrize("offsets", ["", "zz" * 22, "00" * 21, "00" * 18 + "e9030000", "00" * 20 + "0105"])
def test_malformed_or_impossible_offsets_are_refused(offsets):
    with pytest.raises(ValidationError):
        Offsets(offsets=offsets)


async def test_an_acceleration_beyond_the_chips_range_is_a_corrupted_reply(tmp_path):
    samples = cycle(ImuSample(0, (x, 0, 0), (0, 0, 0), (1, 0, 0, 0)) for x in (49, -200))
    async with connected(Bno055Emulator(tmp_path / "imu", samples)) as rig:
        await until(lambda: rig.errors["bad_acceleration"] and rig.samples)
    assert {sample.linear_m_s2[0] for sample in rig.samples} == {49}
