"""The real workflow, pipeline and database in one process, on a clock that only pictures move."""

from collections import deque
from contextlib import asynccontextmanager
from dataclasses import replace
from types import SimpleNamespace

from cellsense.app.alarms.active import Alarms
from cellsense.app.devices import Devices
from cellsense.app.hub import Hub
from cellsense.app.models import Models
from cellsense.app.runners.base import Runners
from cellsense.app.state import State
from cellsense.app.transfers import Uploads
from cellsense.app.workflows.pick.workflow import Workflow
from cellsense.core.commands import commands_of
from cellsense.inference.model import Model, Runtime
from cellsense.inference.pick.pipeline import PickPipeline, PickSettings
from tests.pick.cells import calibrated_bin, take_frame

LIVE_EVERY_S = 0.2


class Rig:
    """Stands in for the pipeline's runner and its camera."""

    name, running, fault, cls, companions = "pick", True, None, PickPipeline, {}

    def __init__(self, state, scene, settings, depth=False):
        self.state, self.scene, self.hub, self.served = state, scene, Hub(), {}
        self.devices = Devices(self.hub)
        self.devices["camera"], self.devices.frame = SimpleNamespace(details={"source": "simulated"}), self.frame
        self.uploads, self.runners = Uploads(state), Runners(pick=self)
        self.offloaded, self.depth = [], depth
        self.settings = PickSettings(
            **{"device": "camera", "kind": "pick", "model": "simulated", "part_px": 60} | settings
        )
        self.models = Models(Runtime(), state, self.hub, self.runners, self.offload)
        self.model, self.topic = Model.find("simulated", "pick"), self.hub.topic("pick")
        self.frame_s = 0.1
        self.now_s, self.lag_s, self.scoring_s, self._film = 0.0, 0.0, 0.0, deque()

    async def restart(self):
        self.pipeline = PickPipeline(self.model, self.settings)
        collaborators = self.hub, self.state, self.devices, self.models, self.uploads, self.offload
        self.alarms = Alarms(self.hub, self.state, self.runners, lambda: self.now_s)
        self.workflow = Workflow(self, *collaborators, self.alarms, self.runners, lambda: self.now_s)
        self.alarms.watch(self.name, self.workflow.problems)
        for owner in (self.workflow, *self.workflow.helpers):
            self.serve(owner)
        await self.state.create(self.workflow.schema)
        await self.workflow.start()
        self.station, self.teacher, self.cycle = self.workflow._station, self.workflow._teacher, self.workflow._cycle

    async def ask(self, command, /, **request):
        method, message = self.served[command]
        return await method(message(**request))

    async def pick(self):
        """As the daemon's loop would, the teacher gets its turn after each attempt."""
        while (reply := await self.ask("next", request_id=0)).status != "ok":
            if reply.status != "stale":
                self.scene.fill()
        sealed, z_mm = self.scene.pick(reply.x_mm, reply.y_mm)
        await self.ask("outcome", pick_id=reply.pick_id, result="success" if sealed else "fail", contact_z_mm=z_mm)
        await self.teacher.study_if_due()
        return sealed

    async def wait(self, seconds):
        """The live pictures go on meanwhile."""
        for _ in range(round(seconds / LIVE_EVERY_S)):
            self.now_s += LIVE_EVERY_S - self.frame_s
            self.topic.publish(self.pipeline.process(await self.frame()))
            await self.cycle.watch()

    def serve(self, owner):
        self.served |= {name: (getattr(owner, name), c.request) for name, c in commands_of(type(owner)).items()}

    async def swap(self, model):
        snapshot, self.model, self.pipeline = self.pipeline.snapshot(), model, PickPipeline(model, self.settings)
        self.pipeline.restore(snapshot)

    async def offload(self, function, *arguments):
        self.offloaded.append(arguments)
        return function(*arguments)

    async def frame(self, camera="camera"):
        self.now_s += self.frame_s
        self._film.append((self.now_s, take_frame(self.scene, self.now_s + 3 * self.scene.picked, self.depth)))
        while len(self._film) > 1 and self._film[1][0] <= self.now_s - self.lag_s + 1e-6:
            self._film.popleft()
        return replace(self._film[0][1], t_s=self.now_s)

    async def run(self, function, *arguments):
        return function(self.pipeline, *arguments)

    async def call(self, command, request):
        return getattr(self.pipeline, command)(request)

    async def fresh(self, function, *arguments):
        frame = await self.frame()
        self.now_s += self.scoring_s
        answer = function(self.pipeline, frame, *arguments)
        self.pipeline.process(frame)
        return answer

    async def fresh_result(self):
        pass


@asynccontextmanager
async def calibrated_rig(folder, scene, depth=False, **settings):
    rig = Rig(State(folder), scene, settings, depth)
    try:
        await rig.restart()
        async with rig.station.changing() as stored:
            stored.camera, stored.bin = rig.station.camera, calibrated_bin(scene, depth)
        yield rig
    finally:
        rig.state.close()
