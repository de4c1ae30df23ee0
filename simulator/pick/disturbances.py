"""What a real cell puts in the picture besides parts: uneven light, a hand, a thin arm."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.simulator.pick.backdrop import stroke
from cellsense.simulator.pick.optics import HEIGHT, WIDTH
from cellsense.simulator.pick.shapes import Field

PENUMBRA_PX = 4
BAND_PX = 90  # a rolling shutter turns a lamp's flicker into bands
BANDS_PER_S = 7.3  # the beat between the mains and the frame rate
ROD_PX = 31  # 18 mm at the height of the rim
GLOVE = np.array([205.0, 140, 70])


@dataclass(frozen=True, slots=True)
class Lighting:
    """Each is a share of the light."""

    shadow: float = 0.0  # lost beyond an edge that crosses the bin
    sun: float = 0.0  # gained in a patch on the floor
    flicker: float = 0.0

    def gain(self, t_s: float) -> Field:
        y, x = np.ogrid[:HEIGHT, :WIDTH]
        shaded = np.clip((0.9 * (x - 350) + 0.44 * (y - 240)) / PENUMBRA_PX, 0, 1)
        sunlit = np.clip((1 - np.hypot((x - 260) / 80, (y - 210) / 50)) * 50 / PENUMBRA_PX, 0, 1)
        bands = np.sin(2 * np.pi * (y / BAND_PX + BANDS_PER_S * t_s))
        return np.asarray((1 - self.shadow * shaded) * (1 + self.sun * sunlit) * (1 + self.flicker * bands), np.float32)

    def apply(self, picture: Image, t_s: float) -> Image:
        if self == Lighting():
            return picture
        return np.asarray(cv2.convertScaleAbs(picture * self.gain(t_s)[..., None]), np.uint8)


def draw_glove(picture: Image, palm_px: NDArray[np.float64], forearm: bool) -> None:
    """With a forearm, it is a hand that reaches in from the left of the picture."""
    for share in np.linspace(1, 0.3, 5):
        ink = GLOVE * (1.1 - 0.5 * share**2)
        if forearm:
            stroke(picture, np.array([-60, palm_px[1] + 40]), palm_px, ink * 0.5, 80 * share)
        for angle in (-1.2, -0.45, -0.12, 0.2, 0.55):
            stroke(picture, palm_px, palm_px + 105 * np.array([np.cos(angle), np.sin(angle)]), ink, 24 * share)
        stroke(picture, palm_px, palm_px, ink, 100 * share)


def draw_rod(picture: Image, tip_px: NDArray[np.float64]) -> None:
    """A thin arm that reaches in from the top of the picture."""
    for share in np.linspace(1, 0.3, 5):
        stroke(picture, np.array([tip_px[0], -20]), tip_px, np.full(3, 175 - 70 * share**2), ROD_PX * share)
