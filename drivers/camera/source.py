"""Where a camera's pictures come from, and how to name that place without giving away its password."""

import re
from dataclasses import dataclass, field
from typing import Literal

SCHEMES = ("rtsp", "rtsps", "http", "https")
SECRETS = (
    re.compile(r"://(?:[^:/@]*:)?(.*)@", re.DOTALL),
    re.compile(r"(?:pass(?:word|wd)?|pwd?|token|key|auth|secret)=([^&]*)", re.IGNORECASE),
)


def without_secrets(address: str) -> str:
    if "://" not in address:
        return address
    # An @ may end a password or be part of one, so whatever either reading would hide is hidden.
    spans = [match.span(1) for pattern in SECRETS for match in pattern.finditer(address)]
    marked = ("\0" if any(start <= at < end for start, end in spans) else char for at, char in enumerate(address))
    return re.sub("\0+", "***", "".join(marked))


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
