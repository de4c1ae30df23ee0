"""Choosing which frames are worth a label."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar, cast

import cv2
import numpy as np

from cellsense.drivers.samples import Frame, Image
from cellsense.inference.pictures import holds_stills, next_frame, open_video, read_frames
from cellsense.inference.points.locator import Detection
from cellsense.inference.points.maps import Floats

ItemT = TypeVar("ItemT")
KeptT = TypeVar("KeptT")

SEEK_COST_FRAMES = 40  # a seek takes about as long as this many frames, since it decodes from a keyframe
THUMBNAIL = (16, 12)
BASE_DOUBT = 0.1  # so that novelty still orders the frames that the model is sure of


def sample_evenly(items: Iterable[ItemT], count: int, shrink: Callable[[ItemT], KeptT]) -> list[KeptT]:
    """Up to `count` items, evenly from a stream of unknown length. At most twice that are held, each after `shrink`."""
    kept: list[KeptT] = []
    stride = 1
    for index, item in enumerate(items):
        if index % stride == 0:
            kept.append(shrink(item))
        if len(kept) == 2 * count:
            kept, stride = kept[::2], 2 * stride
    return [kept[round(at)] for at in np.linspace(0, len(kept) - 1, min(count, len(kept)))]


def candidate_frames(path: Path, count: int) -> Iterator[Frame]:
    """The frames to sample from: all of them, or just `count` of a video so long that seeking is quicker."""
    if not holds_stills(path):
        with open_video(path) as capture:
            length = capture.get(cv2.CAP_PROP_FRAME_COUNT)
            if length > count * SEEK_COST_FRAMES:
                for index in np.linspace(0, length, count, endpoint=False, dtype=int).tolist():
                    capture.set(cv2.CAP_PROP_POS_FRAMES, index)
                    if frame := next_frame(capture, index, path.name):
                        yield frame
                return
    yield from read_frames(path)


def thumbnail(image: Image) -> bytes:
    return cv2.resize(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), THUMBNAIL, interpolation=cv2.INTER_AREA).tobytes()


def doubt(detection: Detection) -> float:
    """From 0, when every point is clear and the placement is allowed, to 1."""
    return float(1 - (detection.confidence.mean() + detection.confidence.min()) / 2) if detection.plausible else 1.0


def labelling_priority(thumbnails: list[bytes], doubts: list[float], done: list[bytes]) -> Floats:
    """A score for each waiting frame: the model's doubt, times the distance to the nearest labelled frame."""
    novelty = np.ones(len(thumbnails))
    if done:
        new, old = (np.frombuffer(b"".join(t), np.uint8).reshape(len(t), -1).astype(float) for t in (thumbnails, done))
        squares = (new**2).sum(axis=1)[:, None] - 2 * new @ old.T + (old**2).sum(axis=1)
        novelty = np.sqrt(squares.min(axis=1).clip(0)) + 1
    return cast(Floats, novelty * (BASE_DOUBT + np.array(doubts)))
