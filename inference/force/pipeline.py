"""The direction of a touch on a BioTac."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from cellsense.core.commands import Done, Empty, Message, command
from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.drivers.ros.bridge import BridgeUrl, RosTopic
from cellsense.drivers.samples import TactileFrame
from cellsense.inference.force.files import read_frames
from cellsense.inference.force.finger import TOUCH_COUNTS, Finger, Fingerprint
from cellsense.inference.force.network import Direction, DirectionNetwork, Touch
from cellsense.inference.force.vibration import Vibration
from cellsense.inference.model import CARD_FILE, Model
from cellsense.inference.pipeline import Fields, Pipeline, PipelineSettings

KPA_PER_COUNT = 0.0365
NO_DIRECTION = (0.0, 0.0, 0.0)


class TrackerSettings(BaseModel, extra="forbid", frozen=True, use_attribute_docstrings=True):
    url: BridgeUrl = "ws://127.0.0.1:9090"
    """Where rosbridge listens."""
    plate: RosTopic
    """The plate's geometry_msgs/PoseStamped topic. Its z axis is its normal, pointing away from the finger."""
    finger: RosTopic | None = None
    """The topic of the finger's mount. Without one, the mount stands still in the tracker's frame."""


class ForceSettings(PipelineSettings):
    touch_kpa: float = Field(round(TOUCH_COUNTS * KPA_PER_COUNT, 6), ge=0.2, le=20)
    """The pressure above rest that makes a touch."""
    tracker: TrackerSettings | None = None
    """Where the poses for training data come from, unless they are pushed over the API."""
    mount_offset_deg: tuple[float, float, float] = (0, 0, 0)
    """Turns about the mount's fixed x, y and z axes, in that order, that take its frame to the finger's."""


class ForceResult(BaseModel, use_attribute_docstrings=True):
    contact: bool
    direction: tuple[float, float, float]
    """The unit vector toward where the force comes from, or zeros: +z out of the pad, +x toward the wrist."""
    pressure_kpa: float
    """The fluid's pressure above rest; zero without contact."""
    contacts: int
    """How many touches have begun."""
    vibration_pa: float | None
    """The root mean square of the dynamic pressure (PAC) over about 50 ms; null if the source has no such channel."""


class FingerReport(Message):
    serial: str | None
    rest: list[float] | None
    """The zero in counts: the pressure, then each electrode."""
    fitted: bool | None
    """Whether the live model was fitted to this finger; null while that cannot be told."""


class ForcePipeline(Pipeline[TactileFrame, ForceSettings]):
    kind = "force"
    default_model = "biotac"
    sample_type = TactileFrame
    Settings = ForceSettings
    Result = ForceResult
    persistent = ("last_rest",)
    block_samples = 500

    def __init__(self, model: Model, settings: ForceSettings) -> None:
        super().__init__(model, settings)
        try:
            self.known = Fingerprint.model_validate(model.card.parameters)
        except ValidationError as error:
            raise InputError(f"{model.name}/{CARD_FILE}: {explain(error, 'parameters')}") from None
        self.finger = Finger(settings.touch_kpa / KPA_PER_COUNT, self.known)
        self.network = DirectionNetwork(model, self.known.electrodes)
        self._vibration = Vibration()
        self._contacts, self._touched = 0, False

    def process(self, sample: TactileFrame) -> Fields:
        fields, touch = self._sense(sample)
        return self._with_direction(fields, self.network.direction(touch)) if touch else fields

    def process_block(self, samples: Sequence[TactileFrame]) -> list[Fields]:
        sensed = list(map(self._sense, samples))
        directions = iter(self.network.directions([touch for _, touch in sensed if touch]))
        return [self._with_direction(fields, next(directions)) if touch else fields for fields, touch in sensed]

    def _sense(self, sample: TactileFrame) -> tuple[Fields, Touch | None]:
        """The result but for its direction and, if the finger is touched, what the network needs to find that."""
        problem, vibration_pa = self.finger.update(sample), self._vibration.update(sample.pac)
        if len(sample.electrodes) != self.known.electrodes:
            problem = "fault", self._wrong_finger(len(sample.electrodes))
        if problem:
            self._touched = False
            return {"status": problem[0], "detail": problem[1]}, None
        rest = self.finger.rest.level
        touch = (self.finger.counts, rest) if rest and self.finger.rest.contact else None
        if touch and not self._touched:
            self._contacts += 1
        self._touched = touch is not None
        fields = {
            "status": "ok",
            "contact": self._touched,
            "direction": NO_DIRECTION,
            "pressure_kpa": round((sample.pdc - rest[0]) * KPA_PER_COUNT, 3) if rest and touch else 0.0,
            "contacts": self._contacts,
            "vibration_pa": vibration_pa,
        }
        return fields, touch

    def _with_direction(self, fields: Fields, direction: Direction) -> Fields:
        if direction is None:
            return {"status": "fault", "detail": f"the model {self.model.name} gave no direction for this touch"}
        fields["direction"] = direction
        return fields

    def discard_since(self, t_s: float) -> None:
        self.finger.restart()  # the rest level may be as stuck as the signal was
        self._vibration = Vibration()

    @command("controller")
    def tare(self, request: Empty) -> Done:
        """Take the next half second of stillness as the rest level. Nothing may touch the finger."""
        self.finger.tare()
        return Done()

    @command("internal", logged=False)
    def remember(self, request: Empty) -> Done:
        """Have the rest level stored, as it is after any command, so that a restart under a grip is noticed."""
        return Done()

    def report(self) -> FingerReport:
        serial, rest = self.finger.serial, self.finger.rest.level
        return FingerReport(
            serial=serial, rest=rest and [round(value, 1) for value in rest], fitted=self.known.matches(serial, rest)
        )

    def snapshot(self) -> Fields:
        own = {"contacts": self._contacts, "touched": self._touched, "vibration": asdict(self._vibration)}
        return self.finger.snapshot() | own

    def restore(self, snapshot: Fields) -> None:
        self.finger.restore(snapshot)
        self._contacts, self._touched = snapshot["contacts"], snapshot["touched"]
        self._vibration = Vibration(**snapshot["vibration"])

    @classmethod
    def read(cls, path: Path) -> Iterator[TactileFrame]:
        return read_frames(path)

    def _wrong_finger(self, electrodes: int) -> str:
        return (
            f"this finger has {electrodes} electrodes, but the model {self.model.name} takes {self.known.electrodes};"
            " record presses on it and train a model of its own"
        )
