"""The devices that are load and not measured: the armband and two cameras, with pictures made in advance."""

import asyncio
import json
import sys
from pathlib import Path

import uvloop

from cellsense.simulator.emg.signal import gestures
from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.emulators.myo import MyoEmulator
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.points.scene import ArmScene


class Film(CameraEmulator):
    def __init__(self, scene, fps, seconds):
        super().__init__(scene.picture, fps)
        self._parts = [CameraEmulator._part(self, index / fps) for index in range(fps * seconds)]

    def _part(self, t_s):
        there_and_back = round(t_s * self._fps) % (2 * len(self._parts)) - len(self._parts)
        return self._parts[there_and_back if there_and_back >= 0 else ~there_and_back]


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
