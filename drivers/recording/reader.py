"""Reads recordings, those that were cut off included."""

import struct
from base64 import b64decode
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, TypeVar, cast

import orjson
from mcap.exceptions import EndOfFile, McapError, RecordLengthLimitExceeded
from mcap.records import Attachment, Channel, DataEnd, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import StreamReader
from zstandard import ZstdError

from cellsense.core.errors import InputError
from cellsense.drivers.recording.format import FORMAT, IMAGE_SCHEMA_NAME, METADATA, MODEL, Entry
from cellsense.drivers.samples import Frame, Intrinsics, Sample

MAGIC = b"\x89MCAP0\r\n"

SampleT = TypeVar("SampleT", bound=Sample)


def is_recording(path: Path) -> bool:
    return bool(parts(path)) if path.is_dir() else path.suffix.lower() == ".mcap"


def parts(path: Path) -> list[Path]:
    return sorted(path.glob("[!.]*.mcap")) if path.is_dir() else [path]


def is_finished(part: Path) -> bool:
    with part.open("rb") as file:
        return file.seek(max(part.stat().st_size - len(MAGIC), 0)) > 0 and file.read() == MAGIC


def read_records(part: Path) -> Iterator[McapRecord]:
    """A part whose writer was killed ends at its last whole chunk. Damage in a finished part is an error."""
    try:
        with part.open("rb") as file:
            if not MAGIC.startswith(file.read(len(MAGIC))):
                raise InputError(f"{part} is not an MCAP file")
            file.seek(0)
            for record in StreamReader(file, validate_crcs=True).records:
                if isinstance(record, DataEnd):
                    return
                yield record
    except OSError as error:
        raise InputError(f"{part}: {error.strerror}") from None
    except InputError:
        raise
    except (EndOfFile, McapError, RecordLengthLimitExceeded, ZstdError, struct.error, ValueError) as error:
        if is_finished(part):
            raise InputError(f"{part} is damaged: {error}") from None


def read_entries(path: Path) -> Iterator[Entry]:
    for part in parts(path):
        schemas: dict[int, str] = {}
        channels: dict[int, Channel] = {}
        for record in read_records(part):
            match record:
                case Message():
                    channel = channels[record.channel_id]
                    yield Entry(channel.topic, record.log_time, record.data, schemas.get(channel.schema_id, ""))
                case Attachment() if record.name.endswith(MODEL):
                    yield Entry(record.name, record.log_time, record.data)
                case Schema():
                    schemas[record.id] = record.name
                case Channel():
                    if record.message_encoding != "json":
                        raise InputError(f"{part}: {record.topic} is in {record.message_encoding}; expected json")
                    channels[record.id] = record


def read_metadata(path: Path, key: str) -> Any:
    """One value of the record that opens each part."""
    for record in read_records(next(iter(parts(path)), path)):
        if isinstance(record, Metadata) and record.name == METADATA:
            if int(record.metadata["format"]) > FORMAT:
                raise InputError(f"{path} is in format {record.metadata['format']}, from a newer CellSense")
            return orjson.loads(record.metadata[key])
        if isinstance(record, Message):
            break
    raise InputError(f"{path} is not a CellSense recording")


def recorded_pipelines(path: Path) -> dict[str, dict[str, str]]:
    """By name: `kind`, `device`, and `companion` (empty for a pipeline itself)."""
    return cast(dict[str, dict[str, str]], read_metadata(path, "pipelines"))


def recorded_topics(path: Path) -> dict[str, str]:
    """Each topic's schema name."""
    return cast(dict[str, str], read_metadata(path, "topics"))


def schema_name(sample_type: type) -> str:
    return IMAGE_SCHEMA_NAME if sample_type is Frame else f"cellsense.{sample_type.__name__}"


def read_messages(path: Path, topic: str | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
    for entry in read_entries(path):
        if topic in (None, entry.topic) and not entry.topic.endswith(MODEL):
            yield entry.topic, orjson.loads(entry.data)


def read_samples(path: Path, sample_type: type[SampleT], topic: str | None = None) -> Iterator[SampleT]:
    """The samples of `topic`, or of the only topic that has this type."""
    topics = [name for name, schema in recorded_topics(path).items() if schema == schema_name(sample_type)]
    topic = topic or (topics[0] if len(topics) == 1 else None)
    if topic not in topics:
        found = ", ".join(topics) or "none"
        raise InputError(f"{path}: expected one topic of {sample_type.__name__} samples; found {found}")
    return (to_sample(entry, sample_type) for entry in read_entries(path) if entry.topic == topic)


def to_sample(entry: Entry, sample_type: type[SampleT]) -> SampleT:
    message = orjson.loads(entry.data)
    if entry.schema == IMAGE_SCHEMA_NAME:
        from cellsense.drivers.jpeg import from_depth_png, from_jpeg  # OpenCV is slow to import

        message["image"] = from_jpeg(b64decode(message["data"]))
        if "depth" in message:
            message["depth"] = from_depth_png(BytesIO(b64decode(message["depth"])))
            message["intrinsics"] = Intrinsics(**message["intrinsics"])
    names = sample_type.__dataclass_fields__
    return sample_type(**{name: value for name, value in message.items() if name in names})
