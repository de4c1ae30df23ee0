"""An IMU as a pointer."""

from cmath import phase
from collections import deque
from collections.abc import Iterator, Sequence
from math import degrees, floor, radians
from pathlib import Path

from pydantic import TypeAdapter

from cellsense.core.commands import Done, Empty, Refused, command
from cellsense.drivers.imu import MAX_GAP_S
from cellsense.drivers.samples import ImuSample
from cellsense.inference.cursor.aim import Aim, Vector
from cellsense.inference.cursor.camera import Camera
from cellsense.inference.cursor.consistency import WINDOW_S, Consistency, Fault
from cellsense.inference.cursor.files import read_imu_file
from cellsense.inference.cursor.fixes import Fixes
from cellsense.inference.cursor.inertia import Moment, is_oriented
from cellsense.inference.cursor.messages import (
    CameraMapping,
    Clutch,
    CursorResult,
    CursorSettings,
    Fix,
    FixReply,
    Mode,
    PointerReply,
    Tuning,
)
from cellsense.inference.cursor.network import Motion
from cellsense.inference.cursor.pointer import Pointer
from cellsense.inference.cursor.position import Position
from cellsense.inference.cursor.taps import Taps
from cellsense.inference.cursor.tracker import Tracker
from cellsense.inference.model import Model
from cellsense.inference.pipeline import Fields, Pipeline

TENTHS, HUNDREDTHS = 10.0, 100.0
SHORTEST_STROKE_MM = 20.0  # a shorter one gives no reliable direction
TRAIL_SAMPLES = 300  # longer than a dead signal takes to show
PLAIN_STATE = ("clicks", "tuned_mode", "forward")
CONSISTENCY, AIM, TAPS = TypeAdapter(Consistency), TypeAdapter(Aim), TypeAdapter(Taps)


