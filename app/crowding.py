"""What every port does when it has too many connections."""

import logging
import math
import time
from collections import Counter
from collections.abc import Collection
from typing import Protocol, TypeVar

WARN_EVERY_S = 60.0


class Peer(Protocol):
    address: str
    heard_s: float

    @property
    def in_use(self) -> bool: ...


PeerT = TypeVar("PeerT", bound=Peer)


def least_needed(peers: Collection[PeerT]) -> PeerT:
    """The connection to close for a new one: from the address that has the most, unused if possible, and quietest."""
    counts = Counter(peer.address for peer in peers)
    return min(peers, key=lambda peer: (-counts[peer.address], peer.in_use, peer.heard_s))


class RareWarnings:
    """Logs each cause at most once a minute, so that a flood of connections does not flood the log."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self._warned_s: dict[str, float] = {}

    def warn(self, cause: str, detail: str) -> None:
        if time.monotonic() - self._warned_s.get(cause, -math.inf) > WARN_EVERY_S:
            self._warned_s[cause] = time.monotonic()
            self._log.warning("%s (%s)", cause, detail)
