"""Makes samples from rows of named numbers, one row at a time: for pushed samples, printed lines and pipes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

from cellsense.core.errors import InputError
from cellsense.drivers.imu import ImuBuilder
from cellsense.drivers.samples import EMG_COLUMNS, EmgSample, ImuSample, Sample, TactileFrame

Row = Mapping[str, float]  # by our column names, in our units

ELECTRODES = TactileFrame.columns["electrodes"]
MAX_COUNT = 4095
LINEAR, MEASURED, GYRO, QUATERNION = (
    ImuSample.columns[field] for field in ("linear_m_s2", "measured_m_s2", "gyro_rad_s", "quaternion")
)
CALIBRATION = ("cal_sys", "cal_gyr", "cal_acc", "cal_mag")
FIX = ("fix_x_mm", "fix_y_mm")
# The largest size that a value can have, and its unit.
ACCELERATION_LIMIT, GYRO_LIMIT = (400, "m/s²"), (100, "rad/s")
QUATERNION_LIMIT, POSITION_LIMIT = (1.1, "parts of a unit quaternion"), (1e6, "mm")
EMG_LIMIT = (1e10, "counts or microvolts")

MIN_CHANNELS, MYO_CHANNELS, MYO_RATE_HZ = 2, 8, 200
MIN_EMG_HZ, MAX_EMG_HZ, ENVELOPE_HZ = 200, 2048, (50, 100)
USUAL_EMG_HZ = (200, 250, 500, 1000, 2000, 2048)
RATE_TOLERANCE = 0.02
MYO_RATE_TOLERANCE = 0.25  # its samples come in bursts, and some are lost
MEASURE_RATE_S, MAX_HELD = 0.25, 2000


class Builder(ABC):
    """One for each stream."""

    sample_type: ClassVar[type[Sample]]
    optional: ClassVar[Sequence[str]] = ()  # columns that may be empty in some rows

    def __init__(self, rate_hz: float | None = None, microvolts: bool = False) -> None:
        self.rate_hz = rate_hz
        self.microvolts = microvolts

    @classmethod
    @abstractmethod
    def required(cls, present: Sequence[str]) -> list[str]:
        """The columns that a source must have, given those that it has."""

    @classmethod
    @abstractmethod
    def check(cls, row: Row) -> None:
        """Raises `InputError` for a row that no such sensor can give."""

    @abstractmethod
    def add(self, t_s: float, row: Row, stamp_s: float | None = None) -> Sequence[Sample]:
        """The samples that a checked row completes. Raises `InputError` while the stream cannot be used.

        `stamp_s` is the source's own time, if `t_s` has been moved onto our clock, which stretches its steps a little.
        """


class TactileRows(Builder):
    sample_type = TactileFrame

    @classmethod
    def required(cls, present: Sequence[str]) -> list[str]:
        return ["pdc", *ELECTRODES[: 24 if any(name in present for name in ELECTRODES[19:]) else 19]]

    @classmethod
    def check(cls, row: Row) -> None:
        for name, value in row.items():
            if not (0 <= value <= MAX_COUNT and value == int(value)):
                raise InputError(f"{name} is {value:g}; expected a whole number in 0..{MAX_COUNT}")

    def add(self, t_s: float, row: Row, stamp_s: float | None = None) -> Sequence[Sample]:
        return [TactileFrame(t_s, int(row["pdc"]), [int(row[name]) for name in ELECTRODES if name in row])]


class ImuRows(Builder):
    sample_type = ImuSample
    optional = FIX

    def __init__(self, rate_hz: float | None = None, microvolts: bool = False) -> None:
        super().__init__(rate_hz, microvolts)
        self._imu = ImuBuilder()

    @classmethod
    def required(cls, present: Sequence[str]) -> list[str]:
        measured = any(name in present for name in MEASURED) and not any(name in present for name in LINEAR)
        oriented = any(name in present for name in QUATERNION)
        return [*(MEASURED if measured else LINEAR), *GYRO, *(QUATERNION if oriented else ())]

    @classmethod
    def check(cls, row: Row) -> None:
        _within(row, (*LINEAR, *MEASURED), *ACCELERATION_LIMIT)
        _within(row, GYRO, *GYRO_LIMIT)
        _within(row, QUATERNION, *QUATERNION_LIMIT)
        _within(row, FIX, *POSITION_LIMIT)
        if sum(name in row for name in FIX) == 1:
            raise InputError(f"only one of {' and '.join(FIX)} is given; expected both or neither")

    def add(self, t_s: float, row: Row, stamp_s: float | None = None) -> Sequence[Sample]:
        acceleration = _values(row, LINEAR) or _values(row, MEASURED)
        sample = self._imu.add(t_s, acceleration, _values(row, GYRO), _values(row, QUATERNION) or None)
        sample.fix_mm = _values(row, FIX) or None
        return [sample]


class EmgRows(Builder):
    """Without a given rate, the first rows are held back until their stamps have shown it."""

    sample_type = EmgSample

    def __init__(self, rate_hz: float | None = None, microvolts: bool = False) -> None:
        super().__init__(rate_hz, microvolts)
        self._held: list[tuple[float, float, list[float]]] = []  # stamp, time and channels
        self._like_a_myo = True

    @classmethod
    def required(cls, present: Sequence[str]) -> list[str]:
        if f"emg{len(EMG_COLUMNS)}" in present:
            raise InputError(f"there is a column emg{len(EMG_COLUMNS)}; expected 2 to 16 channels, counted from emg0")
        count = max((at for at, name in enumerate(EMG_COLUMNS, 1) if name in present), default=MYO_CHANNELS)
        return EMG_COLUMNS[: max(count, MIN_CHANNELS)]

    @classmethod
    def check(cls, row: Row) -> None:
        _within(row, EMG_COLUMNS, *EMG_LIMIT)

    def add(self, t_s: float, row: Row, stamp_s: float | None = None) -> Sequence[Sample]:
        held, stamp_s = self._held, t_s if stamp_s is None else stamp_s
        if held and abs(stamp_s - held[-1][0]) > MEASURE_RATE_S:
            held.clear()
        held.append((stamp_s, t_s, _values(row, EMG_COLUMNS)))
        span_s = stamp_s - held[0][0]
        if not self.rate_hz and span_s < MEASURE_RATE_S and len(held) < MAX_HELD:
            return []
        self._held = []
        rate_hz = self.rate_hz or usual_emg_rate((len(held) - 1) / max(span_s, 1e-6))
        samples = [self._sample(t_s, channels, rate_hz) for _, t_s, channels in held]
        self.rate_hz = rate_hz
        return samples

    def _sample(self, t_s: float, channels: list[float], rate_hz: float) -> EmgSample:
        whole = not self.microvolts and len(channels) == MYO_CHANNELS and all(value % 1 == 0 for value in channels)
        if whole and min(channels) >= 0 and any(abs(rate_hz / hz - 1) < MYO_RATE_TOLERANCE for hz in ENVELOPE_HZ):
            return EmgSample(t_s, [*map(int, channels)], envelope=True)
        self._like_a_myo &= whole and min(channels) >= -128 and max(channels) <= 127
        if self._like_a_myo and abs(rate_hz / MYO_RATE_HZ - 1) < MYO_RATE_TOLERANCE:
            return EmgSample(t_s, [*map(int, channels)])
        require_emg_rate(rate_hz)
        return EmgSample(t_s, channels, rate_hz=rate_hz, unit="uV" if self.microvolts else "counts")


SampleKind = Literal["tactile", "imu", "emg"]
BUILDERS: dict[SampleKind, type[Builder]] = {"tactile": TactileRows, "imu": ImuRows, "emg": EmgRows}


def usual_emg_rate(measured_hz: float) -> float:
    nearest_hz = min(USUAL_EMG_HZ, key=lambda hz: abs(measured_hz - hz))
    return float(nearest_hz) if abs(measured_hz / nearest_hz - 1) < RATE_TOLERANCE else round(measured_hz, 1)


def require_emg_rate(rate_hz: float) -> None:
    if not MIN_EMG_HZ <= rate_hz <= MAX_EMG_HZ:
        raise InputError(
            f"the EMG comes at {rate_hz:.4g} samples a second; expected {MIN_EMG_HZ} to {MAX_EMG_HZ}."
            " If the time stamps mislead, give the rate"
        )


def _values(row: Row, names: Sequence[str]) -> list[float]:
    return [row[name] for name in names if name in row]


def _within(row: Row, names: Sequence[str], limit: float, unit: str) -> None:
    for name in names:
        if name in row and not abs(row[name]) <= limit:
            raise InputError(f"{name} is {row[name]:g}; expected {unit}, within ±{limit:g}")
