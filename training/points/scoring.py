"""How far a model's points are from the labels, and whether it knows what it cannot see."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from cellsense.core.errors import InputError
from cellsense.inference.points.locator import Locator
from cellsense.inference.points.maps import Flags, Floats
from cellsense.inference.points.placements import Placements
from cellsense.training.points.data import Picture

DISPLACEMENT = (0.1, 0.4)  # of the distance between the subject's two farthest points


@dataclass(frozen=True, slots=True)
class Comparison:
    """Frames by points, in each picture's own pixels."""

    found: Floats
    seen: Flags
    truth: Floats
    visible: Flags
    plausible: Flags

    @classmethod
    def of(cls, locator: Locator, names: list[str], pictures: list[Picture]) -> "Comparison":
        if missing := [name for name in names if name not in locator.names]:
            raise InputError(f"the model has no point {missing[0]!r}; it tracks {', '.join(locator.names)}")
        order = [locator.names.index(name) for name in names]
        detections = [locator.locate(picture.image) for picture in pictures]
        found = np.array([p.to_original(s.points[order]) for p, s in zip(pictures, detections, strict=True)])
        seen, plausible = np.array([s.visible[order] for s in detections]), np.array([s.plausible for s in detections])
        return cls(found, seen, *stacked_truth(pictures), plausible)

    @property
    def errors_px(self) -> Floats:
        return cast(Floats, np.linalg.norm(self.found - self.truth, axis=2))

    def scores(self) -> dict[str, float]:
        """The first three count every point labelled visible, whether or not the model saw it."""
        errors, placed = self.errors_px, np.isfinite(self.errors_px)
        figures: dict[str, tuple[Callable[[Any], Any], Floats | Flags]] = {
            "mean_px": (np.mean, errors[self.visible]),
            "median_px": (np.median, errors[self.visible]),
            "worst_px": (np.max, errors[self.visible]),
            "hidden_mean_px": (np.mean, errors[placed & ~self.visible]),
            "visible_seen": (np.mean, self.seen[self.visible]),
            "hidden_flagged": (np.mean, ~self.seen[~self.visible]),
            "plausible": (np.mean, self.plausible[self.visible.any(axis=1)]),
        }
        return {name: round(float(summary(values)), 3) for name, (summary, values) in figures.items() if values.size}


def stacked_truth(pictures: list[Picture]) -> tuple[Floats, Flags]:
    points, visible = zip(*(picture.truth() for picture in pictures), strict=True)
    return np.array(points), np.array(visible)


def placement_scores(placements: Placements, points: Floats, seen: Flags) -> dict[str, float]:
    """Check each placement as it is, with each pair of points swapped, and with each point displaced."""
    random = np.random.default_rng(0)
    alarms: dict[str, list[bool]] = {"false_alarms": [], "swaps_caught": [], "displacements_caught": []}
    for placement, mask in zip(points, seen, strict=True):
        present = np.flatnonzero(mask)
        if len(present) < 2:
            continue
        extent = np.linalg.norm(placement[present, None] - placement[present], axis=2).max()
        alarms["false_alarms"].append(not placements.allows(placement, mask))
        for point in present:
            moved, angle = placement.copy(), random.uniform(0, 2 * np.pi)
            moved[point] += extent * random.uniform(*DISPLACEMENT) * np.array([np.cos(angle), np.sin(angle)])
            alarms["displacements_caught"].append(not placements.allows(moved, mask))
            for other in present[present > point]:
                swapped = placement.copy()
                swapped[[point, other]] = placement[[other, point]]
                alarms["swaps_caught"].append(not placements.allows(swapped, mask))
    return {name: round(float(np.mean(raised)), 4) for name, raised in alarms.items() if raised}
