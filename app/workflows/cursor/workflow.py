"""What the cursor keeps on disk (the chip's offsets, a camera's calibration), and what needs the wall clock."""

import asyncio
import time
import zlib
from itertools import combinations
from math import dist
from typing import Any

from cellsense.app.devices import Devices
from cellsense.app.hub import Hub
from cellsense.app.journal import Journal
from cellsense.app.runners.base import Runner, Runners
from cellsense.app.state import State
from cellsense.app.worker import Offload
from cellsense.app.workflows import base
from cellsense.app.workflows.cursor.advice import calibration_steps
from cellsense.app.workflows.cursor.messages import CameraFit, CameraRevision, Spots, Trace, Traced
from cellsense.core.commands import Conflict, Done, Empty, NotFound, Refused, command
from cellsense.core.errors import InputError
from cellsense.drivers.bno055.driver import Bno055Driver, Offsets
from cellsense.inference.cursor.files import TRACE_GAP_S, TRUTH_TOPIC
from cellsense.inference.cursor.messages import CameraMapping, CursorSettings, Fix, FixReply

MODEL_CHECK_S = 0.5
WORST_SPOT_MM = 5.0
SAME_SPOT_PX = 3.0


class Workflow(base.Workflow[CursorSettings]):
    def __init__(
        self,
        runner: Runner,
        hub: Hub,
        state: State,
        journal: Journal,
        devices: Devices,
        runners: Runners,
        offload: Offload,
    ) -> None:
        super().__init__(runner)
        self._state, self._journal, self._offload = state, journal, offload
        self._devices, self._runners = devices, runners
        self._imu = devices[self.settings.device]
        self._samples = hub.topic(self.settings.device)
        self._truth = hub.topic(self.name + TRUTH_TOPIC)
        self._offsets: dict[str, Any] | None = None
        self._camera = CameraMapping()
        self._traced = Traced()
        self._recording: str | None = None
        self._traced_until_s = 0.0

    async def start(self) -> None:
        if isinstance(self._imu, Bno055Driver):
            self._offsets = await self._state.get(self._offsets_key())
            if self._offsets and not self._imu.settings.offsets:
                await self.restore_offsets(Empty())
        if self.settings.fix_topic and (stored := await self._state.get(self._camera_key())):
            await self._use_camera(CameraMapping.model_validate(stored))

    async def run(self) -> None:
        """A pipeline that starts without a working model gets the camera's calibration once it has one."""
        if self.runner.fault:
            while self.runner.fault:
                await asyncio.sleep(MODEL_CHECK_S)
            await self._use_camera(self._camera)

    def health(self) -> dict[str, Any]:
        levels = self._samples.latest.calibration if self._imu.state == "streaming" and self._samples.latest else None
        return {
            "area_mm": self.settings.area_mm,
            "screen_px": self.settings.screen_px,
            "calibration": levels and calibration_steps(levels, self._imu.details.get("mode") == "ndof"),
            "offsets_saved_s": self._offsets and self._offsets["saved_s"],
            "camera_calibrated": self._camera.mapping is not None and self._size_px() in (None, self._camera.size_px),
            "camera_revision": self._camera_revision(),
            "traced": self._current_trace().model_dump(),
        }

    def recorded_topics(self) -> list[str]:
        return [self._truth.name]

    @command("controller", logged=False)
    async def fix(self, request: Fix) -> FixReply:
        """Give a true position. The first sets the origin, and later ones also the heading."""
        now_s = self._now_s()
        if request.t_s is None:
            request = request.model_copy(update={"t_s": now_s - request.age_ms / 1000})
        reply: FixReply = await self.runner.call("fix", request)
        return reply

    @command(logged=False)
    async def trace(self, request: Trace) -> Done:
        """Give a tablet's true positions for a recording of this pipeline to train on. They do not move the cursor."""
        now_s, traced = self._now_s(), self._current_trace()
        self._truth.publish({"t_s": now_s, **request.model_dump()})
        if self._recording:
            times = [t_s for t_s, _, _ in request.points]
            follows = 0 <= min(times) - self._traced_until_s < TRACE_GAP_S
            seconds = max(times) - (self._traced_until_s if follows else min(times))
            self._traced_until_s = max(times)
            traced.seconds += seconds
            traced.moving_seconds += seconds if self.runner.topic.latest["moving"] else 0
        return Done()

    @command("viewer")
    async def traced(self, request: Empty) -> Traced:
        """How much there is to train on in the running or the latest recording."""
        return self._current_trace()

    @command()
    async def save_offsets(self, request: Empty) -> Done:
        """Store the calibrated chip's offsets, which it then gets at every start. Samples pause for a moment."""
        chip = self._chip()
        for step in self.health()["calibration"] or []:
            if step["advice"]:
                raise Refused(f"the {step['sensor']} is not fully calibrated. {step['advice']}")
        offsets = Offsets(offsets=(await chip.read_offsets(Empty())).offsets)
        stored = {"offsets": offsets.offsets, "saved_s": time.time()}
        await self._state.put(self._offsets_key(), stored)
        self._offsets = stored
        await chip.write_offsets(offsets)  # so that it also gets them after a loose cable
        return Done()

    @command()
    async def restore_offsets(self, request: Empty) -> Done:
        """Give the chip its stored offsets again."""
        chip = self._chip()
        if not self._offsets:
            raise NotFound(f"no offsets are stored for {chip.name}; calibrate it, then use save_offsets")
        await chip.write_offsets(Offsets(offsets=self._offsets["offsets"]))
        return Done()

    @command()
    async def calibrate_camera(self, request: Spots) -> CameraFit:
        """Fit the tracked point's pixels to millimetres. From then on it gives fixes, while the camera is the same."""
        key = self._camera_key()
        if not (size_px := self._size_px()):
            raise Refused(f"{self.settings.fix_topic} gives no points now")
        mapping, worst_mm = await self._offload(_fit_camera, request)
        camera = CameraMapping(mapping=mapping, size_px=size_px)
        await self._state.put(key, camera.model_dump(mode="json"))
        await self._use_camera(camera)
        return CameraFit(worst_mm=worst_mm)

    @command()
    async def forget_camera(self, request: CameraRevision) -> Done:
        """Remove the camera's calibration, and so take no more fixes from it."""
        revision = self._camera_revision()
        if None not in (request.revision, revision) and request.revision != revision:
            raise Conflict("the camera has been calibrated again meanwhile", CameraRevision(revision=revision))
        await self._state.put(self._camera_key(), None)
        await self._use_camera(CameraMapping())
        return Done()

    async def _use_camera(self, camera: CameraMapping) -> None:
        if not self.runner.fault:
            await self.runner.call("use_camera", camera)
        self._camera = camera

    def _camera_revision(self) -> int | None:
        return zlib.crc32(self._camera.model_dump_json().encode()) if self._camera.mapping else None

    def _current_trace(self) -> Traced:
        name = self._journal.recording_of(self.name)
        if name and name != self._recording:
            self._traced = Traced(recording=name)
        self._recording = name
        return self._traced

    def _size_px(self) -> tuple[int, int] | None:
        points = self.settings.fix_topic and self._runners[self.settings.fix_topic].topic.latest
        return tuple(points["size_px"]) if points and points["status"] == "ok" else None

    def _now_s(self) -> float:
        """On the samples' clock, which for a replayed recording is not this machine's."""
        if not self._samples.latest or self.runner.topic.latest["status"] != "ok":
            raise Refused(f"{self.name} is {self.runner.topic.latest['status']}, so it has no use for a position")
        return float(self._samples.latest.t_s + time.monotonic() - self._samples.published_s)

    def _chip(self) -> Bno055Driver:
        if not isinstance(self._imu, Bno055Driver):
            raise Refused(f"{self._imu.name} is not a BNO055")
        return self._imu

    def _offsets_key(self) -> str:
        return f"cursor/offsets/{self._imu.name}"

    def _camera_key(self) -> str:
        """A calibration holds only for the camera that it was made with."""
        if not self.settings.fix_topic:
            raise Refused(f"set fix_topic and fix_point under [pipelines.{self.name}] first")
        points = self._runners[self.settings.fix_topic]
        if points.cls.kind != "points":
            raise InputError(f"pipelines.{self.name}.fix_topic: {points.name} is no points pipeline")
        return f"cursor/{self.name}/camera/{self._devices[points.settings.device].details.get('source', '')}"


