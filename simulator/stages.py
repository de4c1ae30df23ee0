"""What happens in front of the simulated cell's sensors: synthetic signals, or real recordings."""

from collections.abc import Callable, Coroutine, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from math import isnan
from pathlib import Path
from typing import Any, cast

import cv2

from cellsense.core.errors import InputError
from cellsense.drivers.pixels import check_pixels
from cellsense.drivers.samples import EmgSample, Image, ImuSample, TactileFrame
from cellsense.inference.cursor.files import read_imu, read_positions
from cellsense.inference.force.files import read_frames
from cellsense.inference.pictures import read_image
from cellsense.inference.tables import Table
from cellsense.simulator.cursor.fixes import send_fixes
from cellsense.simulator.cursor.signal import strokes
from cellsense.simulator.emg.cues import follow_cues
from cellsense.simulator.emg.recorded import RecordedWearer
from cellsense.simulator.emg.signal import Wearer
from cellsense.simulator.force.plate import Plate
from cellsense.simulator.force.signal import touches
from cellsense.simulator.pick.scene import BinScene
from cellsense.simulator.points.scene import ArmScene

BIN_PICTURE_S = 4.0

Actor = Callable[[str, str | None], Coroutine[Any, Any, None]]  # takes the daemon's address and a token
Position = tuple[float, float] | None


@dataclass(slots=True)
class Stage:
    touches: Iterator[TactileFrame]
    motion: Iterator[ImuSample]
    muscles: Iterator[EmgSample]
    bin_picture: Callable[[float], Image]
    arm_picture: Callable[[float], Image]
    models: dict[str, str]  # the shipped models that fit the pictures
    fix_point: str  # the tracked point that the cursor's camera card asks for
    actors: list[Actor]  # they send the daemon commands, for ever
    followers: list[Actor]  # they only watch the daemon's cues, and do as told
    bin_scene: BinScene | None = None  # a bin that a cobot can pick from, unlike a photograph


class Pointer:
    """Plays an IMU's samples, and knows where the one now playing truly is."""

    def __init__(self, trail: Iterable[tuple[ImuSample, Position]]) -> None:
        self._trail = trail
        self._position: Position = None

    def samples(self) -> Iterator[ImuSample]:
        for sample, self._position in self._trail:  # noqa: B020
            yield sample

    def position(self) -> Position:
        return self._position


class Film:
    """A video file, a frame a call, over and over."""

    def __init__(self, path: Path) -> None:
        self._capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        if not self._capture.isOpened():
            raise InputError(f"{path} is missing, or is not a readable video")
        width, height = (int(self._capture.get(side)) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        check_pixels(width, height, path.name)

    def picture(self, t_s: float) -> Image:
        while (image := self._capture.read()[1]) is None:
            self._capture.set(cv2.CAP_PROP_POS_FRAMES, 0)
        return cast(Image, image)


def synthetic(seed: int = 0) -> Stage:
    pointer, wearer, bin_scene = Pointer(strokes(seed)), Wearer(seed), BinScene(seed)
    plate = Plate(touches(seed))
    return Stage(
        plate.frames(),
        pointer.samples(),
        (sample for sample, _ in wearer.gestures()),
        bin_scene.picture,
        ArmScene(seed).picture,
        models={"pick": "simulated", "points": "arm"},
        fix_point="fore_wrist",
        actors=[partial(send_fixes, pointer.position)],
        followers=[plate.follow_cues, partial(follow_cues, wearer)],
        bin_scene=bin_scene,
    )


def recorded(folder: Path) -> Stage:
    """Test recordings, which no shipped model has seen."""
    pointer = Pointer(cycle(_read_trail(_find(folder, "cursor/test/*.csv")[0])))
    wearer = RecordedWearer(_find(folder, "emg/armband/test/*.csv"))
    plate = Plate(cycle(list(read_frames(folder / "force/trial2.csv", labels=True))))
    bins = [read_image(path) for path in _find(folder, "pick/bins/*.png")]
    return Stage(
        plate.frames(),
        pointer.samples(),
        wearer.samples(),
        lambda t_s: bins[int(t_s / BIN_PICTURE_S) % len(bins)],
        Film(folder / "points/openfield/video.mp4").picture,
        models={"pick": "cylinders", "points": "openfield"},
        fix_point="snout",
        actors=[partial(send_fixes, pointer.position)],
        followers=[plate.follow_cues, partial(follow_cues, wearer)],
    )


def _find(folder: Path, pattern: str) -> list[Path]:
    if not (paths := sorted(folder.glob(pattern))):
        raise InputError(
            f"{folder} has no {pattern}; expected the folder that holds force, cursor, emg, pick and points"
        )
    return paths


def _read_trail(path: Path) -> list[tuple[ImuSample, Position]]:
    table = Table.read(path)
    positions = [None if isnan(x) else (x, y) for x, y in read_positions(table, ["x_mm", "y_mm"]).tolist()]
    return list(zip(read_imu(table), positions, strict=True))
