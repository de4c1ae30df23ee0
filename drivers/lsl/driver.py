"""An EMG stream on Lab Streaming Layer, through pylsl."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray
from pydantic import Field

from cellsense.core.errors import DeviceError
from cellsense.core.extras import import_extra
from cellsense.drivers.emg_stream import Band, BandDriver, BandSettings, Opener

SEARCH_S = 0.7  # the library advises at least 0.5 s, to hear from every stream
ANSWER_S = 3.0
BUFFER_S = 1  # older samples are dropped; the library would keep six minutes
WAIT_S = 0.1


class LslSettings(BandSettings):
    name: str | None = Field(None, min_length=1, max_length=200)
    """The stream's name. Without it, there must be only one stream of the type EMG."""
    source_id: str | None = Field(None, min_length=1, max_length=200)
    """Tells streams of the same name apart."""
    unit: Literal["V", "mV", "uV", "counts"] | None = None
    """V, mV, uV or counts, if the stream states no unit or a wrong one."""


class LslDriver(BandDriver[LslSettings]):
    """An EMG band or amplifier on Lab Streaming Layer."""

    Settings = LslSettings

    def source(self) -> str:
        return self.details.get("name") or "the LSL stream"

    def opener(self) -> Opener:
        return Inlet(self.details.get("name", self.settings.name), self.settings).open


@dataclass
class Inlet:
    """Keeps to the name that it has chosen once, so that a drop-out does not hand control to some other stream."""

    name: str | None
    settings: LslSettings

    @contextmanager
    def open(self) -> Iterator[Band]:
        pylsl = import_extra("pylsl", "lsl")
        stream = self.choose(pylsl.resolve_streams(SEARCH_S))
        if stream.channel_format() == pylsl.cf_string:
            raise DeviceError(f"{self.name} holds text; expected numbers")
        inlet = pylsl.StreamInlet(stream, max_buflen=BUFFER_S, recover=False, as_numpy=True)
        try:
            info = inlet.info(ANSWER_S)
            inlet.open_stream(ANSWER_S)
            details = {"name": info.name(), "source_id": info.source_id(), "host": info.hostname()}
            units = [self.settings.unit or unit for unit in _each(info, info.get_channel_units())]
            yield Band(details, info.nominal_srate(), units, _emg_channels(info), _chunks(inlet))
        except (pylsl.util.LostError, pylsl.util.TimeoutError):
            raise DeviceError(f"the LSL stream {self.name} has gone, or does not answer") from None
        finally:
            inlet.close_stream()

    def choose(self, streams: Sequence[Any]) -> Any:
        named = [each for each in streams if (each.name() == self.name if self.name else _is_emg(each.type()))]
        matches = [each for each in named if self.settings.source_id in (None, each.source_id())]
        found = ", ".join(f"{each.name()} ({each.type()}, source_id {each.source_id()!r})" for each in streams)[:500]
        if len(matches) > 1:
            raise DeviceError(f"several LSL streams fit: {found}; set `name` or `source_id`")
        if not matches:
            raise DeviceError(f"no LSL stream {self.name or 'of the type EMG'} was found (found: {found or 'none'})")
        self.name = matches[0].name()
        return matches[0]


def _emg_channels(info: Any) -> list[int]:
    """All, unless the stream marks some as EMG."""
    types = dict(enumerate(_each(info, info.get_channel_types()), 1))
    return [number for number, text in types.items() if _is_emg(text)] or list(types)


def _each(info: Any, texts: list[str | None] | None) -> list[str]:
    """A text for each channel. A stream may describe none of them, or only some."""
    count = info.channel_count()
    return [text or "" for text in [*(texts or ()), *[None] * count][:count]]


def _is_emg(text: str) -> bool:
    return "emg" in text.lower()


def _chunks(inlet: Any) -> Iterator[NDArray[Any]]:
    while True:
        yield inlet.pull_chunk(WAIT_S, min_samples=1)[0]
