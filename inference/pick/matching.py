"""Finding a taught part: a coarse search, a fit below the pixel, and then every reason to doubt it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from cellsense.drivers.samples import Image
from cellsense.inference.calibration.lens import Points
from cellsense.inference.pick.fitting import (
    LENGTH,
    MIN_CONTRAST,
    STEP,
    VIEW_REACH,
    VIEW_SIDE,
    Contour,
    Poses,
    edge_pixels,
    halved,
    moved,
    placed,
    upright,
)
from cellsense.inference.pick.lookalikes import Lookalikes
from cellsense.inference.pick.search import Search
from cellsense.inference.pick.template import Template

STARTS = 48  # of the coarse search, and two more for each match that is asked for
MIN_ROUGH_SCORE = 0.75  # this and the next two are shares of the taught edges that are seen
MIN_RIM = 0.85
MIN_MARKS = 0.6
FEW_MARKS = 8  # fewer may be a scratch or a glint
MARK_REACH = 12  # marks this near to each other may be one hole or letter
MAX_GAP = 22  # of the rim in one piece, in hundredths of the part's length
MIN_CROSSWISE = 5  # edge points
MAX_STRAY = 0.4  # part lengths of edges on the part that were not there when it was taught
MARK_CONTRAST = 0.4  # of the rim's, for an edge on the part to count
SIZES = (0.88, 1.18)  # of the taught size
MIN_FORESHORTENING = 0.9  # a lean of 26 degrees
MIN_LEAD = 0.02  # of one way of lying over another
SAME_ANGLE_DEG = 12

Doubt = Literal["incomplete", "distorted", "mirrored", "ambiguous", "covered"]


@dataclass(frozen=True, slots=True)
class Match:
    grip_px: Points
    centre_px: Points  # the origin of the part's frame
    angle_deg: float | None  # of the part's x axis, from +x toward +y, below 360 / symmetry; None if it is round
    score: float  # the share of the taught edges that are seen
    outline_px: Points
    doubt: Doubt | None = None


class Matcher:
    """`scale` is how much larger things look than in the picture from which the part was taught."""

    def __init__(self, template: Template, scale: float = 1.0) -> None:
        self.template = template
        self.length_px = template.length_px * scale
        unit_px = template.length_px / LENGTH
        edges = np.array(template.rim + template.marks)
        self._contour = Contour.of(edges[:, :2] / unit_px, np.radians(edges[:, 2]))
        self._outline, self._grip = np.divide(template.outline_px, unit_px), np.divide(template.grip_px, unit_px)
        self._rim_spacing = cv2.arcLength(self._outline.astype(np.float32), closed=True) / len(template.rim)
        self._marks = Contour(self._contour.points[len(template.rim) :], self._contour.normals[len(template.rim) :])
        self._near_marks = np.linalg.norm(self._marks.points - self._marks.points[:, None], axis=2) < MARK_REACH
        self._bare = bare_face(self._outline, self._contour.points)
        self._search = Search(self._contour)
        self._lookalikes = Lookalikes(self._contour)

    def find(self, image: Image, box: tuple[int, int, int, int] | None = None, count: int = 10) -> list[Match]:
        """The parts in the box (x, y, width, height) that lie right side up and uncovered, best first."""
        sure = (match for match in self.examine(image, box, STARTS + 2 * count) if match.doubt is None)
        return sorted(islice(sure, count), key=lambda match: -match.score)

    def examine(
        self, image: Image, box: tuple[int, int, int, int] | None = None, starts: int = STARTS
    ) -> Iterator[Match]:
        """Whatever resembles the part, each with the `doubt` that speaks against it."""
        x, y, width, height = box or (0, 0, image.shape[1], image.shape[0])
        image, enlarged = halved(np.ascontiguousarray(image[y : y + height, x : x + width]), self.length_px)
        length_px = self.length_px / enlarged[0, 0]
        taken = np.zeros((0, 2))
        for pose in self._rough_poses(image, self._search.starts(image, length_px, starts)):
            if (np.hypot(*moved(taken, np.linalg.inv(pose)).T) < LENGTH / 12).any():
                continue
            fitted, score, doubt = self._judge(image, pose, length_px)
            taken = np.vstack([taken, pose[:2, 2], fitted[:2, 2]])
            yield self._match(placed((x, y), 0) @ enlarged @ fitted, score, doubt)

    def _rough_poses(self, image: Image, poses: Poses) -> Poses:
        """Fitted by a few edges. Only the promising ones are kept, best first."""
        if not len(poses):
            return poses
        few = self._contour.thinned(48)
        poses = few.fit(image, few.fit(image, poses, 4, 2 * STEP, stiffness=25), 5, STEP, stiffness=12)
        scores = few.look(image, poses).seen.mean(1)
        return poses[np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= MIN_ROUGH_SCORE)]]

    def _judge(self, image: Image, rough: Poses, length_px: float) -> tuple[Poses, float, Doubt | None]:
        """Let the other ways in which the part could lie there compete, since a small hole may be all that tells."""
        poses = self._contour.fit(image, self._lookalikes.around(image, rough), 5, STEP, stiffness=10)
        poses = self._contour.fit(image, poses, 3, STEP, stiffness=5)
        sighting = self._contour.look(image, poses)
        seen, mirrored = sighting.seen, np.linalg.det(poses) < 0
        scores = seen.mean(1)
        best = int((scores - MIN_LEAD * mirrored).argmax())
        pose, rim = poses[best], len(self.template.rim)
        longer, shorter = np.linalg.svd(pose[:2, :2], compute_uv=False) * LENGTH / length_px
        close = poses[~mirrored & (scores > scores[best] - MIN_LEAD)]
        doubt: Doubt | None = None
        if not self._is_whole(seen[best, :rim], sighting.found[best, rim:]):
            doubt = "incomplete"
        elif not SIZES[0] <= longer <= SIZES[1] or shorter < MIN_FORESHORTENING * longer:
            doubt = "distorted"
        elif mirrored[best]:
            doubt = "mirrored"
        elif self._disagree(close, pose):
            doubt = "ambiguous"
        elif self._is_covered(image, pose, sighting.contrasts[best, :rim]):
            doubt = "covered"
        return pose, float(scores[best]), doubt

    def _is_whole(self, rim: NDArray[np.bool_], marks: NDArray[np.bool_]) -> bool:
        if rim.mean() < MIN_RIM or (len(marks) >= FEW_MARKS and marks.mean() < MIN_MARKS):
            return False
        at = np.flatnonzero(rim)
        widest_gap = (np.diff(at, append=at[0] + len(rim)).max() - 1) * self._rim_spacing
        return bool(widest_gap <= MAX_GAP) and not self._lacks_a_mark(marks)

    def _lacks_a_mark(self, seen: NDArray[np.bool_]) -> bool:
        """Whether edges of all directions are missing in one place. Those of a glint, which may go, are parallel."""
        missing = self._near_marks & ~seen
        count = missing.sum(1)
        crosswise = count - abs(missing @ np.exp(2j * self._marks.normal_angles))
        return bool(((crosswise >= MIN_CROSSWISE) & (count >= 0.7 * self._near_marks.sum(1))).any())

    def _disagree(self, poses: Poses, best: Poses) -> bool:
        """Whether any of the poses has another angle, as far as the part's symmetry cares."""
        if not self.template.symmetry:
            return False
        period = 360 / self.template.symmetry
        apart = (_angles_deg(poses) - _angles_deg(best) + period / 2) % period - period / 2
        return bool((abs(apart) > SAME_ANGLE_DEG).any())

    def _is_covered(self, image: Image, pose: Poses, rim_contrasts: NDArray[np.float32]) -> bool:
        stray = len(edges_on(self._bare, upright(image, pose), rim_contrasts).points) / LENGTH
        return stray > MAX_STRAY + 2 * self.template.texture

    def _match(self, pose: Poses, score: float, doubt: Doubt | None) -> Match:
        """A symmetric part is turned to its smallest angle, and its grip with it."""
        outline_px, angle_deg = moved(self._outline, pose), None
        if symmetry := self.template.symmetry:
            turned = pose @ placed(0, np.arange(symmetry) * 2 * np.pi / symmetry)
            pose = turned[_angles_deg(turned).argmin()]
            angle_deg = float(_angles_deg(pose)) % (360 / symmetry)
        return Match(moved(self._grip, pose), pose[:2, 2], angle_deg, score, outline_px, doubt)


def bare_face(outline: Points, edges: Points) -> NDArray[np.bool_]:
    """In the upright view: the part, apart from the surroundings of its outline and of these edges."""
    face = np.zeros((VIEW_SIDE, VIEW_SIDE), np.uint8)
    cv2.fillPoly(face, [np.rint(outline + VIEW_REACH).astype(np.int32)], 1)
    x, y = np.rint(edges + VIEW_REACH).astype(np.intp).clip(0, VIEW_SIDE - 1).T
    face[y, x] = 0
    return np.asarray(cv2.distanceTransform(face, cv2.DIST_L2, 3) > 4.5)


def edges_on(face: NDArray[np.bool_], view: Image, rim_contrasts: NDArray[np.float32]) -> Contour:
    """The edges on a face that are not faint beside those of the part's rim."""
    rows, columns, normals = edge_pixels(view, max(2 * MIN_CONTRAST, MARK_CONTRAST * float(np.median(rim_contrasts))))
    return Contour.of(np.c_[columns, rows].astype(float) - VIEW_REACH, normals).select(face[rows, columns])


def _angles_deg(poses: Poses) -> Points:
    return np.asarray(np.degrees(np.arctan2(poses[..., 1, 0], poses[..., 0, 0])) % 360)
