"""Where a camera's pictures come from, and how to name that place without giving away its password."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote

SCHEMES = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443}  # with their usual ports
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


def with_login(address: str, username: str, password: str) -> str:
    """Escaped, since a password may hold the characters that end the parts of an address."""
    login = ":".join(quote(part, safe="") for part in (username, password))
    return address.replace("://", f"://{login}@", 1)


@dataclass(frozen=True, slots=True)
class Source:
    address: str = field(repr=False)
    width: int | None
    height: int | None
    fps: float | None
    exposure_ms: float | None
    gain: float | None
    open_timeout_s: float
    first_picture_timeout_s: float
    timeout_s: float
    ca_file: Path | None

    @property
    def kind(self) -> Literal["network", "v4l2", "file"]:
        if "://" in self.address:
            return "network"
        is_device = self.address.startswith("/dev/") and not self.address.startswith("/dev/shm/")
        return "v4l2" if is_device else "file"

    def __str__(self) -> str:
        return without_secrets(self.address)