class CursorPipeline(Pipeline[ImuSample, CursorSettings]):
    kind = "cursor"
    default_model = "handheld"
    sample_type = ImuSample
    Settings = CursorSettings
    Result = CursorResult
    persistent = ("gain", "heading_deg", "tuned_mode", "forward")
    block_samples = 500

    def __init__(self, model: Model, settings: CursorSettings) -> None:
        super().__init__(model, settings)
        (width_px, height_px), (width_mm, height_mm) = settings.screen_px, settings.area_mm
        self.consistency = Consistency()
        self.tracker = Tracker(model)
        self.fixes = Fixes(self.tracker)
        self.position = Position(self.tracker, self.fixes)
        px_per_mm, px_per_rad = max(width_px / width_mm, height_px / height_mm), width_px / radians(settings.span_deg)
        self.pointer = Pointer(width_px, height_px, px_per_mm, px_per_rad)
        self.pointer.recenter()
        self.camera = Camera(CameraMapping())
        self.aim, self.taps = Aim(), Taps()
        self.tuned_mode: Mode | None = None
        self.forward: Vector = (0.0, 1.0, 0.0)  # away from the user, when x is rightward
        self.clicks = 0
        # For each recent sample: its time, then x and y of the position, the unaided position and the pointer.
        self.trail: deque[Sequence[float]] = deque(maxlen=TRAIL_SAMPLES)

    @property
    def mode(self) -> Mode:
        return self.tuned_mode or self.settings.mode

    @classmethod
    def read(cls, path: Path) -> Iterator[ImuSample]:
        return read_imu_file(path)

    @classmethod
    def listens_to(cls, settings: CursorSettings) -> list[str]:
        return [settings.fix_topic] if settings.fix_topic else []

    def process(self, sample: ImuSample) -> Fields:
        found = self._integrate(sample)
        return self._answer(sample, found, self._judge(found))

    def process_block(self, samples: Sequence[ImuSample]) -> list[Fields]:
        """Each part for all the samples in turn: the network is much faster while it keeps the processor's caches."""
        found = list(map(self._integrate, samples))
        motions = list(map(self._judge, found))
        return list(map(self._answer, samples, found, motions))

    def _integrate(self, sample: ImuSample) -> Moment | Fault | None:
        """None for a sample without an orientation."""
        if not is_oriented(sample):
            return None
        was_consistent = not self.consistency.fault
        self.consistency.add(sample)
        if detail := self.consistency.fault:
            self.tracker.integrator.restart()
            return Fault(detail, begins=was_consistent)
        return self.tracker.integrator.take(sample)

    def _judge(self, found: Moment | Fault | None) -> Motion | None:
        return self.tracker.network.judge(found) if isinstance(found, Moment) else None

    def _answer(self, sample: ImuSample, found: Moment | Fault | None, motion: Motion | None) -> Fields:
        if isinstance(found, Moment):
            self._follow(sample, found, motion)
        elif found:
            if found.begins:
                self._go_back(sample.t_s - WINDOW_S)
            return {"status": "fault", "detail": found.detail}
        elif (last_s := self.tracker.now.t_s) is None or sample.t_s - last_s > MAX_GAP_S:
            return {"status": "calibrating", "detail": "the IMU gives no orientation"}

        position, uncertainty_mm = self.position.locate()
        pointer, mode, anchor, unaided = self.pointer, self.mode, self.fixes.anchor, self.position.unaided_mm
        if (moved_mm := self.position.follow(position)) and mode == "position":
            pointer.move(moved_mm)
        self.trail.append(
            (sample.t_s, position.real, position.imag, unaided.real, unaided.imag, pointer.x_px, pointer.y_px)
        )
        position_mm = _rounded(position.real, position.imag)
        return {
            "status": "ok",
            "position_mm": position_mm,
            "screen_px": _rounded(pointer.x_px, pointer.y_px, TENTHS),
            "travel_px": _rounded(pointer.travel_x_px, pointer.travel_y_px),
            "mode": mode,
            "moving": self.position.moving if mode == "position" else self.aim.followed > 0,
            "clutched": pointer.clutched,
            "clicks": self.clicks,
            "uncertainty_mm": uncertainty_mm,
            "unaided_mm": _rounded(unaided.real, unaided.imag) if anchor else position_mm.copy(),
            "fix_age_s": anchor and max(round(sample.t_s - anchor.t_s, 2), 0.0),
        }

    def _follow(self, sample: ImuSample, moment: Moment, motion: Motion | None) -> None:
        tracker = self.tracker
        if moment.first or tracker.now.t_s is None:
            tracker.restart()
            self.fixes.restart()
            self.aim, self.taps = Aim(), Taps()
        tracker.follow(moment, motion)
        self.fixes.follow()
        self.clicks += self.taps.add(sample, self.settings.tap_m_s2)
        if self.mode == "point":
            turn_rad = self.taps.steady(self.aim.turn_rad(sample, self.forward, moment.bias[3:]))
            if tracker.estimate.settling_s:  # the gyro's bias is not known yet
                self.aim.followed = 0.0
            else:
                self.pointer.turn(turn_rad)
        if sample.fix_mm:
            self._fix(complex(*sample.fix_mm), sample.t_s, self.settings.fix_noise_mm)

    def discard_since(self, t_s: float) -> None:
        self.tracker.integrator.restart()
        self._go_back(t_s)

    def _go_back(self, t_s: float) -> None:
        """To where the cursor was then. It starts from there when sound samples return."""
        self.tracker.restart()
        while len(self.trail) > 1 and self.trail[-1][0] > t_s:
            self.trail.pop()
        if self.trail:
            _, x_mm, y_mm, unaided_x_mm, unaided_y_mm, self.pointer.x_px, self.pointer.y_px = self.trail[-1]
            self.position.restart_from(complex(x_mm, y_mm), complex(unaided_x_mm, unaided_y_mm))

    def observe(self, result: Fields) -> None:
        if self._has_samples() and (position := self.camera.position_mm(result, self.settings.fix_point)) is not None:
            self._fix(position, result["t_s"] - self.settings.camera_delay_ms / 1000, self.settings.fix_noise_mm)

    @command("controller")
    def recenter(self, request: Empty) -> Done:
        """Put the pointer in the middle of the screen. Without fixes, this spot also becomes the position's origin."""
        self.pointer.recenter()
        self.trail.clear()
        self.position.recenter()
        return Done()

    @command("controller", logged=False)
    def fix(self, request: Fix) -> FixReply:
        """Give a true position. The first sets the origin, and later ones also the heading."""
        if not self._has_samples():
            raise Refused("the cursor has no samples yet")
        t_s = (self.tracker.now.t_s or 0.0) - request.age_ms / 1000 if request.t_s is None else request.t_s
        return self._fix(complex(request.x_mm, request.y_mm), t_s, request.noise_mm or self.settings.fix_noise_mm)

    @command(logged=False)
    def clutch(self, request: Clutch) -> Done:
        """Hold the pointer where it is, or let it go again: like lifting a mouse."""
        self.pointer.clutched = request.held
        return Done()

    @command()
    def tune(self, request: Tuning) -> PointerReply:
        """Set the pointer's mode, gain, heading or pointing axis. All outlive a restart."""
        if request.mode not in (None, self.mode) or request.forward:
            self.aim = Aim()
        self.tuned_mode, self.forward = request.mode or self.tuned_mode, request.forward or self.forward
        for name, value in request.model_dump(include={"gain", "heading_deg"}, exclude_none=True).items():
            setattr(self.pointer, name, value)
        return self.tuning(Empty())

    @command("viewer")
    def tuning(self, request: Empty) -> PointerReply:
        """The pointer's mode, gain, heading and pointing axis."""
        pointer = self.pointer
        return PointerReply(mode=self.mode, gain=pointer.gain, heading_deg=pointer.heading_deg, forward=self.forward)

    @command()
    def align(self, request: Empty) -> PointerReply:
        """Make the last stroke's direction rightward on the screen; in the point mode, make the last tilt upward."""
        if self.mode == "point":
            return self.tune(Tuning(forward=self.aim.forward_axis()))
        if (length_mm := abs(self.position.stroke_mm)) < SHORTEST_STROKE_MM:
            raise Refused(
                f"the last stroke was {length_mm:.0f} mm; first move {SHORTEST_STROKE_MM:g} mm or more to the right"
            )
        return self.tune(Tuning(heading_deg=round(degrees(phase(self.position.stroke_mm)), 1)))

    @command("internal")
    def use_camera(self, request: CameraMapping) -> Done:
        """Take the mapping from the tracked point's pixels to millimetres."""
        self.camera = Camera(request)
        return Done()

    def snapshot(self) -> Fields:
        return {
            "consistency": CONSISTENCY.dump_python(self.consistency),
            "tracker": self.tracker.snapshot(),
            "fixes": self.fixes.snapshot(),
            "camera": self.camera.calibration.model_dump(mode="json"),
            "aim": AIM.dump_python(self.aim, mode="json"),
            "taps": TAPS.dump_python(self.taps, mode="json"),
            **{name: getattr(self, name) for name in PLAIN_STATE},
            "trail": list(self.trail),
            **{name: getattr(self.pointer, name) for name in Pointer.STATE},
            **self.position.snapshot(),
        }

    def restore(self, snapshot: Fields) -> None:
        self.consistency = CONSISTENCY.validate_python(snapshot["consistency"])
        self.tracker.restore(snapshot["tracker"])
        self.fixes.restore(snapshot["fixes"])
        self.use_camera(CameraMapping.model_validate(snapshot["camera"]))
        self.aim, self.taps = AIM.validate_python(snapshot["aim"]), TAPS.validate_python(snapshot["taps"])
        for name in PLAIN_STATE:
            setattr(self, name, snapshot[name])
        self.trail = deque(snapshot.get("trail", ()), TRAIL_SAMPLES)
        for name in Pointer.STATE:
            setattr(self.pointer, name, snapshot[name])
        self.position.restore(snapshot)

    def _has_samples(self) -> bool:
        return self.tracker.now.t_s is not None

    def _fix(self, position_mm: complex, t_s: float, noise_mm: float) -> FixReply:
        first = not self.fixes.anchor
        reply = self.position.fix(position_mm, t_s, noise_mm)
        if first and self.fixes.anchor:  # the trail is from another origin
            self.trail.clear()
        return reply


def _rounded(x: float, y: float, parts: float = HUNDREDTHS) -> list[float]:
    """`floor` is several times faster than `round` with decimals, and gives no -0.0."""
    return [floor(x * parts + 0.5) / parts, floor(y * parts + 0.5) / parts]
