"""Drawn trays of flat parts whose poses are known exactly, to check angles and taught parts. Nothing trains on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.inference.calibration.lens import Points

Look = Literal["plain", "backlit", "faint", "glossy", "printed"]
LOOKS: tuple[Look, ...] = ("plain", "backlit", "faint", "glossy", "printed")
FACE_PX = 256  # the side of the square on which a part is drawn, of which its length takes half


@dataclass(frozen=True, slots=True)
class Flat:
    """A shape of length 1 along x, with round holes (x, y, radius)."""

    corners: Points
    holes: tuple[tuple[float, float, float], ...] = ()

    def mirrored(self) -> "Flat":
        return Flat(self.corners * (1, -1), tuple((x, -y, radius) for x, y, radius in self.holes))

    def mask(self) -> NDArray[np.uint8]:
        """Drawn four times too large and shrunk, so that its edges lie where its corners say."""
        large = np.zeros((4 * FACE_PX, 4 * FACE_PX), np.uint8)
        cv2.fillPoly(large, [np.rint((self.corners + 1) * 2 * FACE_PX).astype(np.int32)], 255)
        for hole in self.holes:
            x, y, radius = (round(value * 2 * FACE_PX) for value in np.add(hole, (1, 1, 0)))
            cv2.circle(large, (x, y), radius, 0, -1)
        return np.asarray(cv2.resize(large, (FACE_PX, FACE_PX), interpolation=cv2.INTER_AREA), np.uint8)


def oval(width: float, squareness: float = 2) -> Flat:
    """An ellipse, or with more `squareness` a bar with rounded corners."""
    turns = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    circle = np.c_[np.cos(turns), np.sin(turns)]
    return Flat(np.sign(circle) * abs(circle) ** (2 / squareness) * (0.5, width / 2))


def bar(width: float) -> Flat:
    return Flat(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (0.5, width / 2))


BOLT = Flat(
    np.array([(-5, -1), (2.5, -1), (2.5, -2), (5, -2), (5, 2), (2.5, 2), (2.5, 1), (-5, 1)]) / 10,
)
LEVER = Flat(
    np.array([(-5, -2), (5, -2), (5, 0.5), (-1, 1.5), (-2, 3.5), (-5, 3.5)]) / 10,
    holes=((-0.33, 0.15, 0.07),),
)


@dataclass(frozen=True, slots=True)
class Placed:
    shape: Flat
    centre_px: Points
    angle_deg: float
    length_px: float

    @property
    def pose(self) -> Points:
        """From the shape's own coordinates to pixels, as a 2 x 3 matrix."""
        cos, sin = (
            self.length_px * np.cos(np.radians(self.angle_deg)),
            self.length_px * np.sin(np.radians(self.angle_deg)),
        )
        return np.column_stack([[[cos, -sin], [sin, cos]], self.centre_px])

    def pixels(self, points: Points | Sequence[float]) -> Points:
        return np.asarray(np.asarray(points) @ self.pose[:, :2].T + self.centre_px)

    def warp(self, face: Image, size_px: tuple[int, int]) -> NDArray[np.float32]:
        """A drawing of FACE_PX, laid where the part lies in a picture."""
        to_shape = np.array([[2 / FACE_PX, 0, 1 / FACE_PX - 1], [0, 2 / FACE_PX, 1 / FACE_PX - 1], [0, 0, 1]])
        return np.asarray(cv2.warpAffine(face, self.pose @ to_shape, size_px), np.float32)


