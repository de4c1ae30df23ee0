"""BioTac recordings as labs keep them: CSV, ROS logs, ROS bags and SynTouch's text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cellsense.core.errors import DeviceError, InputError
from cellsense.drivers.builders import TactileRows
from cellsense.drivers.ros.messages import ELECTRODE_COUNTS, Hand, parse
from cellsense.drivers.samples import TactileFrame
from cellsense.drivers.syntouch.protocol import TextParser
from cellsense.inference.bags import bag_messages, is_bag
from cellsense.inference.force.finger import DEAD_COUNTS, NOT_RAW, looks_tared
from cellsense.inference.force.rest import FULL_SCALE
from cellsense.inference.pipes import piped_samples
from cellsense.inference.table_text import arriving_text, read_rows_text
from cellsense.inference.tables import DESCRIPTION, Table

MIN_RATE_HZ = 2
ROWS_AT_ONCE = 500
UNIT_TOLERANCE = 0.05  # of a direction's length
DIRECTION_COLUMNS = ("dir_x", "dir_y", "dir_z")
PAC_COLUMN = re.compile(r"pac_?\d*")
HAND_TYPES = ("biotac_sensors/msg/BioTacHand", "sr_robot_msgs/msg/BiotacAll")
TEXT_LINE = re.compile(r"^[ \t]*[\d.]+(?:[ \t]+\d+){5,}[ \t]*$", re.MULTILINE)
LOG_ENTRY = re.compile(r"^\[[\w.]+\]\[[A-Z]+\] (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}):", re.MULTILINE)
LOG_FRAME = re.compile(
    r"\s*pdc:\s*(\d+)\s+electrode:\s*[(\[]([\d,\s]+)[)\]]\s*(?:z_dir:\s*\[(.*)\]\s*\]\s*)?", re.DOTALL
)


@dataclass(slots=True)
class LabelledFrame(TactileFrame):
    """A frame with the plate's normal in the finger's frame and the true contact, where they are known."""

    direction: Sequence[float] | None = None
    contact: bool | None = None


def read_frames(path: Path, *, labels: bool = False) -> Iterator[TactileFrame]:
    """A file's frames in order. With `labels` they are all `LabelledFrame`s, and a file without any is refused."""
    if is_bag(path):
        frames = _read_bag(path)
    else:
        frames = _read_pipe(path, labels) if path.is_fifo() else _read_whole(path, read_rows_text(path), labels)
    frame = None
    for frame in frames:
        if labels and not isinstance(frame, LabelledFrame):
            raise InputError(f"{path} has no true directions; expected a CSV with dir_x, dir_y, dir_z, or a ROS log")
        yield frame
    if frame is None:
        raise InputError(f"{path} holds no complete BioTac frame")


def _read_table(table: Table, labels: bool) -> Iterator[TactileFrame]:
    columns = TactileRows.required(table.header)
    table.require("t_s", *columns)
    _require_raw_counts(table, table.numbers(columns))
    counts = table.counts(columns, 0, FULL_SCALE)
    table.require_rate(seconds := table.times(), MIN_RATE_HZ)
    readings = seconds.tolist(), counts[:, 0].tolist(), _as_lists(counts[:, 1:])
    if not labels:
        return map(TactileFrame, *readings, _pac_counts(table))
    rows = zip(*readings, _directions(table), _contacts(table), strict=True)
    return (
        LabelledFrame(t_s, pdc, electrodes, direction=direction, contact=contact)
        for t_s, pdc, electrodes, direction, contact in rows
    )


def _as_lists(counts: NDArray[np.int64]) -> Iterator[list[int]]:
    """A few rows at a time, since lists take five times the array's memory."""
    for start in range(0, len(counts), ROWS_AT_ONCE):
        yield from counts[start : start + ROWS_AT_ONCE].tolist()


def _directions(table: Table) -> list[list[float] | None]:
    directions = table.numbers(DIRECTION_COLUMNS, blanks=True)
    lengths = np.linalg.norm(directions, axis=1)
    if (wrong := (abs(lengths - 1) > UNIT_TOLERANCE) & (lengths > 0)).any():
        row = int(wrong.argmax())
        raise table.error(row, f"dir_x, dir_y, dir_z has length {lengths[row]:.3g}; expected a unit vector")
    return [direction if length > 0 else None for direction, length in zip(directions.tolist(), lengths, strict=True)]


def _contacts(table: Table) -> list[bool | None]:
    contact = table.numbers(["contact"], blanks=True)[:, 0] if table.has("contact") else np.full(len(table), np.nan)
    if (wrong := ~np.isin(contact, (0, 1)) & np.isfinite(contact)).any():
        row = int(wrong.argmax())
        raise table.error(row, f"contact is {contact[row]:g}; expected 0, 1 or nothing")
    return [None if np.isnan(value) else bool(value) for value in contact]


