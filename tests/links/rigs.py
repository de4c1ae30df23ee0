"""What stands round a cell: a broker, an independent Modbus client, a bin, and a cable that can be cut."""

import asyncio
import getpass
import os
import shutil
import socket
import subprocess
from collections import Counter
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pytest

from cellsense.simulator.emulators.camera import CameraEmulator
from cellsense.simulator.links.cobot_socket import SocketLink, read_list
from cellsense.simulator.links.modbus import ModbusLink
from cellsense.simulator.links.text import TextLink
from cellsense.simulator.pick.cobot import Cobot, camera_shows, commission
from cellsense.simulator.pick.scene import BinScene
from tests.harness import PATIENCE_S, Daemon, free_port, in_background, wait_for
from tests.pick.cells import CELL

LINKS = {"rest": TextLink, "socket": SocketLink, "modbus": ModbusLink}


def program(name):
    if not (path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip(f"{name} is not installed")
    return path


def dial(port, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", port), PATIENCE_S, (source, 0))


def answers(port):
    with suppress(OSError), dial(port):
        return True


def ask(port, line):
    with dial(port) as connection:
        connection.sendall(f"{line}\n".encode())
        return read_list(connection.makefile("rb").readline())


def mbpoll(port, address, count=1, kind="4", write=None, high_first=True):
    """Registers as Debian's mbpoll decodes them. `kind` is its -t: 4, 4:int, 4:float, 3 and so on."""
    command = [program("mbpoll"), "-1", "-0", "-q", "-o", "10", "-a", "255", "-p", str(port), "-r", str(address)]
    command += ["-t", kind, *(["-B"] if high_first else [])]
    command += ["-c", str(count), "127.0.0.1"] if write is None else ["127.0.0.1", str(write)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    words = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("[")]
    return [int(word, 16) if word.startswith("0x") else float(word) for word in words]


class Broker:
    """A real Mosquitto, which forgets everything when it stops."""

    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self._config = folder / "mosquitto.conf"
        self._config.write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\nlog_dest none\n{settings}\n"
        )

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen([program("mosquitto"), "-c", self._config])
        wait_for(lambda: answers(self.port))
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


@dataclass
class PickCell:
    scene: BinScene
    camera: CameraEmulator
    daemon: Daemon
    ports: dict

    def attempts(self):
        return self.daemon.call("pipelines/pick/attempts", limit=100)["attempts"]

    async def fill(self, parts):
        await asyncio.to_thread(self.scene.fill, parts)
        await camera_shows(self.scene)

    async def empty_bin(self, link, parts):
        """Counts the cobot's results. When `next` says that the rest lie by the walls, the operator shakes the bin."""
        await self.fill(parts)
        cobot, tally = Cobot(self.scene, link), Counter()
        while (result := await cobot.cycle()) != "empty":
            tally[result] += 1
            assert tally.total() < 30 + 5 * parts, tally
            if result == "blocked":
                await self.fill(len(self.scene.heap.parts))
        return tally


@contextmanager
def pick_cell(folder, more=""):
    scene, ports = BinScene(0), {"socket": free_port(), "modbus": free_port()}
    scene.refills = False
    links = "".join(f"[links.{name}]\nport = {port}\n" for name, port in ports.items())
    with (
        in_background(CameraEmulator(scene.picture, 15)) as camera,
        Daemon.run(folder, CELL.format(camera.url) + links + more) as daemon,
    ):
        daemon.wait_for_result("pick")
        asyncio.run(commission(scene, daemon.url, None))
        yield PickCell(scene, camera, daemon, ports | {"rest": daemon.port})


class Cable:
    """Passes requests on to a port. It cuts the first try of every request, at the given moment."""

    MOMENTS = ("before the request", "inside the request", "after the request", "before the reply", "inside the reply")

    def __init__(self, port, moment):
        self.cuts = 0
        self._target, self._moment, self._cutting = port, moment, False

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _relay(self, controller, to_controller):
        cell, to_cell = await asyncio.open_connection("127.0.0.1", self._target)
        replies = asyncio.create_task(self._relay_replies(cell, to_controller))
        try:
            while request := await controller.read(4096):
                self._cutting = not self._cutting
                self.cuts += self._cutting
                if not self._pass_on(request, to_cell, "request"):
                    break
        finally:
            replies.cancel()
            to_cell.close()
            to_controller.close()

    async def _relay_replies(self, cell, to_controller):
        while (reply := await cell.read(4096)) and self._pass_on(reply, to_controller, "reply"):
            pass
        to_controller.close()

    def _pass_on(self, data, writer, what):
        """Whether the cable is still whole."""
        cut = self._cutting and self._moment.endswith(what)
        lengths = {"before": 0, "inside": len(data) - 2, "after": len(data)}
        writer.write(data[: lengths[self._moment.split()[0]]] if cut else data)
        return not cut
