"""A finger's rest level: found in half a second, then followed between touches.

Warming scales every electrode's impedance alike, whereas a touch bends the skin and moves them apart. That
difference tells drift, which the rest level follows, from a slowly growing touch, which it must not.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

FULL_SCALE = 4095
BLOCK_S = 0.1  # frames are averaged in blocks, which keeps the work of most frames to a few comparisons
ZERO_BLOCKS = 5
ZERO_BLOCKS_AFTER_RELEASE = 2  # the next press may follow within half a second
STEADY_COUNTS = 14  # how far a resting finger's blocks may lie apart; skin creeps by 10 after a press
RELEASE_SHARE = 0.7  # of the threshold, so that a touch does not flicker
EASED_THRESHOLDS = 1.5  # no free finger's pressure falls this far below its rest level
LIGHT_THRESHOLDS = 3  # a touch of less than this many thresholds could be drift, and a fall by more is a release
RELEASE_BLOCKS = 4  # within which such a fall is looked for
SLACK_SHARE, MAX_SLACK = 0.06, 1.5  # of a press's peak, and of the threshold
SETTLE_BLOCKS = 10  # after a release the pressure undershoots, and the skin creeps back
FOLLOW_SHARE = 0.8
FOLLOW_COUNTS = 0.35  # the most that the rest pressure climbs in a block
ANCHOR_SHARE = 1 / 6000  # ten minutes: slower than any touch, faster than a room warms
BENT_COUNTS = 2.5  # the spread of the electrodes under the lightest touch
WARMING_SPREAD = 0.4  # warming spreads the electrodes by at most this share of their common rise
LOG_TO_COUNTS = 600  # near rest, a change of log impedance times this is about a change in counts

Level = list[float]  # pressure, then the electrodes


def deformation(level: Sequence[float], rest: Sequence[float]) -> NDArray[np.float64]:
    """Each electrode's fall in log impedance, which does not depend on the fluid's conductivity."""
    counts = np.array([level[1:], rest[1:]])
    now, before = np.log(counts / (FULL_SCALE - counts))
    return np.asarray((now - before) * LOG_TO_COUNTS)


def _classify_change(level: Level, rest: Level) -> Literal["bent", "warmed", "same"]:
    change = deformation(level, rest)
    spread, allowed = change.std(), WARMING_SPREAD * abs(change.mean())
    if max(spread, allowed) < BENT_COUNTS:
        return "same"
    return "bent" if spread > allowed else "warmed"


@dataclass(slots=True)
class RestLevel:
    threshold: float  # counts of pressure above rest that make a touch
    level: Level | None = None
    contact: bool = False
    anchor: Level = field(default_factory=list)  # the rest level as it was before any slow touch began
    recent: list[Level] = field(default_factory=list)  # the newest blocks
    quiet_blocks: int = 0  # since the last touch
    slack: float = 0.0  # how far the latest press may have raised the rest pressure

    def forget(self) -> None:
        self.level, self.contact, self.recent = None, False, []

    def snapshot(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "threshold"}

    def update_contact(self, pdc: float) -> None:
        """Take a frame's pressure, which decides whether the finger is touched."""
        if self.level is None:
            return
        excess = pdc - self.level[0]
        if excess < -EASED_THRESHOLDS * self.threshold:  # the zero was taken under a touch, which has now eased
            self.level, self.contact = None, False
            return
        touched = excess > self.threshold * (RELEASE_SHARE if self.contact else 1) and excess > self.slack
        if touched:
            left_behind, self.quiet_blocks = excess * SLACK_SHARE, 0
            if left_behind > self.slack or not self.contact:
                self.slack = min(left_behind, self.threshold * MAX_SLACK)
        self.contact = touched

    def add_block(self, block: Level) -> None:
        self.recent = [*self.recent[1 - ZERO_BLOCKS :], block]
        if self.level is None:
            return
        if not self.contact:
            self._follow(self.level)
        elif self._has_only_warmed(block, self.level):
            self.accept(block)

    def steady(self) -> Level | None:
        """The newest blocks' mean, if they are still enough for a zero."""
        fall = self.recent[-RELEASE_BLOCKS][0] - self.recent[-1][0] if len(self.recent) >= RELEASE_BLOCKS else 0
        released = fall > LIGHT_THRESHOLDS * self.threshold
        needed = ZERO_BLOCKS_AFTER_RELEASE if released else ZERO_BLOCKS
        blocks = np.array(self.recent[-needed:])
        if len(blocks) < needed or np.ptp(blocks, axis=0).max() > STEADY_COUNTS:
            return None
        return list(blocks.mean(axis=0).tolist())

    def accept(self, level: Level) -> None:
        self.level, self.anchor, self.contact, self.quiet_blocks, self.slack = level, level, False, 0, 0.0

    def _has_only_warmed(self, block: Level, level: Level) -> bool:
        """Whether what seems a light touch is the drift that built up under a long one."""
        excess = block[0] - level[0]
        if excess >= LIGHT_THRESHOLDS * self.threshold or abs(deformation(block, level).mean()) <= excess:
            return False
        return _classify_change(block, level) == "warmed" and self.steady() is not None

    def _follow(self, level: Level) -> None:
        self.quiet_blocks += 1
        if self.quiet_blocks < 2:  # this block holds the end of the touch
            return
        block, settling = self.recent[-1], self.quiet_blocks <= SETTLE_BLOCKS
        excess = block[0] - level[0]
        step = max(excess * FOLLOW_SHARE, -FOLLOW_COUNTS) if settling else excess * FOLLOW_SHARE
        # A touch on its way to the threshold stays out of the electrodes' zero.
        followed = _toward(level, block, FOLLOW_SHARE if excess < self.threshold / 2 else 0)
        self.slack = self.slack if settling else 0.0
        followed[0] = level[0] + min(step, max(FOLLOW_COUNTS, self.slack / SETTLE_BLOCKS))
        self.level = followed
        if settling:
            self.anchor = followed
        elif block[0] - self.anchor[0] <= self.threshold:
            self.anchor = _toward(self.anchor, followed, ANCHOR_SHARE) if followed[0] >= self.anchor[0] else followed
        elif (cause := _classify_change(block, self.anchor)) == "bent":
            self.level, self.contact = self.anchor, True
        elif cause == "warmed":
            self.anchor = followed


def _toward(level: Level, target: Level, share: float) -> Level:
    return [old + (new - old) * share for old, new in zip(level, target, strict=True)]
