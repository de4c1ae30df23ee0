"""Collects a finger's training data: pairs its frames with a tracker's poses, and publishes them to be recorded."""

import asyncio
import time
from collections import deque
from itertools import count
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, model_validator

from cellsense.app.workflows import base
from cellsense.app.workflows.force.mount import GuidedPress, MountCheck, MountChecker
from cellsense.app.workflows.force.poses import Rig
from cellsense.app.workflows.force.tally import Tally
from cellsense.app.workflows.force.tracker import Tracker
from cellsense.core.commands import Done, Empty, Message, Refused, command
from cellsense.drivers.ros.messages import is_rotation
from cellsense.drivers.samples import TactileFrame
from cellsense.inference.force.pipeline import FingerReport, ForcePipeline
from cellsense.inference.force.presses import FIRM_COUNTS, LABELLED_SUFFIX

if TYPE_CHECKING:
    from cellsense.app.cell import Cell
    from cellsense.app.runners.base import Runner

TICK_S = 0.05
IDLE_TICK_S = 0.25
WAIT_FOR_POSES_S = 1.0
INTEREST_S = 5.0  # the tracker is left alone unless someone records, watches or pushes
REMEMBER_EVERY_TICKS = 240
GUIDED_FRAMES, GUIDED_PATIENCE_S = 40, 4.0


class StampedPose(Message):
    quaternion: tuple[float, float, float, float]
    """w, x, y, z"""
    stamp_s: float | None = Field(None, ge=0, le=2**32)
    """On the clock that stamps the frames: ROS time, or Unix time for a serial finger. By default, now."""

    @model_validator(mode="after")
    def _has_unit_length(self) -> Self:
        if not is_rotation(self.quaternion):
            raise ValueError("the quaternion must have length 1")
        return self

    def stamp_or(self, now_s: float) -> float:
        return now_s if self.stamp_s is None else self.stamp_s


PoseList = Annotated[list[StampedPose], Field(max_length=500)]


class Poses(Message):
    plate: PoseList = []
    finger: PoseList | None = None
    """The mount's. Null says that it stands still in the tracker's frame; send [] if its poses come separately."""


class Collection(Tally):
    paired_now: float | None
    """The share of the latest two seconds' frames that found their poses."""
    direction: list[float] | None
    """The plate's newest normal, in the finger's frame."""
    problem: str | None
    finger: FingerReport