class Tray:
    """Parts of one look on a floor. Later parts cover earlier ones."""

    def __init__(self, seed: int, look: Look = "plain", size_px: tuple[int, int] = (640, 480)) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.look, self.size_px = look, size_px
        self.parts: list[Placed] = []
        self.owner = np.zeros(size_px[::-1], np.int16)  # 0 is the floor, n the nth part
        self._areas: list[int] = []
        floor = rng.uniform(200, 290, 3) if look == "backlit" else rng.uniform(30, 220) + rng.uniform(-20, 20, 3)
        contrast = {"backlit": 200, "faint": 25}.get(look, rng.uniform(60, 110))
        self._face = self._painted(floor + np.sign(128 - floor.mean()) * contrast + rng.uniform(-12, 12, 3))
        self._picture = (floor * self._blotches(5, 0.05) * self._blotches(90, 0.012)).astype(np.float32)

    def lay(self, part: Placed) -> Placed:
        x, y = np.maximum(part.centre_px - part.length_px, 0).astype(int)
        window = np.s_[y : y + int(2 * part.length_px), x : x + int(2 * part.length_px)]
        picture = self._picture[window]
        local = Placed(part.shape, part.centre_px - (x, y), part.angle_deg, part.length_px)
        size_px = picture.shape[1], picture.shape[0]
        cover = local.warp(part.shape.mask(), size_px) / 255
        face = local.warp(self._face, size_px)
        if self.look != "backlit":
            picture *= 1 - 0.3 * cv2.blur(np.roll(cover, (3, 2), (0, 1)), (9, 9))[..., None]
            face *= self.rng.uniform(0.9, 1.1)
        picture += cover[..., None] * (face - picture)
        self.parts.append(part)
        self.owner[window][cover > 0.5] = len(self.parts)
        self._areas.append(int((cover > 0.5).sum()))
        return part

    def scatter(self, shapes: Sequence[Flat], length_px: float = 120, overlap: bool = False) -> None:
        """At random places. Without `overlap` parts may touch, and one that finds no room is left out."""
        for shape in shapes:
            for _ in range(40):
                centre_px = self.rng.uniform(0.6 * length_px, np.subtract(self.size_px, 0.6 * length_px))
                part = Placed(shape, centre_px, self.rng.uniform(0, 360), length_px * self.rng.uniform(0.96, 1.04))
                taken = np.zeros(self.owner.shape, np.uint8)
                cv2.fillPoly(taken, [part.pixels(shape.corners).astype(np.int32)], 1)
                if overlap or not self.owner[taken > 0].any():
                    self.lay(part)
                    break

    def stack(self, shape: Flat, length_px: float = 120) -> None:
        """Two rows of parts side by side, as they come out of a carton."""
        carton = Placed(shape, np.divide(self.size_px, 2), self.rng.uniform(0, 360), length_px)
        pitch = np.ptp(shape.corners, axis=0) + self.rng.uniform(0.03, 0.15, 2)
        for place in np.ndindex(2, 4):
            centre_px = carton.pixels((np.subtract(place, (0.5, 1.5))) * pitch) + self.rng.normal(0, 1, 2)
            self.lay(Placed(shape, centre_px, carton.angle_deg + self.rng.normal(0, 1.5), length_px))

    def visible(self) -> Points:
        """The share of each part that no other covers."""
        return np.asarray(np.bincount(self.owner.ravel(), minlength=len(self.parts) + 1)[1:] / self._areas)

    def picture(self) -> Image:
        noise = 2.5 * self.rng.standard_normal(self._picture.shape, np.float32)
        return np.asarray((cv2.GaussianBlur(self._picture, (0, 0), 0.9) + noise).clip(0, 255), np.uint8)

    def _blotches(self, cells: int, depth: float) -> NDArray[np.float32]:
        coarse = self.rng.normal(1, depth, (cells, cells)).astype(np.float32)
        return np.asarray(cv2.resize(coarse, self.size_px, interpolation=cv2.INTER_CUBIC)[..., None], np.float32)

    def _painted(self, colour: Points) -> Image:
        face = np.full((FACE_PX, FACE_PX, 3), colour.clip(10, 245), np.uint8)
        middle = FACE_PX // 2
        if self.look == "printed":
            band, ink = self.rng.integers(0, 256, (2, 3)).tolist()
            face[:, middle + 25 : middle + 45] = band
            for text, at in (("CELL 9", (middle - 55, middle + 4)), ("R4", (middle - 30, middle + 26))):
                cv2.putText(face, text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.7, ink, 2, cv2.LINE_AA)
        if self.look == "glossy":
            y, x = np.indices((FACE_PX, FACE_PX)) - middle
            glint = np.exp(-(((y - self.rng.uniform(-8, 8)) / 4) ** 2) - ((x - self.rng.uniform(-30, 30)) / 45) ** 2)
            face = (
                (face * (1 - (y / 60) ** 2).clip(0.5)[..., None] + 170 * glint[..., None]).clip(0, 255).astype(np.uint8)
            )
        return face
