"""Works on files from Python, with no daemon."""

from collections.abc import Iterator
from contextvars import copy_context
from pathlib import Path
from typing import Any, Self

import orjson

from cellsense.core.encoding import to_json
from cellsense.core.errors import InputError
from cellsense.drivers.columns import Description
from cellsense.drivers.recording.reader import read_messages, recorded_pipelines, recorded_topics
from cellsense.inference.infer import infer_file
from cellsense.inference.tables import DESCRIPTION


def infer(
    kind: str,
    path: str | Path,
    model: str | Path | None = None,
    *,
    name: str | None = None,
    finger: int | None = None,
    columns: str | None = None,
    rate: float | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield one result for each row or picture, in order: the dictionaries that `cellsense infer` prints.

    `model` is a model folder or a shipped model's name. A recording is replayed with its own settings, commands and
    models, unless `model` replaces those; `name` chooses among its pipelines. `finger` chooses one of a hand's.
    `columns` and `rate` describe a table as the options `--columns` and `--rate` do.
    Raises `InputError`, with the cause, for input that cannot be used.
    """
    context = copy_context()  # its own, so that two files can be read side by side
    context.run(DESCRIPTION.set, Description.parse(columns, rate))
    results = infer_file(kind, Path(path), model, name, finger)
    while result := context.run(next, results, None):
        yield orjson.loads(to_json(result))  # plain lists and numbers, where a pipeline gave arrays


class Recording:
    """Iterating over it gives every message, in the order in which they happened. It keeps no file open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.topics = list(recorded_topics(path))
        """Every topic that was recorded."""
        self.pipelines = {name: facts["kind"] for name, facts in recorded_pipelines(path).items()}
        """The kind of each recorded pipeline, by name. `cellsense.infer` replays them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return self.messages()

    def messages(self, topic: str | None = None) -> Iterator[dict[str, Any]]:
        """The messages of one topic, or of all, as they were on the WebSocket. A picture is base64 JPEG in `data`."""
        if topic not in (None, *self.topics):
            raise InputError(f"{self.path.name} has no topic {topic!r}; expected one of {', '.join(self.topics)}")
        return ({"topic": name, **message} for name, message in read_messages(self.path, topic))


def open_recording(path: str | Path) -> Recording:
    """Open a recording's folder, or one of its MCAP files. Raises `InputError` for anything else."""
    return Recording(Path(path))
