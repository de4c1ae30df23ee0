"""Results as standard ROS messages, through rosbridge. Lengths are in metres."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any

from cellsense.app.cell import Cell
from cellsense.app.hub import Topic
from cellsense.app.links.codes import INTENTS
from cellsense.app.links.publisher import Publisher
from cellsense.app.links.settings import RosSettings
from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.ros.bridge import DEADLINE_S, Rosbridge, RosMessage
from cellsense.inference.pipeline import Fields


@dataclass(frozen=True, slots=True)
class Output:
    type: str
    message: Callable[[Fields], RosMessage]


def _plain(type: str, key: str) -> Output:
    return Output(f"std_msgs/{type}", lambda result: {"data": result[key]})


def _stamped(type: str, key: str, xyz: Callable[[Fields], Sequence[float]]) -> Output:
    """rosbridge fills in the stamp, which ROS 1 and ROS 2 spell differently, from ROS's own clock."""

    def message(result: Fields) -> RosMessage:
        header = {"frame_id": _ros_name(result["topic"])}
        return {"header": header, key: dict(zip("xyz", map(float, xyz(result)), strict=True))}

    return Output(f"geometry_msgs/{type}", message)


def _table(columns: Sequence[str], rows_of: Callable[[Fields], list[list[Any]]]) -> Output:
    def message(result: Fields) -> RosMessage:
        rows, width = rows_of(result), len(columns)
        dimensions = [
            {"label": "rows", "size": len(rows), "stride": len(rows) * width},
            {"label": ",".join(columns), "size": width, "stride": width},
        ]
        return {"layout": {"dim": dimensions, "data_offset": 0}, "data": [float(cell) for row in rows for cell in row]}

    return Output("std_msgs/Float64MultiArray", message)


def _aims(result: Fields) -> list[list[float]]:
    located = [each for each in result["candidates"] if each["x_mm"] is not None]
    return [[each["x_mm"] / 1000, each["y_mm"] / 1000, each["score"]] for each in located]


POINT_COLUMNS = ("x", "y", "confidence", "visible")
STATUS = _plain("String", "status")
OUTPUTS = {
    "force": {
        "contact": _plain("Bool", "contact"),
        "direction": _stamped("Vector3Stamped", "vector", lambda result: result["direction"]),
    },
    "cursor": {
        "moving": _plain("Bool", "moving"),
        "position": _stamped("PointStamped", "point", lambda result: [*(mm / 1000 for mm in result["position_mm"]), 0]),
    },
    "pick": {
        "pixels": _table(("x", "y", "score"), lambda result: [[*c["pixel"], c["score"]] for c in result["candidates"]]),
        "aims": _table(("x", "y", "score"), _aims),
    },
    "emg": {
        "intent": _plain("String", "intent"),
        "probabilities": _table(list(INTENTS), lambda result: [[result["probabilities"][name] for name in INTENTS]]),
    },
    "points": {
        "plausible": _plain("Bool", "plausible"),
        "pixels": _table(POINT_COLUMNS, lambda result: [[p[key] for key in POINT_COLUMNS] for p in result["points"]]),
    },
}


class ReadBack:
    """Publishes, and checks that each topic comes back once. Silence is the only sign that rosbridge rejects one."""

    MAX_UNHEARD = 3  # the first messages may be lost while ROS links the subscriber

    def __init__(self, ros: Rosbridge) -> None:
        self._ros = ros
        self._heard: set[str] = set()
        self._unheard_s: dict[str, list[float]] = {}  # when each message was sent

    @property
    def complete(self) -> bool:
        return bool(self._heard) and not self._unheard_s

    async def listen(self) -> None:
        while True:
            path, _ = await self._ros.receive()
            self._heard.add(path)
            self._unheard_s.pop(path, None)
            await self._ros.unsubscribe(path)

    async def publish(self, path: str, message_type: str, message: RosMessage) -> None:
        if path not in self._heard:
            sent_s = self._unheard_s.setdefault(path, [])
            if len(sent_s) >= self.MAX_UNHEARD and time.monotonic() - sent_s[0] > DEADLINE_S:
                raise DeviceError(f"rosbridge does not pass {path} on as {message_type}; its own log says why")
            sent_s.append(time.monotonic())
        await self._ros.publish(path, message)

    def skip(self, path: str) -> None:
        """A topic that has nothing to carry now is not waited for."""
        self._unheard_s.pop(path, None)


class RosLink(Publisher):
    name = "ros"

    def __init__(self, cell: Cell, settings: RosSettings) -> None:
        super().__init__(cell, settings, settings.url)
        self._settings = settings
        if len(set(map(_ros_name, cell.runners))) < len(cell.runners):
            raise InputError("links.ros: two pipelines' names differ only in - and _, which ROS cannot tell apart")

    def choices(self) -> list[str]:
        return list(self.cell.runners)

    def connect(self) -> AbstractAsyncContextManager[Rosbridge]:
        return Rosbridge.connect(self._settings.url)

    async def stream(self) -> None:
        async with self.connect() as ros:
            for topic in self.topics:
                for name, output in self._outputs(topic).items():
                    await ros.advertise(self._path(topic, name), output.type)
                    await ros.subscribe(self._path(topic, name), output.type)
            read_back = ReadBack(ros)
            listening = asyncio.create_task(read_back.listen())
            try:
                while not listening.done():
                    for topic in self.updated_topics():
                        await self._publish(read_back, topic)
                    await asyncio.sleep(1 / self._settings.rate_hz)
                    if self.state != "connected" and (read_back.complete or not self.topics):
                        self._note_success("connected")
                listening.result()
            finally:
                listening.cancel()
                await asyncio.gather(listening, return_exceptions=True)

    async def _publish(self, read_back: ReadBack, topic: Topic) -> None:
        result = topic.latest
        for name, output in self._outputs(topic).items():
            if output is STATUS or result["status"] == "ok":
                await read_back.publish(self._path(topic, name), output.type, output.message(result))
            else:
                read_back.skip(self._path(topic, name))

    def _outputs(self, topic: Topic) -> dict[str, Output]:
        return {"status": STATUS} | OUTPUTS.get(self.cell.runners[topic.name].cls.kind, {})

    def _path(self, topic: Topic, name: str) -> str:
        return f"{self._settings.namespace}/{_ros_name(topic.name)}/{name}"


def _ros_name(name: str) -> str:
    return name.replace("-", "_")