def _fit_camera(request: Spots) -> tuple[dict[str, Any], float]:
    # OpenCV is slow to import, and only a camera needs it
    from cellsense.inference.calibration.mapping import fit_plane

    pixels, places = [spot.pixel for spot in request.spots], [(spot.x_mm, spot.y_mm) for spot in request.spots]
    for one, other in combinations(request.spots, 2):
        if (
            dist(one.pixel, other.pixel) < SAME_SPOT_PX
            and dist((one.x_mm, one.y_mm), (other.x_mm, other.y_mm)) > WORST_SPOT_MM
        ):
            raise InputError("two different places were seen at the same pixel; take them again")
    mapping = fit_plane(pixels, places)
    worst_mm = round(float(mapping.residuals_mm(pixels, places).max()), 2)
    if not worst_mm <= WORST_SPOT_MM:
        raise InputError(
            f"a spot lies {worst_mm:g} mm off the fit; expected {WORST_SPOT_MM:g} at most. Take them again"
        )
    u, v = pixels[0]
    here, right, above = (complex(*place) for place in mapping.to_mm([(u, v), (u + 1, v), (u, v - 1)]))
    if ((above - here) / (right - here)).imag < 0:  # no heading turns the IMU's axes into their mirror image
        raise InputError("these axes are mirrored; seen from above, y must lie a quarter turn anticlockwise from x")
    return mapping.model_dump(mode="json"), worst_mm
