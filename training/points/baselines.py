"""Two simple methods to compare with. Both learn from the labels of the very frames that they are scored on."""

import cv2
import numpy as np

from cellsense.drivers.samples import Image
from cellsense.inference.points.maps import Floats
from cellsense.training.points.data import Picture
from cellsense.training.points.scoring import stacked_truth

COLOUR_LIMIT = 3.5  # standard deviations
SIZE_SAMPLES = 30


def mean_position(pictures: list[Picture]) -> Floats:
    points, visible = stacked_truth(pictures)
    means = np.nansum(points * visible[..., None], axis=0) / visible.sum(axis=0).clip(1)[:, None]
    return np.broadcast_to(means, points.shape)


def colour_threshold(pictures: list[Picture]) -> Floats:
    """Keep the pixels of each point's colour, and take the blob whose colour and size are most like the point's."""
    examples, found = [picture.example() for picture in pictures], mean_position(pictures).copy()
    images = [cv2.cvtColor(example.image, cv2.COLOR_BGR2LAB).astype(np.uint8) for example in examples]
    for point in range(found.shape[1]):
        shown = [(image, e.points[point]) for image, e in zip(images, examples, strict=True) if e.visible[point]]
        if len(shown) < 2:
            continue
        colours = np.array([cv2.getRectSubPix(image, (3, 3), at.tolist()).mean(axis=(0, 1)) for image, at in shown])
        whitening = np.linalg.inv(np.linalg.cholesky(np.cov(colours.T) + 4 * np.eye(3)))
        standardise = np.column_stack([whitening, -whitening @ colours.mean(axis=0)])
        sizes = []
        for image, at in shown[:SIZE_SAMPLES]:
            centres, log_areas, _ = _blobs(image, standardise)
            sizes += list(log_areas[np.argsort(np.linalg.norm(centres - at, axis=1))[:1]])
        for frame, image in enumerate(images):
            centres, log_areas, misfits = _blobs(image, standardise)
            if len(centres) and sizes:
                mismatch = misfits + np.square((log_areas - np.median(sizes)) / (np.std(sizes) + 0.1))
                found[frame, point] = pictures[frame].to_original(centres[mismatch.argmin()])
    return found


def _blobs(image: Image, standardise: Floats) -> tuple[Floats, Floats, Floats]:
    """Each blob's centre, the logarithm of its area, and its colour's mean squared distance."""
    deviations = cv2.transform(image.astype(np.float32), standardise)
    squares = cv2.transform(deviations * deviations, np.ones((1, 3)))
    near = squares < COLOUR_LIMIT**2
    count, numbers, statistics, centres = cv2.connectedComponentsWithStats(near.astype(np.uint8))
    areas = statistics[1:, cv2.CC_STAT_AREA].astype(float)
    totals = np.bincount(numbers[near].astype(int), squares[near], count)[1:]
    return centres[1:].astype(float), np.log(areas), totals / areas