def _pac_counts(table: Table) -> Iterable[Sequence[int]]:
    """The direction does not need them, so columns that are not raw counts only leave the vibration unknown."""
    if columns := [name for name in table.header if PAC_COLUMN.fullmatch(name)]:
        with suppress(InputError):
            return _as_lists(table.counts(columns, 0, FULL_SCALE))
    return [()] * len(table)


def _require_raw_counts(table: Table, values: NDArray[np.float64]) -> None:
    pressure = values[:, 0]
    if looks_tared(np.median(values, axis=0)):
        raise InputError(f"{table.path}: {NOT_RAW}")
    if np.ptp(pressure) > 0 and pressure.min() <= DEAD_COUNTS and np.median(pressure) < FULL_SCALE / 8:
        raise InputError(f"{table.path}: pdc is near zero, as if tared or in kPa; raw counts are needed")


def _read_log(path: Path, text: str) -> Iterator[TactileFrame]:
    entries = list(LOG_ENTRY.finditer(text))
    start, t_s = None, 0.0
    for entry, end in zip(entries, [*(entry.start() for entry in entries[1:]), len(text)], strict=True):
        body = text[entry.end() : end]
        if not body.lstrip().startswith("pdc:"):
            continue
        try:
            moment = datetime.fromisoformat(entry[1])
            start = start or moment
            t_s = max(t_s, (moment - start).total_seconds())  # the log's clock is the wall's, which may step back
            yield _log_frame(t_s, body)
        except ValueError as error:
            if end < len(text):  # the last entry may have been cut off
                raise InputError(f"{path}, row {text.count(chr(10), 0, entry.start()) + 1}: {error}") from None


def _log_frame(t_s: float, body: str) -> LabelledFrame:
    if not (found := LOG_FRAME.fullmatch(body)):
        raise ValueError("expected whole numbers under pdc: and electrode:, then optionally z_dir:")
    pdc, electrodes = int(found[1]), [int(value) for value in found[2].split(",")]
    if len(electrodes) not in ELECTRODE_COUNTS or max(pdc, *electrodes) > FULL_SCALE:
        raise ValueError(f"found {len(electrodes)} electrodes; expected 19 or 24, with counts up to {FULL_SCALE}")
    direction = [float(value) for value in re.split(r"[\[\]\s,]+", found[3]) if value] if found[3] else None
    if direction is not None and not (len(direction) == 3 and abs(np.linalg.norm(direction) - 1) < UNIT_TOLERANCE):
        raise ValueError("z_dir is not a unit vector")
    return LabelledFrame(t_s, pdc, electrodes, direction=direction)


def _is_syntouch_text(text: str) -> bool:
    described = DESCRIPTION.get().columns
    return not described and bool(TEXT_LINE.search(text, endpos=4096)) and "pdc" not in text[:4096].lower()


def _read_pipe(path: Path, labels: bool) -> Iterator[TactileFrame]:
    first = next(rest := arriving_text(path), "")
    pieces = chain([first], rest)
    if _is_syntouch_text(first):
        return _read_text(path, (line for piece in pieces for line in piece.splitlines(keepends=True)))
    return _read_whole(path, "".join(pieces), labels) if labels else piped_samples(path, pieces, TactileRows)


def _read_whole(path: Path, text: str, labels: bool) -> Iterator[TactileFrame]:
    if LOG_ENTRY.search(text, endpos=4096):
        return _read_log(path, text)
    if _is_syntouch_text(text):
        return _read_text(path, text.splitlines(keepends=True))
    return _read_table(Table.parse(path, text), labels)


def _read_text(path: Path, lines: Iterable[str]) -> Iterator[TactileFrame]:
    parser, several, past_banner = TextParser(), False, False
    for row, line in enumerate(lines, 1):
        past_banner = past_banner or bool(TEXT_LINE.match(line))
        if not past_banner:
            continue
        several = several or len(line.split()) > 6
        try:
            yield from _numbered(parser.feed(line), several)
        except DeviceError as error:
            if line.endswith("\n"):  # the last line may have been cut off
                raise InputError(f"{path}, row {row}: {error}") from None
    yield from _numbered(parser.flush(), several)


def _read_bag(path: Path) -> Iterator[TactileFrame]:
    first_topic = None
    for topic, t_s, message in bag_messages(path, HAND_TYPES):
        if topic != (first_topic := first_topic or topic):
            raise InputError(f"{path}: expected one topic of {' or '.join(HAND_TYPES)}; found {first_topic}, {topic}")
        try:
            hand = parse(Hand, message, topic)
        except DeviceError as error:
            raise InputError(f"{path} is not a usable ROS bag: {error}") from None
        frames = {at: finger.frame(t_s, hand.header.stamp_s) for at, finger in hand.fingers.items()}
        yield from _numbered(frames, len(hand.sockets) > 1)
    if not first_topic:
        raise InputError(f"{path}: expected one topic of {' or '.join(HAND_TYPES)}; found none")


def _numbered(frames: Mapping[int, TactileFrame], several: bool) -> Iterator[TactileFrame]:
    for position, frame in frames.items():
        frame.finger = position if several else None
        yield frame
