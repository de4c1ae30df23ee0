"""Follows a motion tracker's poses through rosbridge."""

import time

from cellsense.app.workflows.force.poses import Rig
from cellsense.core.reconnect import Reconnecting
from cellsense.drivers.ros.bridge import Rosbridge
from cellsense.drivers.ros.messages import POSE_TYPE, PoseStamped, is_rotation, parse
from cellsense.inference.force.pipeline import TrackerSettings


class Tracker(Reconnecting):
    def __init__(self, name: str, settings: TrackerSettings, rig: Rig) -> None:
        super().__init__()
        self.name = name
        self._settings = settings
        self._rig = rig

    @property
    def problem(self) -> str | None:
        return self.last_error if self.state == "fault" else None

    async def stream(self) -> None:
        topics = [topic for topic in (self._settings.plate, self._settings.finger) if topic]
        async with Rosbridge.connect(self._settings.url) as ros:
            for topic in topics:
                await ros.subscribe(topic, POSE_TYPE)
            async for topic, message in ros.messages():
                self._take(topic, parse(PoseStamped, message, topic))

    def _take(self, topic: str, stamped: PoseStamped) -> None:
        if self.state != "streaming":
            self._note_success("streaming")
        stamp_s, quaternion = stamped.header.stamp_s or time.time(), stamped.pose.orientation.wxyz
        if not is_rotation(quaternion):  # the tracker has lost sight of it
            return
        if topic == self._settings.plate:
            self._rig.add_plate(stamp_s, quaternion, mount_is_still=self._settings.finger is None)
        else:
            self._rig.mount.add(stamp_s, quaternion)
