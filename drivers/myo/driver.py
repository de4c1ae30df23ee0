"""A Myo armband through its BLED112 dongle."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import StringConstraints

from cellsense.core.errors import DeviceError
from cellsense.core.rate import RateMeter
from cellsense.drivers.arrival import ArrivalClock
from cellsense.drivers.base import Driver, Recognised
from cellsense.drivers.myo import protocol
from cellsense.drivers.myo.dongle import Dongle
from cellsense.drivers.myo.protocol import Advert, Handle
from cellsense.drivers.port import SILENCE_S, PortSettings, open_port
from cellsense.drivers.samples import EmgSample, Sample

SCAN_S = 3.0
MIN_SCAN_S = 1.0  # with no address given, long enough to hear whether there is a second armband
PROBE_SCAN_S = 2.0
HEALTHY_SHARE = 0.8  # of the mode's rate

Address = Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}$", to_upper=True)]


class MyoSettings(PortSettings):
    address: Address | None = None
    """The armband's address, from `cellsense devices`. Without it, there must be only one in range."""
    mode: Literal["raw", "envelope"] = "raw"
    """Signed counts at 200 Hz, or the band's own 50 Hz envelope held onto a 100 Hz grid."""


class MyoDriver(Driver[MyoSettings]):
    Settings = MyoSettings
    sample_type = EmgSample
    usual_name = "armband"
    usb_id = protocol.USB_ID
    probe_order = 20  # a dongle cannot recover from bytes that were meant for another device

    @classmethod
    async def probe(cls, path: str) -> Recognised | None:
        async with open_port(path, protocol.BAUD) as port:
            dongle = Dongle(port, Counter())
            try:
                await dongle.hello()
            except DeviceError:
                return None
            await dongle.clear()
            armbands = [asdict(advert) for advert in await dongle.scan(PROBE_SCAN_S, PROBE_SCAN_S)]
        seems = "a Myo dongle" if armbands else "a Myo dongle with no armband in range; move one to wake it"
        return Recognised(
            seems, {"armbands": armbands}, {"address": armbands[0]["address"]} if len(armbands) == 1 else {}
        )

    def __init__(self, name: str, settings: MyoSettings, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self._mode = protocol.MODES[settings.mode]
        self._address = settings.address
        self._clock = ArrivalClock(1 / self._mode.grid_hz)
        self._measured = RateMeter()
        self.details["mode"] = settings.mode

    async def stream(self) -> None:
        async with open_port(self.settings.port, protocol.BAUD) as port:
            dongle = Dongle(port, self.errors)
            dongle.on_values = self._take_values
            await dongle.hello(answered_before=self.connections > 0)
            await dongle.clear()
            try:
                await dongle.connect(await self._find(dongle))
                await self._set_up(dongle)
                await port.wait_for_silence(lambda: self._progress(dongle))
            finally:
                await dongle.disconnect()
        raise DeviceError(f"the Myo {self._address} sent no EMG for {SILENCE_S:g} s")

    def health(self) -> dict[str, Any]:
        rate_hz, full_hz = self._measured.hz(time.monotonic()), self._mode.rate_hz
        slow = self.state == "streaming" and 0 < rate_hz < HEALTHY_SHARE * full_hz
        warning = f"only {rate_hz:.0f} of {full_hz} measurements a second arrive; bring the armband nearer"
        self.details |= {"band_rate_hz": rate_hz, "warning": warning if slow else None}
        return super().health()

    async def _find(self, dongle: Dongle) -> Advert:
        """Once an armband has been chosen it stays chosen, so that a drop-out cannot hand control to a bystander."""
        adverts = await dongle.scan(0 if self._address else MIN_SCAN_S, SCAN_S, self._address)
        matches = [advert for advert in adverts if self._address in (None, advert.address)]
        heard = ", ".join(advert.address for advert in adverts) or "none"
        if len(matches) > 1:
            raise DeviceError(f"several Myos are in range ({heard}); set `address` to one of them")
        if not matches:
            wanted = f"the Myo {self._address} was not" if self._address else "no Myo was"
            raise DeviceError(f"{wanted} found (in range: {heard}); move it to wake it, and unplug its cable")
        self._address = self.details["address"] = matches[0].address
        return matches[0]

    async def _set_up(self, dongle: Dongle) -> None:
        firmware = await dongle.read(Handle.FIRMWARE)
        version = [int.from_bytes(firmware[at : at + 2], "little") for at in range(0, 8, 2)]
        self.details["firmware"] = ".".join(map(str, version))
        if version[0] < 1:
            raise DeviceError(f"the Myo has firmware {self.details['firmware']}; expected 1.0 or later")
        await dongle.write(Handle.COMMAND, protocol.NEVER_SLEEP)
        for handle in self._mode.handles:
            await dongle.write(handle + 1, protocol.SUBSCRIBE)
        await dongle.write(Handle.COMMAND, self._mode.command)
        await dongle.write(Handle.BATTERY + 1, protocol.SUBSCRIBE)
        self._take_values([(Handle.BATTERY, await dongle.read(Handle.BATTERY))])

    def _progress(self, dongle: Dongle) -> int:
        dongle.check()
        return self._measured.count

    def _take_values(self, values: list[tuple[int, bytes]]) -> None:
        now_s, mode, rows = time.monotonic(), self._mode, []
        for handle, data in values:
            if handle in mode.handles and (measured := mode.rows(data)):
                for row in measured:
                    self._measured.tick(now_s)
                    rows += [row] * (mode.grid_hz // mode.rate_hz)
            elif handle == Handle.BATTERY and len(data) == 1:
                self.details["battery_percent"] = data[0]
            else:
                self.errors["unknown_values"] += 1
        if rows:
            for t_s, row in zip(self._clock.times(now_s, len(rows)), rows, strict=True):
                self.emit(EmgSample(t_s, row, envelope=self.settings.mode == "envelope"))
