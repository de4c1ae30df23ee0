"""Runs a URScript program on a pretend robot. The part of the language that the example uses is Python with `end`."""

import math
import re
import socket
from pathlib import Path

from cellsense.simulator.links.cobot_socket import ROBOT_WAITS_S, read_list

PROGRAM = Path(__file__).parents[2] / "examples/pick.script"


class Halted(Exception):
    pass


class Poses:
    def __getitem__(self, pose):
        return list(pose)


class Robot:
    """Its methods are URScript's own. `touch(x, y)` gives whether the cup seals there, and at what height."""

    def __init__(self, touch, after_release=lambda: None):
        self.path = [[0.42, -0.06, 0.05]]  # stopped in the bin
        self.popups = []
        self.parts = 0
        self._touch, self._after_release = touch, after_release
        self._contact = None

    def run(self, **settings):
        """Until it halts or waits for the operator."""
        source = PROGRAM.read_text()
        assert len(re.findall(r"(?m)^ *(def|if|while) ", source)) == len(re.findall(r"(?m)^ *end$", source))
        for name, value in settings.items():
            source = re.sub(rf"global {name} = .*", f"global {name} = {value!r}", source)
        source = re.sub(r"(?m)^ *end$", "", source)
        shared = ", ".join(set(re.findall(r"global (\w+)", source)))
        source = re.sub(r"(?m)^( *)(def .*)$", rf"\1\2\n\1  global {shared}", source.replace("global ", ""))
        names = {name: getattr(self, name) for name in vars(Robot) if not name.startswith("_")}
        try:
            exec(re.sub(r"(?m)halt$", "halt()", source), names | {"p": Poses(), "floor": math.floor})
        except Halted:
            self.socket_close("cell")

    def socket_open(self, address, port, name):
        self._socket = socket.create_connection((address, port), ROBOT_WAITS_S)
        return True

    def socket_close(self, name):
        self._socket.close()

    def socket_send_line(self, line, name):
        self._socket.sendall(f"{line}\n".encode())

    def socket_read_ascii_float(self, count, name):
        try:
            line = self._socket.recv(1024)
        except OSError:
            line = b""
        numbers = read_list(line) if line.endswith(b"\n") else []
        return [len(numbers), *numbers, *[math.nan] * (count - len(numbers))]

    def movel(self, pose, acceleration, speed):
        self.path.append(pose[:3])

    def speedl(self, speeds, acceleration, seconds):
        x, y, z = self.path[-1]
        self._contact = self._contact or self._touch(x, y)
        self.path.append([x, y, z + speeds[2] * seconds])
        self._sealed = self._contact[0] and self.path[-1][2] <= self._contact[1]

    def get_actual_tcp_pose(self):
        return [*self.path[-1], 0, math.pi, 0]

    def force(self):
        return max(self._contact[1] - self.path[-1][2], 0) * 20_000 if self._contact else 0

    def get_standard_digital_in(self, number):
        return bool(self._contact and self._sealed)

    def set_standard_digital_out(self, number, on):
        if not on:
            self.parts += self.get_standard_digital_in(0)
            self._contact = None
            self._after_release()

    def popup(self, text, title, warning, error, blocking=False):
        self.popups.append(text)
        if blocking:
            raise Halted

    def halt(self):
        raise Halted

    def str_cat(self, first, second):
        return f"{first}{second}"

    def sleep(self, seconds):
        pass

    def stopl(self, acceleration):
        pass

    def zero_ftsensor(self):
        pass
