"""Collects a finger's training data: pairs its frames with a tracker's poses, and publishes them to be recorded."""

import asyncio
import time
from collections import deque
from itertools import count
from typing import Any

from cellsense.app.hub import Hub
from cellsense.app.journal import Journal
from cellsense.app.runners.base import Runner
from cellsense.app.workflows import base
from cellsense.app.workflows.force.messages import Collection, Poses, RecordedTally
from cellsense.app.workflows.force.mount import GuidedPress, MountCheck, MountChecker, is_steady
from cellsense.app.workflows.force.poses import Rig
from cellsense.app.workflows.force.tally import Tally
from cellsense.app.workflows.force.tracker import Tracker
from cellsense.core.commands import Done, Empty, Refused, command
from cellsense.drivers.samples import TactileFrame
from cellsense.inference.force.pipeline import FingerReport, ForcePipeline, ForceSettings
from cellsense.inference.force.presses import FIRM_COUNTS, LABELLED_SUFFIX

TICK_S = 0.05
IDLE_TICK_S = 0.25
PUBLISH_EVERY_S = 0.2
WAIT_FOR_POSES_S = 1.0
INTEREST_S = 5.0  # the tracker is left alone unless someone records, watches or pushes
REMEMBER_EVERY_TICKS = 240
GUIDED_FRAMES, GUIDED_PATIENCE_S = 40, 4.0


class Workflow(base.Workflow[ForceSettings]):
    def __init__(self, runner: Runner, hub: Hub, journal: Journal) -> None:
        super().__init__(runner)
        self._frames, self._journal = hub.topic(self.settings.device), journal
        self._labelled = hub.topic(self.name + LABELLED_SUFFIX)
        self._progress = hub.topic(f"{self.name}.collection")
        self._cues = hub.topic(f"{self.name}.cues")  # which press a mount check waits for
        self._rig = Rig(self.settings.mount_offset_deg)
        self._mount = MountChecker(self._rig.offset)
        self._finger = FingerReport(serial=None, rest=None, fitted=None)
        self._tally, self._recorded = Tally(), RecordedTally()
        self._waiting: deque[TactileFrame] = deque(maxlen=2000)
        self._recent: deque[list[float] | None] = deque(maxlen=200)
        self._press: deque[list[float]] = deque(maxlen=GUIDED_FRAMES)  # the newest directions of the touch in progress
        self._lag_s: float | None = None
        tracker = self.settings.tracker
        self._tracker = Tracker(f"the tracker of {self.name}", tracker, self._rig) if tracker else None
        self._asked_s = -INTEREST_S
        self._recording: str | None = None
        self._touching = self._checking = False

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

    @command("controller")
    async def tare(self, request: Empty) -> Done:
        """Take the next half second of stillness as the rest level. Nothing may touch the finger."""
        result = self.runner.topic.latest
        if result["status"] in ("stopped", "stale"):
            raise Refused(f"{self.name} cannot take a zero while it gets no samples ({result['detail']})")
        await self.runner.call("tare", request)
        return Done()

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
        return self._collection()

    @command()
    async def reset_collection(self, request: Empty) -> Done:
        """Start the counts again. Recordings are not touched."""
        self._tally = Tally()
        return Done()

    @command()
    async def check_mount(self, request: GuidedPress) -> MountCheck:
        """Check `mount_offset_deg` while the plate is held flat on the pad, and then tilted over the tip."""
        if self._checking:
            raise Refused("another check of the mount is running")
        self._mount.forget(request.press)
        self._checking = True
        self._cues.publish({"press": request.press})
        try:
            return self._mount.check(request.press, await self._held_press())
        finally:
            self._checking = False
            self._cues.publish({"press": None})

    async def _held_press(self) -> list[list[float]]:
        """The plate's directions once it is held still, or the latest ones if it never is."""
        self._asked_s = began_s = time.monotonic()
        self._press.clear()
        while time.monotonic() - began_s < GUIDED_PATIENCE_S:
            await asyncio.sleep(TICK_S)
            if len(self._press) == GUIDED_FRAMES and is_steady(self._press):
                break
        if len(self._press) < GUIDED_FRAMES:
            problem = self._collection().problem or self.runner.topic.latest.get("detail")
            raise Refused(problem or "press the plate firmly on the finger, and hold it there")
        return list(self._press)

    def _collection(self) -> Collection:
        self._follow_recorder()
        share = sum(map(bool, self._recent)) / len(self._recent) if self._recent else None
        return Collection(
            **self._tally.model_dump(),
            paired_now=share,
            direction=self._recent[-1] if self._recent else None,
            problem=self._problem(share),
            finger=self._finger,
            recorded=self._recorded,
            mount_checks=self._mount.results,
        )

    def _follow_recorder(self) -> bool:
        """Whether this pipeline is being recorded. A new recording starts the counts again."""
        name = self._journal.recording_of(self.name)
        if name and name != self._recording:
            self._tally, self._recorded = Tally(), RecordedTally(recording=name)
        self._recording = name
        return name is not None

    def _is_wanted(self) -> bool:
        watched = self._labelled.wanted or self._progress.wanted or time.monotonic() - self._asked_s < INTEREST_S
        return self._follow_recorder() or watched

    async def _collect(self) -> None:
        stop_listening = self._frames.listen(self._waiting.append)
        following = asyncio.create_task(self._tracker.run()) if self._tracker else None
        try:
            while self._is_wanted():
                await asyncio.sleep(TICK_S)
                self._pair()
                if self._progress.wanted and time.monotonic() - self._progress.published_s > PUBLISH_EVERY_S:
                    self._progress.publish(self._collection().model_dump())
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
        new_press = touched and direction is not None and not self._touching
        self._recent.append(direction)
        if self._follow_recorder():
            self._recorded.add(direction, touched, new_press)
        self._tally.add(direction, touched, new_press)
        if not touched:
            self._touching = self._touching and pressure > FIRM_COUNTS / 3
            self._press.clear()
        elif direction:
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