class Workflow(base.Workflow):
    def __init__(self, cell: "Cell", runner: "Runner") -> None:
        super().__init__(cell, runner)
        self._labelled = cell.hub.topic(self.name + LABELLED_SUFFIX)
        self._rig = Rig(self.settings.mount_offset_deg)
        self._mount = MountChecker(self._rig.offset)
        self._finger = FingerReport(serial=None, rest=None, fitted=None)
        self._tally = Tally()
        self._waiting: deque[TactileFrame] = deque(maxlen=2000)
        self._recent: deque[list[float] | None] = deque(maxlen=200)
        self._press: deque[list[float]] = deque(maxlen=GUIDED_FRAMES)  # the newest directions of the touch in progress
        self._lag_s: float | None = None
        tracker = self.settings.tracker
        self._tracker = Tracker(f"the tracker of {self.name}", tracker, self._rig) if tracker else None
        self._asked_s = -INTEREST_S
        self._was_recording = self._touching = False

    def health(self) -> dict[str, Any]:
        return self._finger.model_dump()

    def recorded_topics(self) -> list[str]:
        return [self._labelled.name]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_finger())
            while True:
                if self._is_wanted():
                    await self._collect()
                await asyncio.sleep(IDLE_TICK_S)

    @command("controller", logged=False)
    async def poses(self, request: Poses) -> Done:
        """Push the plate's and the finger's orientations, to be paired with frames up to a second old."""
        self._asked_s, now_s = time.monotonic(), time.time()
        for pose in request.plate:
            self._rig.add_plate(pose.stamp_or(now_s), pose.quaternion, mount_is_still=request.finger is None)
        for pose in request.finger or []:
            self._rig.mount.add(pose.stamp_or(now_s), pose.quaternion)
        return Done()

    @command("viewer")
    async def collection(self, request: Empty) -> Collection:
        """The share of frames paired and the directions covered, since the recording began or the last reset."""
        self._asked_s = time.monotonic()
        share = sum(map(bool, self._recent)) / len(self._recent) if self._recent else None
        return Collection(
            **self._tally.model_dump(),
            paired_now=share,
            direction=self._recent[-1] if self._recent else None,
            problem=self._problem(share),
            finger=self._finger,
        )

    @command()
    async def reset_collection(self, request: Empty) -> Done:
        """Start the counts again. Recordings are not touched."""
        self._tally = Tally()
        return Done()

    @command()
    async def check_mount(self, request: GuidedPress) -> MountCheck:
        """Check `mount_offset_deg` while the plate is held flat on the pad, and then tilted over the tip."""
        self._asked_s = began_s = time.monotonic()
        self._press.clear()
        while len(self._press) < GUIDED_FRAMES:
            if time.monotonic() - began_s > GUIDED_PATIENCE_S:
                advice = "press the plate firmly on the finger, and hold it there"
                raise Refused((await self.collection(Empty())).problem or advice)
            await asyncio.sleep(TICK_S)
        return self._mount.check(request.press, self._press)

    def _is_wanted(self) -> bool:
        recording = self.name in self.cell.recorder.pipelines
        if recording and not self._was_recording:
            self._tally = Tally()
        self._was_recording = recording
        return recording or self._labelled.wanted or time.monotonic() - self._asked_s < INTEREST_S

    async def _collect(self) -> None:
        stop_listening = self.cell.hub.topic(self.settings.device).listen(self._waiting.append)
        following = asyncio.create_task(self._tracker.run()) if self._tracker else None
        try:
            while self._is_wanted():
                await asyncio.sleep(TICK_S)
                self._pair()
        finally:
            stop_listening()
            if following:
                following.cancel()
            self._waiting.clear()
            self._recent.clear()

    def _pair(self) -> None:
        now_s, rest = time.monotonic(), self._finger.rest
        epoch_s = time.time() - now_s
        if now_s - self._labelled.published_s > 2 * WAIT_FOR_POSES_S:
            self._recent.clear()
        while self._waiting:
            frame = self._waiting[0]
            stamp_s = epoch_s + frame.t_s if frame.stamp_s is None else frame.stamp_s
            if not self._rig.has_reached(stamp_s) and 0 <= now_s - frame.t_s < WAIT_FOR_POSES_S:
                break
            self._waiting.popleft()
            self._lag_s = None if self._rig.plate.newest_s is None else stamp_s - self._rig.plate.newest_s
            self._label(frame, self._rig.direction(stamp_s), frame.pdc - rest[0] if rest else 0.0)

    def _label(self, frame: TactileFrame, direction: list[float] | None, pressure: float) -> None:
        touched = pressure > FIRM_COUNTS
        self._recent.append(direction)
        self._tally.add(direction, touched)
        if not touched:
            self._touching = self._touching and pressure > FIRM_COUNTS / 3
            self._press.clear()
        elif direction:
            self._tally.presses += not self._touching
            self._touching = True
            self._press.append(direction)
        counts = {"t_s": frame.t_s, "pdc": frame.pdc, "electrodes": frame.electrodes, "serial": frame.serial}
        self._labelled.publish(counts | {"direction": direction})

    def _problem(self, share: float | None) -> str | None:
        if share is not None and share > 0.5:
            return None
        if self._tracker and self._tracker.problem:
            return self._tracker.problem
        if share is None:
            return f"waiting for frames from {self.settings.device}"
        if self._lag_s is None:
            return "no poses have arrived; set this pipeline's tracker in cell.toml, or push poses over the API"
        if self._rig.mount.newest_s is None:
            return "the plate's poses arrive, but not the finger's"
        if abs(self._lag_s) > WAIT_FOR_POSES_S:
            how = f"{abs(self._lag_s):.1f} s {'behind' if self._lag_s > 0 else 'ahead of'}"
            return f"the newest pose is stamped {how} the frames; is the plate in sight, and do the clocks agree?"
        return "poses come too seldom; each body needs one at least every 50 ms"

    async def _watch_finger(self) -> None:
        for tick in count(1):
            await asyncio.sleep(IDLE_TICK_S)
            if not self.runner.fault:
                self._finger = await self.runner.run(ForcePipeline.report)
                if tick % REMEMBER_EVERY_TICKS == 0:
                    await self.runner.call("remember", Empty())
