"""Labelled and unlabelled pictures from COCO folders, picture folders, videos and recordings."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording, read_samples
from cellsense.drivers.samples import Frame, Image
from cellsense.inference.model import DataCredit
from cellsense.inference.pictures import read_image
from cellsense.inference.points.coco import ANNOTATIONS, Label, find_pictures, from_keypoints, is_coco, read_coco
from cellsense.inference.points.coordinates import check_coordinates
from cellsense.inference.points.maps import Flags, Floats, rescale, working_picture
from cellsense.inference.points.sampling import candidate_frames, sample_evenly
from cellsense.training.points.augment import Example

MAX_UNLABELLED = 200  # from each source
HELD_OUT_EVERY = 10
NEAR_COPY_PX = 5.0  # at the working size: a frame whose points all lie this near those of another


@dataclass(frozen=True, slots=True)
class Picture:
    """Kept at the working size, which bounds memory. Its label stays in the original's pixels."""

    label: Label
    image: Image

    @classmethod
    def of(cls, file: str, image: Image, width: int) -> "Picture":
        return cls(Label(file, image.shape[1], image.shape[0], None), working_picture(image, width))

    def labelled(self, keypoints: Floats | None, *, by_model: bool) -> "Picture":
        return Picture(replace(self.label, keypoints=keypoints, by_model=by_model), self.image)

    def truth(self) -> tuple[Floats, Flags]:
        assert self.label.keypoints is not None
        return from_keypoints(self.label.keypoints)

    def to_original(self, points: Floats) -> Floats:
        return rescale(points, self.image.shape, (self.label.height, self.label.width))

    def example(self) -> Example:
        points, visible = self.truth()
        points = rescale(points, (self.label.height, self.label.width), self.image.shape)
        return Example(self.image, points, visible, known=visible if self.label.by_model else np.ones_like(visible))


@dataclass(slots=True)
class Dataset:
    names: list[str] = field(default_factory=list)
    trusted: list[Picture] = field(default_factory=list)  # the only ones that may serve as test truth
    model_labelled: list[Picture] = field(default_factory=list)
    unlabelled: list[Picture] = field(default_factory=list)
    credits: list[DataCredit] = field(default_factory=list)

    @classmethod
    def read(cls, paths: list[Path], width: int) -> "Dataset":
        dataset = cls()
        for path in paths:
            if annotations := _coco_file(path):
                dataset._add_coco(annotations, width)
            else:
                dataset.unlabelled += _unlabelled(path, width)
        if not any(picture.truth()[1].any() for picture in dataset.trusted):
            raise InputError(
                f"{paths[0]} has no labelled frames; expected pictures and COCO keypoints in {ANNOTATIONS}"
            )
        return dataset

    def _add_coco(self, path: Path, width: int) -> None:
        labels = read_coco(path)
        self.names = self.names or labels.names
        if sorted(labels.names) != sorted(self.names):
            raise InputError(f"{path} names the points {', '.join(labels.names)}; expected {', '.join(self.names)}")
        order = [labels.names.index(name) for name in self.names]
        self.credits.append(labels.credit or DataCredit(name=path.resolve().parent.name))
        frames = list(zip(find_pictures(path, labels), labels.frames, strict=True))
        waiting = [(file, label) for file, label in frames if label.keypoints is None]
        self.unlabelled += sample_evenly(waiting, MAX_UNLABELLED, lambda frame: _picture(*frame, width))
        labelled = [_picture(file, label, width) for file, label in frames if label.keypoints is not None]
        check_coordinates(path.name, labels.names, [picture.label for picture in labelled])
        for picture in labelled:
            label = picture.label
            assert label.keypoints is not None
            pool = self.model_labelled if label.by_model else self.trusted
            pool.append(picture.labelled(label.keypoints[order], by_model=label.by_model))


def _coco_file(path: Path) -> Path | None:
    """The file itself, or a folder's under the name that CellSense, Roboflow, CVAT or Label Studio gives it."""
    if not path.is_dir():
        return path if path.suffix.lower() == ".json" else None
    for pattern in (ANNOTATIONS, "*.coco.json", "annotations/*.json", "result.json"):
        files = [file for file in sorted(path.glob(pattern)) if pattern == ANNOTATIONS or is_coco(file)]
        if len(files) > 1:
            raise InputError(f"{path} holds {files[0].name} and {files[1].name}; name the files to use")
        if files:
            return files[0]
    return None


def _picture(file: Path, label: Label, width: int) -> Picture:
    image = read_image(file)
    return Picture(label.sized(image), working_picture(image, width))


def _unlabelled(path: Path, width: int) -> list[Picture]:
    frames = read_samples(path, Frame) if is_recording(path) else candidate_frames(path, MAX_UNLABELLED)
    return sample_evenly(
        frames, MAX_UNLABELLED, lambda f: Picture.of(f.file or f"{path.name}#{f.index}", f.image, width)
    )


def hold_out(pictures: list[Picture]) -> tuple[list[Picture], list[Picture]]:
    """Nine tenths to train on and one to score on. Chosen by content, so the split outlasts the adding of frames.

    A frame with a near copy is held out last, since training on the copy would flatter its score.
    """
    points = np.nan_to_num([picture.example().points for picture in pictures])
    has_copy = [(np.abs(points - own).max(axis=(1, 2)) < NEAR_COPY_PX).sum() > 1 for own in points]
    keys = [(copied, hashlib.sha256(p.image.tobytes()).digest()) for p, copied in zip(pictures, has_copy, strict=True)]
    ranked = [pictures[at] for at in sorted(range(len(pictures)), key=keys.__getitem__)]
    count = -(-len(ranked) // HELD_OUT_EVERY)
    return ranked[count:], ranked[:count]
