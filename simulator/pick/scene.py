"""A bin of parts under a camera. It gives away only pictures, and what a cup finds when it comes down."""

from threading import RLock

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.simulator.pick.backdrop import draw_arm, empty_bin
from cellsense.simulator.pick.heap import HALF_BIN_MM, ORIGIN, TOOL_RADIUS_MM, Heap, Part
from cellsense.simulator.pick.optics import HEIGHT, WIDTH, Optics
from cellsense.simulator.pick.shading import Shader
from cellsense.simulator.pick.shapes import Field, Shape, solids

BIN_IN_BASE_MM = np.array([420.0, -60.0, 15.0])  # the middle of the floor, in the robot's base frame
FULL_BIN = 52
REFILL_EVERY = 15
REPEATABILITY_MM = 0.3


class BinScene:
    """Every seed has its own camera, light and heap. A `varied` scene also has its own colours, sizes and clutter."""

    def __init__(self, seed: int, shape: Shape = Shape.CYLINDER, varied: bool = False) -> None:
        self.rng = rng = np.random.default_rng(seed)
        self.optics = Optics(rng)
        self.backdrop = empty_bin(self.optics, rng, varied)
        self.shader = Shader(self.optics, rng, varied)
        self.heap = Heap(solids(shape, *rng.uniform(0.85, 1.15, 2)) if varied else solids(shape), rng)
        self.pictures = 0
        self.picked = 0
        self.wall_hits = 0
        self.arm_mm: NDArray[np.float64] | None = None  # where the wrist hangs over the bin, in the base frame
        self.board: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None  # a chessboard's place and turn
        self.refills = True
        self.air = True  # faults: without air nothing seals,
        self.cup_error_mm = np.zeros(2)  # a bent tool lands beside its aim,
        self.camera_shift_px = (0, 0)  # and a knocked camera sees everything elsewhere
        self._lock = RLock()  # the camera and the cobot work in different threads
        self._noise_rng = np.random.default_rng(seed)  # its own, so that the heap does not depend on the frame rate
        self._noise = self._noise_rng.integers(0, 7, (2 * HEIGHT, WIDTH, 3), np.uint8)
        self._rendered: tuple[list[Part], Image, Field] | None = None
        self.fill(int(rng.integers(3, 60)) if varied else FULL_BIN)

    def fill(self, count: int = FULL_BIN) -> None:
        """Tip the bin out and pour in this many parts."""
        with self._lock:
            self.heap.clear()
            self.heap.add(count)

    def picture(self, t_s: float) -> Image:
        self.pictures += 1
        board, arm_mm = self.board, self.arm_mm
        picture = self._render(t_s)[0]
        if board:
            picture = self.optics.hold_board(picture, *board)
        if arm_mm is not None:
            picture = picture.copy()
            draw_arm(picture, self.pixels(arm_mm)[0])
        if any(self.camera_shift_px):
            picture = np.roll(picture, self.camera_shift_px, (1, 0))
        corners = 0.92 + 0.1 * np.sin(t_s / 11) + 0.06 * np.sin(t_s / 7 + np.array([[0, 1.5], [4.5, 3]]))
        light = cv2.resize((corners * 200).astype(np.uint8), (WIDTH, HEIGHT), interpolation=cv2.INTER_LINEAR_EXACT)
        lit = cv2.multiply(picture, cv2.cvtColor(light, cv2.COLOR_GRAY2BGR), scale=1 / 200)
        row = self._noise_rng.integers(HEIGHT)
        return np.asarray(cv2.add(lit, self._noise[row : row + HEIGHT]), np.uint8)

    def pixels(self, points_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        """Where the camera sees points of the base frame, as someone would click on them."""
        return self.optics.pixels(points_mm - BIN_IN_BASE_MM) + self.camera_shift_px

    def surface_mm(self, x_px: int, y_px: int) -> NDArray[np.float64]:
        """The point of the base frame that a pixel shows."""
        z_mm = float(self._render(0)[1][y_px, x_px])
        x, y = self.optics.ground(z_mm, np.s_[y_px : y_px + 1, x_px : x_px + 1])
        return np.asarray(BIN_IN_BASE_MM + np.array([x.item(), y.item(), z_mm]))

    def truth(self) -> tuple[NDArray[np.bool_], Field]:
        """For each pixel, whether a cup would seal on what it shows, and how high above the floor that is."""
        heights = self._render(0)[1]
        x, y = self.optics.ground(heights)
        seals = cv2.remap(self.heap.seals().view(np.uint8), x + int(ORIGIN[0]), y + int(ORIGIN[1]), cv2.INTER_NEAREST)
        return (seals > 0) & (heights > 0), heights

    def pick(self, x_mm: float, y_mm: float) -> tuple[bool, float]:
        """Bring the cup down at a place of the base frame: whether it took a part, and the height that it touched."""
        place = (
            np.array([x_mm, y_mm]) - BIN_IN_BASE_MM[:2] + self.cup_error_mm + self.rng.normal(0, REPEATABILITY_MM, 2)
        )
        self.wall_hits += bool((abs(place) + TOOL_RADIUS_MM > HALF_BIN_MM).any())
        with self._lock:
            sealed, contact_mm = self.heap.suck(place[0], place[1], self.air)
            self.picked += sealed
            if sealed and self.refills and self.picked % REFILL_EVERY == 0:
                self.heap.add(int(self.rng.integers(11, 20)))
        return sealed, contact_mm + float(BIN_IN_BASE_MM[2])

    def _render(self, t_s: float) -> tuple[Image, Field]:
        with self._lock:
            parts = list(self.heap.parts)
            if self._rendered is None or self._rendered[0] != parts:
                self._rendered = (parts, *self.shader.render(self.backdrop, parts, t_s))
            return self._rendered[1:]
