"""The devices that are load and not measured: the armband and two cameras, with pictures made in advance."""

import asyncio
import json
import sys
from itertools import cycle
from pathlib import Path

import uvloop

from cellsense.simulator.emg.signal import gestures
from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.emulators.myo import MyoEmulator
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.points.scene import ArmScene


class Film(CameraEmulator):
    def __init__(self, scene, fps, seconds):
        super().__init__(lambda t_s: None, fps)
        jpegs = [CameraEmulator._encode(self, scene.picture(index / fps)) for index in range(fps * seconds)]
        self._there_and_back = cycle(jpegs + jpegs[-2:0:-1])

    def _encode(self, scene):
        return next(self._there_and_back)


async def main(folder):
    muscles = (sample for sample, _ in gestures(11))
    async with (
        MyoEmulator(folder / "armband", muscles) as armband,
        Film(BinScene(11), 5, 4) as bin_camera,
        Film(ArmScene(11), 30, 4) as arm_camera,
    ):
        tables = {
            "armband": {"driver": "myo", "port": str(armband.path)},
            "bin_camera": {"driver": "camera", "source": bin_camera.url},
            "arm_camera": {"driver": "camera", "source": arm_camera.url},
        }
        print(json.dumps(tables), flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    uvloop.run(main(Path(sys.argv[1])))
