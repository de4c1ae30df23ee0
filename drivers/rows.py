"""What the drivers share whose source gives rows of numbers in its own columns and units."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, Self, TypeVar

from pydantic import Field, field_validator

from cellsense.core.errors import InputError
from cellsense.drivers.base import DeviceSettings, Driver
from cellsense.drivers.builders import BUILDERS, Builder, Row, SampleKind
from cellsense.drivers.columns import MAX_RATE_HZ, Description, Place, divisor, listed
from cellsense.drivers.samples import Sample
from cellsense.drivers.source_clock import LATE_S


class RowsSettings(DeviceSettings):
    samples: SampleKind
    """What the sensor is: "tactile", "imu" or "emg"."""
    columns: str | None = Field(None, max_length=4000)
    """Its columns and units, as in "t_s=Time:ms,gx=GyroX:deg/s". By default they are those of our CSV files."""
    rate: float | None = Field(None, ge=1, le=MAX_RATE_HZ)
    """Its samples a second, in place of a time column."""

    @field_validator("columns")
    @classmethod
    def _readable(cls, columns: str | None) -> str | None:
        Description.parse(columns)
        return columns


@dataclass(frozen=True, slots=True)
class RowReader:
    """Picks our columns from a source's cells, and brings them into our units."""

    kind: type[Builder]
    columns: Sequence[tuple[str, int, float]]  # the name, the cell and its divisor
    timed: bool
    microvolts: bool

    @classmethod
    def of(
        cls, kind: type[Builder], description: Description, places: Mapping[str, Place], header: Sequence[str]
    ) -> Self:
        required = kind.required(list(places))
        if missing := [name for name in required if name not in places]:
            raise InputError(
                f"the column {missing[0]!r} is missing; found {listed(header or list(places)) or 'no header'}."
                f' Say which is which with columns = "{description.completed(missing, header)}"'
            )
        timed = "t_s" in places and not description.counts_time
        names = [*required, *(name for name in kind.optional if name in places)]
        if timed:
            names.append("t_s")
        if twice := [name for name in names if places[name].twice]:
            raise InputError(f"the column {twice[0]!r} appears twice")
        columns = [(name, places[name].index, divisor(name, places[name].unit)) for name in names]
        return cls(kind, columns, timed, places[required[0]].is_voltage)

    def read(self, cells: Sequence[Any]) -> tuple[float, dict[str, float]]:
        """The time stamp, which is 0 unless `timed`, and the checked row."""
        row = {}
        for name, index, per_unit in self.columns:
            if (cell := cells[index]) in (None, "") and name in self.kind.optional:
                continue
            try:
                row[name] = float(cell) / per_unit
            except (TypeError, ValueError, OverflowError):
                row[name] = float("nan")
            if not isfinite(row[name]):
                raise InputError(f"{name} is {str(cell)[:40]!r}; expected a number")
        stamp_s = row.pop("t_s", 0.0)
        self.kind.check(row)
        return stamp_s, row


SettingsT = TypeVar("SettingsT", bound=RowsSettings)


class RowsDriver(Driver[SettingsT]):
    def __init__(self, name: str, settings: SettingsT, deliver: Callable[[Sample], None]) -> None:
        super().__init__(name, settings, deliver)
        self.description = Description.parse(settings.columns, settings.rate)
        self.kind = BUILDERS[settings.samples]
        self.sample_type = self.kind.sample_type
        self._builder = self.kind(settings.rate)

    def start_over(self) -> None:
        """Forget what was learned of the sensor: after a silence, it may be another."""
        self._builder = self.kind(self.settings.rate)

    def emit_row(self, reader: RowReader, row: Row, stamp_s: float, t_s: float, age_s: float) -> None:
        """Raises `InputError` while the rows make no usable stream."""
        self._builder.microvolts = reader.microvolts
        if age_s > LATE_S:
            self.errors["late_samples"] += 1
        for sample in self._builder.add(t_s, row, stamp_s if reader.timed else None):
            self.emit(sample, age_s + t_s - sample.t_s)
