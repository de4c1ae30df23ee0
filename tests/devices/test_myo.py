import asyncio
import os
from itertools import count, pairwise, repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellsense.drivers.myo.protocol import MODES, Advert, Kind, Parser, decode_advert, encode
from cellsense.drivers.samples import EmgSample
from cellsense.simulator.emulators.myo import ADDRESS, MyoEmulator
from tests.devices.rig import Wire, connected, hexes, split, until

ADVERT = (
    "80 2A 06 00 C7 00 12 C4 16 9A 3A FA 00 FF 1F 09 08 4D 79 6F 00 00 00 00 00 02 01 06 11 06"
    "42 48 12 4A 7F 2C 48 47 B9 DE 04 A9 01 00 06 D5"
)
WORKED_EMG = (28, 75, 32, 29, 30, 23, 100, 41)
WORKED_EXCHANGE = [
    ("00 00 00 01", "00 00 00 01"),
    ("00 00 06 04", "00 02 06 04 81 01"),
    *((f"00 01 03 00 0{link}", f"00 03 03 00 0{link} 86 01") for link in range(3)),
    ("00 01 06 02 01", "00 02 06 02 00 00" + ADVERT),
    ("00 00 06 04", "00 02 06 04 00 00"),
    (
        "00 0F 06 03 12 C4 16 9A 3A FA 00 06 00 06 00 40 00 00 00",
        "00 03 06 03 00 00 00  80 10 03 00 00 05 12 C4 16 9A 3A FA 00 06 00 40 00 00 00 FF",
    ),
    ("00 03 04 04 00 17 00", "00 03 04 04 00 00 00  80 0D 04 05 00 17 00 00 08 01 00 05 00 B2 07 02 00"),
    ("00 07 04 05 00 19 00 03 09 01 01", "00 03 04 05 00 00 00  80 05 04 01 00 00 00 19 00"),
    ("00 06 04 05 00 28 00 02 01 00", "00 03 04 05 00 00 00  80 05 04 01 00 00 00 28 00"),
    (
        "00 09 04 05 00 19 00 05 01 03 01 00 00",
        "00 03 04 05 00 00 00  80 05 04 01 00 00 00 19 00"
        "80 16 04 05 00 27 00 01 11 1C 00 4B 00 20 00 1D 00 1E 00 17 00 64 00 29 00 00",
    ),
]
OTHER = "C0:11:22:33:44:55"

notifications = st.binary(min_size=16, max_size=16).map(lambda data: hexes("80 15 04 05 00 2B 00 01 10") + data)


@pytest.fixture
def band(tmp_path):
    return MyoEmulator(tmp_path / "myo", (EmgSample(0, [n % 100, -1, -128, 127, 0, 0, 0, 0]) for n in count()))


@pytest.mark.parametrize("events_first", [False, True])
async def test_the_driver_holds_up_its_side_of_the_worked_exchange(tmp_path, events_first):
    replies = (Parser().feed(hexes(reply)) for _, reply in WORKED_EXCHANGE)

    def answer(request):
        packets = next(replies, [])
        return b"".join(encode(*packet) for packet in (packets[::-1] if events_first else packets))

    wire = Wire(tmp_path / "myo", "myo", answer)
    async with connected(wire, address=ADDRESS.lower(), mode="envelope") as rig:
        first, second = await rig.more(2)
    assert wire.heard.startswith(hexes("".join(request for request, _ in WORKED_EXCHANGE)))
    assert (first.channels, first.envelope, second.channels) == (WORKED_EMG, True, WORKED_EMG)
    assert second.t_s - first.t_s == pytest.approx(0.01)
    assert rig.driver.details["firmware"] == "1.5.1970.2"


async def test_the_emulator_holds_up_its_side_of_the_worked_exchange(tmp_path):
    async with MyoEmulator(tmp_path / "myo", repeat(EmgSample(0, WORKED_EMG, envelope=True))) as band:
        port, heard = os.open(band.path, os.O_RDWR | os.O_NOCTTY), bytearray()
        asyncio.get_running_loop().add_reader(port, lambda: heard.extend(os.read(port, 4096)))
        for request, reply in WORKED_EXCHANGE:
            heard.clear()
            os.write(port, hexes(request))
            await until(lambda reply=reply: hexes(reply) in heard)
        asyncio.get_running_loop().remove_reader(port)
        os.close(port)
        assert band.connected_to == ADDRESS


def test_the_captured_advert_is_a_myo_and_another_gadgets_is_not():
    assert decode_advert(hexes(ADVERT)[4:]) == Advert("FA:3A:9A:16:C4:12", 0, -57)
    assert decode_advert(hexes(ADVERT)[4:-1] + b"\0") is None


def test_raw_counts_are_signed_bytes_and_the_envelope_is_unsigned_words():
    assert MODES["raw"].rows(hexes("FF") * 8 + hexes("01") * 8) == [(-1,) * 8, (1,) * 8]
    assert MODES["envelope"].rows(hexes("B0 04") * 8 + hexes("00")) == [(1200,) * 8]
    assert MODES["raw"].rows(hexes("FF") * 15) == []


