"""Parts at rest on each other in a bin, and whether a suction cup seals on them.

Millimetres from the middle of the bin's floor. The heap is a height map with one cell a millimetre.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.simulator.pick.shapes import CELLS_PER_MM, REACH_MM, Field, Solid

HALF_BIN_MM = (130, 95)
RIM_MM = 70
ORIGIN = np.add(HALF_BIN_MM, REACH_MM + 1)  # the cell under the middle of the bin
TOOL_RADIUS_MM = 7
LIP = np.array([(4, 0), (3, 3), (0, 4), (-3, 3), (-4, 0), (-3, -3), (0, -4), (3, -3)])  # the cup's lip, in mm
MAX_LEAN = np.tan(np.radians(38))  # of the surface under the cup
MAX_GAP_MM = 2.0  # what the lip can close
MAX_COVERED = 0.35  # a part buried further cannot be lifted
SLOPES = np.array([0, *(sign * slope for slope in (0.08, 0.18, 0.3, 0.45, 0.65) for sign in (1, -1))], np.float32)
SPAN = np.arange(-REACH_MM, REACH_MM + 1, dtype=np.float32)


@dataclass(eq=False, slots=True, weakref_slot=True)
class Part:
    """A solid whose middle plane passes through `z_mm` with `slope` along x and y."""

    solid: Solid
    centre_mm: NDArray[np.int64]
    turn: float
    tint: float
    z_mm: float = 0.0
    slope: NDArray[np.float64] = field(default_factory=lambda: np.zeros(2))
    half_mm: Field = field(init=False)  # over the cells of `window`

    def __post_init__(self) -> None:
        self.half_mm = self.sample(self.solid.half_mm, *np.meshgrid(SPAN, SPAN))

    @property
    def axes(self) -> NDArray[np.float64]:
        return np.array([[np.cos(self.turn), np.sin(self.turn)], [-np.sin(self.turn), np.cos(self.turn)]])

    @property
    def window(self) -> tuple[slice, slice]:
        x, y = self.centre_mm + ORIGIN
        return slice(y - REACH_MM, y + REACH_MM + 1), slice(x - REACH_MM, x + REACH_MM + 1)

    def sample(self, values: Field, dx_mm: Field, dy_mm: Field) -> Field:
        """One of the solid's maps, at these offsets from the part's centre."""
        u, v = (a * dx_mm + b * dy_mm + REACH_MM * CELLS_PER_MM for a, b in (self.axes * CELLS_PER_MM).tolist())
        return np.asarray(cv2.remap(values, u, v, cv2.INTER_NEAREST), np.float32)

    def top_mm(self) -> Field:
        plane = self.z_mm + self.slope[0] * SPAN + self.slope[1] * SPAN[:, None]
        return np.where(self.half_mm > 0, plane + self.half_mm, 0).astype(np.float32)


class Heap:
    def __init__(self, solids: list[Solid], rng: np.random.Generator) -> None:
        self.solids = solids
        self.rng = rng
        self.parts: list[Part] = []
        self.porous_mm = 0.0  # no cup seals this near to a part's middle, and no picture shows it
        self.height_mm = np.zeros(2 * ORIGIN[::-1] + 1, np.float32)
        self.owner = np.zeros(self.height_mm.shape, np.int16)  # 0 is the floor, n the nth part

    def add(self, count: int) -> None:
        """Each part tumbles to the lowest of a few places near where it falls."""
        for _ in range(count):
            solid, tint = self.solids[self.rng.integers(len(self.solids))], self.rng.uniform(0.85, 1.1)
            fall = self.rng.uniform(-1, 1, 2) * HALF_BIN_MM
            places = [(fall + self.rng.normal(0, 28, 2), self.rng.uniform(0, 2 * np.pi)) for _ in range(10)]
            self._lay(min((self._rest(solid, *place, tint) for place in places), key=lambda part: part.z_mm))

    def clear(self) -> None:
        self.parts = []
        self.height_mm[:] = self.owner[:] = 0

    def seals(self, rows: slice = slice(None), columns: slice = slice(None)) -> NDArray[np.bool_]:
        """For each cell, whether a cup that comes straight down there lifts a part."""
        height, owner = self.height_mm[rows, columns], self.owner[rows, columns]
        lip = np.stack([np.roll(height, (-dy, -dx), (0, 1)) for dx, dy in LIP])
        on_one_part = np.all([np.roll(owner, (-dy, -dx), (0, 1)) == owner for dx, dy in [*LIP, *LIP // 2]], axis=0)
        slope = np.tensordot(np.linalg.pinv(LIP).astype(np.float32), lip, 1)
        gap = abs(lip - lip.mean(0) - np.tensordot(LIP.astype(np.float32), slope, 1)).max(0)
        tool = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * TOOL_RADIUS_MM + 1,) * 2)
        reachable = cv2.dilate(height, tool) < height + 8  # the cup stands this far out of the tool
        seen = np.bincount(self.owner.ravel(), minlength=len(self.parts) + 1)[1:]
        free = np.r_[False, seen > [(1 - MAX_COVERED) * np.count_nonzero(part.half_mm) for part in self.parts]]
        seals = on_one_part & (np.hypot(*slope) < MAX_LEAN) & (gap < MAX_GAP_MM) & reachable & free[owner]
        if self.porous_mm:
            middles = ORIGIN + np.array([(0, 0), *(part.centre_mm for part in self.parts)])
            y, x = np.indices(self.owner.shape)[:, rows, columns]
            seals &= np.hypot(x - middles[owner, 0], y - middles[owner, 1]) >= self.porous_mm
        return np.asarray(seals)

    def suck(self, x_mm: float, y_mm: float, air: bool = True) -> tuple[bool, float]:
        """Try a pick: whether a part came away, and the height of the contact. What is touched may move."""
        x, y = np.round(np.clip([x_mm, y_mm], np.negative(HALF_BIN_MM), HALF_BIN_MM)).astype(int) + ORIGIN
        near = TOOL_RADIUS_MM + 1
        sealed = air and bool(self.seals(slice(y - near, y + near + 1), slice(x - near, x + near + 1))[near, near])
        contact_mm = float(self.height_mm[y + LIP[:, 1], x + LIP[:, 0]].max())
        if number := self.owner[y, x]:
            self._disturb(self.parts[number - 1], removed=sealed)
        return sealed, contact_mm

    def _disturb(self, touched: Part, removed: bool) -> None:
        """Stack the heap again, letting whatever lay on a part that moved come to rest anew."""
        parts, moved = self.parts, np.zeros(self.owner.shape, bool)
        self.clear()
        for part in parts:
            if part is touched or moved[part.window][part.half_mm > 0].any():
                moved[part.window] |= part.half_mm > 0
                if part is touched and removed:
                    continue
                centre, turn = part.centre_mm + self.rng.normal(0, 1, 2), part.turn + self.rng.normal(0, 0.05)
                part = self._rest(part.solid, centre, turn, part.tint)
                moved[part.window] |= part.half_mm > 0
            self._lay(part)

    def _rest(self, solid: Solid, centre_mm: NDArray[np.float64], turn: float, tint: float) -> Part:
        """Push a part clear of the walls, and lean it so that its middle lies as low as the heap allows."""
        part = Part(solid, np.zeros(2, np.int64), turn, tint)
        rows, columns = np.nonzero(part.half_mm)
        cells = np.c_[SPAN[columns], SPAN[rows]]
        inside = np.clip(centre_mm, -cells.min(0) - HALF_BIN_MM, HALF_BIN_MM - cells.max(0))
        part.centre_mm = np.round(inside).astype(np.int64)
        support = (self.height_mm[part.window] + part.half_mm)[rows[::3], columns[::3]]
        leans = np.reshape(np.meshgrid(SLOPES, SLOPES[:1] if solid.rolls else SLOPES), (2, -1)).T @ part.axes
        heights = (support - leans @ cells[::3].T).max(1)
        part.z_mm, part.slope = float(heights.min()), leans[heights.argmin()]
        return part

    def _lay(self, part: Part) -> None:
        self.parts.append(part)
        top, height = part.top_mm(), self.height_mm[part.window]
        self.owner[part.window][top > height] = len(self.parts)
        np.maximum(height, top, out=height)
