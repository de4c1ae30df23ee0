"""Many cells on an MQTT broker, to try the plant page with: `python -m cellsense.simulator.links.plant --port 1883`."""

import argparse
import asyncio
import json
import random
import time
from contextlib import suppress

import aiomqtt

REPORT_EVERY_S = 2.0
RETRY_S = 1.0
PIPELINES = {"force": "finger", "cursor": "imu", "pick": "bin_camera", "emg": "armband", "points": "arm_camera"}


class SimulatedCell:
    """It has a connection and a last will of its own. One in nine has an empty bin, and one in 17 a silent finger."""

    def __init__(self, number: int) -> None:
        self.name = f"Simulated {number}"
        self._number = number
        self._rng = random.Random(number)
        self._picks_per_hour = self._rng.uniform(380, 720)
        self._success_rate = self._rng.uniform(0.9, 0.99)

    def report(self) -> str:
        devices, pipelines = dict.fromkeys(PIPELINES.values(), "streaming"), dict.fromkeys(PIPELINES, "ok")
        problems, picks_per_hour = [], round(self._rng.gauss(self._picks_per_hour, 2))
        if self._number % 9 == 0:
            problems, picks_per_hour = ["Refill the bin: it is empty."], 0
        if self._number % 17 == 0:
            problems, devices["finger"], pipelines["force"] = ["finger: no frames for 1 s"], "fault", "stale"
        health = {"devices": devices, "pipelines": pipelines, "problems": problems}
        rates = {"picks_per_hour": picks_per_hour, "success_rate": self._success_rate}
        return json.dumps({"name": self.name, "online": True, "time_s": time.time()} | health | rates)

    async def run(self, port: int) -> None:
        topic, goodbye = f"cellsense/{self.name}/state", json.dumps({"name": self.name, "online": False})
        while True:
            await asyncio.sleep(self._rng.uniform(0, RETRY_S))
            with suppress(aiomqtt.MqttError):
                async with aiomqtt.Client("127.0.0.1", port, will=aiomqtt.Will(topic, goodbye, 1, True)) as client:
                    while True:
                        await client.publish(topic, self.report(), retain=True)
                        await asyncio.sleep(REPORT_EVERY_S)


async def run_plant(port: int, cells: int) -> None:
    await asyncio.gather(*(SimulatedCell(number).run(port) for number in range(1, cells + 1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True, help="of a broker on this machine")
    parser.add_argument("--cells", type=int, default=50)
    options = parser.parse_args()
    with suppress(KeyboardInterrupt):
        asyncio.run(run_plant(options.port, options.cells))


if __name__ == "__main__":
    main()