@given(st.lists(st.tuples(st.binary(max_size=20), notifications), max_size=4), st.lists(st.integers(0), max_size=8))
def test_packets_are_found_among_noise_however_the_stream_is_split(items, cuts):
    stream, parser = b"".join(noise + packet for noise, packet in items) + b"\xff" * 64, Parser()
    found = [encode(*packet) for part in split(stream, cuts) for packet in parser.feed(part)]
    assert [packet for packet in found if packet[0]] == [packet for _, packet in items]


@given(notifications, notifications, st.integers(1, 21))
def test_a_cut_packet_does_not_swallow_the_next(cut, whole, length):
    packets = Parser().feed(cut[:length] + whole)
    assert [encode(*packet) for packet in packets if packet.kind == Kind.VALUE] == [whole]


async def test_each_raw_notification_is_two_samples_in_order_with_rising_times(band):
    async with connected(band, address=ADDRESS) as rig:
        samples = await rig.more(200)
        details = rig.driver.health()["details"]
    assert all(later.channels[0] == (earlier.channels[0] + 1) % 100 for earlier, later in pairwise(samples))
    assert all(earlier.t_s < later.t_s for earlier, later in pairwise(samples))
    assert samples[0].channels[1:4] == (-1, -128, 127)
    assert (details["mode"], details["battery_percent"]) == ("raw", 87)
    assert band.connected_to is None, "stopping lets the armband go"


async def test_a_cut_packet_that_noise_fills_up_gives_no_sample(tmp_path):
    band = MyoEmulator(tmp_path / "myo", (EmgSample(0, [n % 5] * 8) for n in count()))
    header, noise = hexes("80 15 04 05 00 2B 00 01 10"), hexes("7A 91 5C E3 A8 66 4F B2 C7 59 9D 31")
    async with connected(band, address=ADDRESS) as rig:
        await rig.more()
        band.write(header + bytes(6) + noise)
        await rig.more(20)
        band.write(header + bytes([100] * 16))  # as loud, but on a clean line
        await rig.more(20)
    assert [sample.channels for sample in rig.samples if max(sample.channels) > 4] == [(100,) * 8] * 2


async def test_envelope_mode_skips_foreign_values_and_reports_its_true_rate(band):
    async with connected(band, address=ADDRESS, mode="envelope") as rig:
        await rig.more()
        band.write(hexes("80 0B 04 05 00 23 00 02 06 03 01 00 00 00 00"))
        band.write(hexes("80 15 04 05 00 2B 00 01 10") + bytes(16) + hexes("80 06 04 05 00 38 00 01 01 00"))
        await rig.more(60)
        health = rig.driver.health()
    assert rig.errors == {"unknown_values": 3}
    assert {sample.channels[1:4] for sample in rig.samples[20:]} == {(16, 2048, 2032)}
    assert health["details"]["band_rate_hz"] == pytest.approx(health["rate_hz"] / 2, rel=0.1)


async def test_foreign_values_without_emg_are_a_fault(band):
    async with connected(band, address=ADDRESS) as rig:
        await rig.more()
        band.drop_share = 1
        await until(lambda: band.write(hexes("80 06 04 05 00 38 00 01 01 00")) and rig.driver.state == "fault")
    assert "no EMG" in rig.driver.last_error


async def test_every_connection_forbids_sleep_and_a_lost_link_is_made_again(band):
    async with connected(band, address=ADDRESS) as rig:
        for connections in (1, 2):
            await until(lambda connections=connections: rig.driver.connections == connections)
            assert band.commands == [hexes("09 01 01"), hexes("01 03 02 00 00")]
            band.write(hexes("80 03 03 04 00 08 02"))
    assert "link timeout (0208)" in rig.driver.last_error


async def test_losing_half_the_notifications_shows_in_the_health(band):
    band.drop_share = 0.5
    async with connected(band, address=ADDRESS) as rig:
        await rig.more(150)
        details = rig.driver.health()["details"]
    assert details["band_rate_hz"] < 140
    assert "of 200" in details["warning"]


async def test_only_the_configured_armband_is_used(band):
    band.addresses = [OTHER, ADDRESS]
    async with connected(band, address=ADDRESS) as rig:
        await rig.more()
        assert band.connected_to == ADDRESS


async def test_without_an_address_it_takes_a_lone_armband_and_then_no_other(band):
    band.addresses = [OTHER, ADDRESS]
    async with connected(band) as rig:
        await rig.fault("several", OTHER, ADDRESS)
        band.addresses = [ADDRESS]
        await rig.more()
        band.addresses = [OTHER]
        band.drop_link()
        await rig.fault(f"{ADDRESS} was not found", OTHER)
        assert band.connected_to is None


async def test_old_firmware_is_refused(band):
    band.firmware = (0, 8, 18, 2)
    async with connected(band, address=ADDRESS) as rig:
        await rig.fault("0.8.18.2", "1.0 or later")
    assert rig.samples == []


async def test_a_port_that_ignores_hello_names_the_dongle(tmp_path):
    async with connected(Wire(tmp_path / "adapter", "myo")) as rig:
        await rig.fault("BLED112", "2458:0001")


async def test_a_replugged_dongle_streams_again(band):
    async with connected(band, address=ADDRESS) as rig:
        await rig.more()
        band.unplug()
        await rig.fault()
        band.plug()
        await rig.more()
    assert rig.errors["faults"] == 1
