"""Where a camera's pictures come from, and how to name that place without giving away its password."""

import re
from dataclasses import dataclass, field
from typing import Literal

SCHEMES = ("rtsp", "rtsps", "http", "https")
PASSWORD_BEFORE_HOST = re.compile(r"(?<=://)([^:/@]*:)?.*@", re.DOTALL)  # greedy: passwords hold @ and / too
SECRET_PARAMETER = re.compile(r"(pass(?:word|wd)?|pwd?|token|key|auth|secret)=[^&]*", re.IGNORECASE)


def without_secrets(address: str) -> str:
    if "://" not in address:
        return address
    return SECRET_PARAMETER.sub(r"\1=***", PASSWORD_BEFORE_HOST.sub(r"\1***@", address))


@dataclass(frozen=True, slots=True)
class Source:
    address: str = field(repr=False)
    width: int | None
    height: int | None
    fps: float | None
    open_timeout_s: float
    timeout_s: float

    @property
    def kind(self) -> Literal["network", "v4l2", "file"]:
        if "://" in self.address:
            return "network"
        return "v4l2" if self.address.startswith("/dev/") else "file"

    def __str__(self) -> str:
        return without_secrets(self.address)
