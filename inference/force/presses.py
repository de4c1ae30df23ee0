"""Labelled touches, each beside the rest level that the live pipeline would have had for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import InputError
from cellsense.drivers.recording.reader import is_recording, read_messages
from cellsense.inference.force.files import LabelledFrame, read_frames
from cellsense.inference.force.finger import Finger

LABELLED_SUFFIX = ".labelled"  # of the topic on which a force pipeline's paired frames are published
DATA_SUFFIXES = (".csv", ".log", ".mcap")
MIN_PRESSES = 3
FIRM_COUNTS = 35  # below this the plate is still landing, and its normal says little

# Electrodes 1-6 and 11-16 face each other across the finger's plane of symmetry, and so do 8 and 9. Pressure first.
MIRRORED = (0, 11, 12, 13, 14, 15, 16, 7, 9, 8, 10, 1, 2, 3, 4, 5, 6, 17, 18, 19)


@dataclass(frozen=True, slots=True)
class Presses:
    counts: NDArray[np.float32]  # rows x (frame, rest) x (pressure, electrodes)
    directions: NDArray[np.float32]
    press: NDArray[np.int64]  # which press each row belongs to, from 0
    serials: NDArray[np.str_]

    @classmethod
    def of(cls, trials: Iterable[Iterable[LabelledFrame]]) -> "Presses":
        rows, press = [], 0
        for frames in trials:
            finger = Finger()
            for frame in frames:
                problem, rest = finger.update(frame), finger.rest.level
                if problem or rest is None or not finger.rest.contact:
                    press += 1
                elif frame.direction is not None and frame.pdc - rest[0] > FIRM_COUNTS and frame.contact is not False:
                    rows.append(((finger.counts, rest), frame.direction, press, frame.serial or ""))
        if not rows:
            raise InputError("the data holds no touch with a known direction; start with a second at rest, then press")
        counts, directions, presses, serials = zip(*rows, strict=True)
        if len({len(rest) for _, rest in counts}) > 1:
            raise InputError("the data mixes fingers of 19 and 24 electrodes; train a model for each")
        unit = np.array(directions, np.float32)
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        return cls(np.array(counts, np.float32), unit, np.unique(presses, return_inverse=True)[1], np.array(serials))

    def __len__(self) -> int:
        return len(self.press)

    def __getitem__(self, rows: NDArray[np.bool_] | slice) -> "Presses":
        return Presses(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def count(self) -> int:
        return len(np.unique(self.press))

    @property
    def electrodes(self) -> int:
        return int(self.counts.shape[2]) - 1


def read_trials(paths: Sequence[Path]) -> list[list[LabelledFrame]]:
    """One trial for each file, or for each finger of a recording."""
    return [trial for path in paths for trial in _trials(path)]


def _trials(path: Path) -> Iterator[list[LabelledFrame]]:
    if is_recording(path):
        yield from _recorded_trials(path)
    elif path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix.lower() in DATA_SUFFIXES and file.name[0] != ".")
        yield from read_trials(files)
    else:
        yield [frame for frame in read_frames(path, labels=True) if isinstance(frame, LabelledFrame)]


def _recorded_trials(path: Path) -> Iterable[list[LabelledFrame]]:
    trials: dict[str, list[LabelledFrame]] = {}
    for topic, message in read_messages(path):
        if topic.endswith(LABELLED_SUFFIX):
            known = {key: message[key] for key in ("t_s", "pdc", "electrodes", "serial", "direction")}
            trials.setdefault(topic, []).append(LabelledFrame(**known))
    if not trials:
        raise InputError(f"{path} has no topic NAME{LABELLED_SUFFIX}; record on the finger's page while poses arrive")
    return trials.values()
