"""Writes a recording's parts, in a process of its own. If the daemon is killed, it still finishes the file."""

import fcntl
import io
import os
import shutil
import signal
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from mcap.records import Attachment, Channel, Message, Metadata, Schema
from mcap.writer import Writer

from cellsense.app.files import move_durably, size_bytes
from cellsense.app.recording.quota import users_parts
from cellsense.core.encoding import to_json
from cellsense.core.process import die_with_parent
from cellsense.drivers.recording.format import FORMAT, METADATA, EncodedFrame, image_message
from cellsense.drivers.recording.reader import is_finished, parts, read_records
from cellsense.drivers.samples import FrameNotice
from cellsense.inference.archives import pack

FLUSH_EVERY_S = 0.4  # with the recorder's batches, at most a second is at risk
SPARE_DISK_BYTES = 32 << 20  # left free, so that calibrations and attempts can still be stored


@dataclass(frozen=True, slots=True)
class Plan:
    folder: Path
    schemas: dict[str, tuple[str, dict[str, Any]]]  # by topic
    pipelines: dict[str, dict[str, str]]
    quota_bytes: int
    drop_oldest: bool


@dataclass(frozen=True, slots=True)
class Progress:
    part_bytes: int
    total_bytes: int
    missed_frames: int


class Part:
    def __init__(self, plan: Plan, number: int) -> None:
        self.path = plan.folder / f"part-{number:05d}.mcap"
        self.file = self.path.open("xb")
        fcntl.flock(self.file, fcntl.LOCK_EX)
        self.writer = Writer(self.file)
        self.writer.start(library="cellsense")
        topics = {topic: name for topic, (name, _) in plan.schemas.items()}
        facts = {"format": FORMAT, "pipelines": plan.pipelines, "topics": topics}
        self.writer.add_metadata(METADATA, {key: to_json(value).decode() for key, value in facts.items()})
        self.channels = {
            topic: self.writer.register_channel(
                topic, "json", self.writer.register_schema(name, "jsonschema", to_json(schema))
            )
            for topic, (name, schema) in plan.schemas.items()
        }

    def flush(self) -> None:
        self.writer.flush()
        os.fdatasync(self.file)

    def close(self) -> None:
        if self.file.closed:  # the next part could not be begun, and that error must not be hidden
            return
        with self.file:
            self.writer.finish()
            self.file.flush()
            os.fsync(self.file)


class Recording:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.parts = 1
        self.part = Part(plan, 1)
        self.missed_frames = 0
        self._earlier_bytes = 0  # this recording's finished parts
        self._other_bytes = size_bytes(*self._other_parts())

    def write(self, topic: str, time_ns: int, content: Any) -> None:
        match content:
            case bytes():
                self.part.writer.add_message(self.part.channels[topic], time_ns, content, time_ns)
            case FrameNotice():
                self._write_frame(topic, time_ns, content)
            case EncodedFrame():
                self.write(topic, time_ns, image_message(topic, content, time_ns))
            case Path():
                self.part.writer.flush()  # an attachment is written at once, and must not overtake earlier messages
                self._make_room(len(archive := pack(content)))
                self.part.writer.add_attachment(time_ns, time_ns, topic, "application/zip", archive)
            case None:
                self._rotate()

    def flush(self) -> Progress:
        before = self.part.file.tell()
        self.part.flush()
        size = self.part.file.tell()
        self._make_room(2 * (size - before) + len(self.plan.schemas) * 4096)  # the next flush, and the summary
        return Progress(size, self._earlier_bytes + size, self.missed_frames)

    def _write_frame(self, topic: str, time_ns: int, notice: FrameNotice) -> None:
        from cellsense.drivers.recording.frames import read_for_recording

        if encoded := read_for_recording(notice):
            self.write(topic, time_ns, encoded)
        else:
            self.missed_frames += 1

    def _rotate(self) -> None:
        self.part.close()
        self._earlier_bytes += self.part.path.stat().st_size
        self.parts += 1
        self.part = Part(self.plan, self.parts)
        self._other_bytes = size_bytes(*self._other_parts())

    def _other_parts(self) -> list[Path]:
        """Everything under the quota but the open part."""
        return [part for part in users_parts(self.plan.folder.parent) if part != self.part.path]

    def _make_room(self, needed_bytes: int) -> None:
        if shutil.disk_usage(self.plan.folder).free < SPARE_DISK_BYTES + needed_bytes:
            raise OSError("the disk is full")
        while self._other_bytes + self.part.file.tell() + needed_bytes > self.plan.quota_bytes:
            others = self._other_parts()
            counted, self._other_bytes = self._other_bytes, size_bytes(*others)
            if self._other_bytes < counted:  # someone has removed recordings meanwhile
                continue
            if not (self.plan.drop_oldest and others):
                quota = f"{self.plan.quota_bytes / (1 << 20):g} MB"
                raise OSError(f"recordings have reached their quota of {quota}; remove some, or raise quota_mb")
            oldest = min(others, key=lambda part: part.stat().st_mtime_ns)
            oldest.unlink()
            if not parts(oldest.parent):
                shutil.rmtree(oldest.parent, ignore_errors=True)


def write_recording(connection: Connection, plan: Plan) -> None:
    """Takes lists of items until it gets None. Sends `Progress` after each flush, and last an error's text or None."""
    die_with_parent(False)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the daemon's going closes the connection, which ends this
    try:
        recording, flushed_s = Recording(plan), 0.0
        try:
            connection.send(recording.flush())
            while (batch := connection.recv()) is not None:
                for item in batch:
                    recording.write(*item)
                if time.monotonic() - flushed_s > FLUSH_EVERY_S:
                    flushed_s, progress = time.monotonic(), recording.flush()
                    with suppress(ConnectionError):  # what a killed daemon had sent is still to be read
                        connection.send(progress)
        finally:
            recording.part.close()
    except OSError as error:
        connection.send(error.strerror or str(error))
    else:
        with suppress(ConnectionError):
            connection.send(None)


def repair(folder: Path) -> None:
    """Give an index and an end to each part whose writer was killed, so that other programs open it too."""
    for part in folder.glob("*/*.mcap"):
        with part.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # the last daemon's writer may still be finishing it
            if is_finished(part):
                continue
            draft, ended_ns = part.with_name(".repair"), part.stat().st_mtime_ns
            try:
                with draft.open("wb") as file:
                    _copy_records(part, file)
                move_durably(draft, part)
            finally:
                draft.unlink(missing_ok=True)
            for path in part, part.parent:  # listings give this as the recording's end
                os.utime(path, ns=(ended_ns, ended_ns))


def _copy_records(part: Path, file: io.BufferedWriter) -> None:
    writer = Writer(file)
    writer.start(library="cellsense")
    for record in read_records(part):  # ids are given out in order, so they come out as they were
        match record:
            case Schema():
                writer.register_schema(record.name, record.encoding, record.data)
            case Channel():
                writer.register_channel(record.topic, record.message_encoding, record.schema_id)
            case Message():
                writer.add_message(record.channel_id, record.log_time, record.data, record.publish_time)
            case Metadata():
                writer.add_metadata(record.name, record.metadata)
            case Attachment():
                writer.flush()
                writer.add_attachment(record.create_time, record.log_time, record.name, record.media_type, record.data)
    writer.finish()
