"""`?format=text`: results and replies as one line of values between commas, a numeric status first."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from cellsense.app.hub import Topic
from cellsense.app.runners.base import Runners
from cellsense.core.errors import InputError
from cellsense.kinds.codes import Status, error_status
from cellsense.kinds.layout import HEADER, STATUS, Call, Layout, Values
from cellsense.kinds.registry import find_kind

MAX_MESSAGE_CHARACTERS = 240  # a PLC's string holds 254


def layout_of(runners: Runners, topic: str) -> Layout:
    name, _, companion = topic.partition(".")
    if companion and name in runners and (event := find_kind(runners[name].cls.kind).event_types().get(companion)):
        return Layout(event.values)
    if topic not in (runner.name for runner in runners.with_companions()):
        raise InputError(f"{topic[:80]} is not a pipeline's result, so it comes only as JSON")
    return find_kind(runners[name].cls.kind).result_layout(companion)


def call_of(runners: Runners, path: str) -> Call | None:
    """How the command at this path is laid out, if controllers can send it."""
    match path.split("/"):
        case ["pipelines", name, verb] if name in runners:
            return find_kind(runners[name].cls.kind).calls.get(verb)
    return None


def digits(values: Values, numbers: Sequence[float], metres: bool = False) -> str:
    """Plain decimals: no controller can be trusted to read an exponent."""
    return ",".join(
        f"{number / 1000:z.{value.decimals + 3}f}"
        if metres and value.name.endswith("_mm")
        else f"{number:z.{value.decimals}f}"
        for value, number in zip(values, numbers, strict=True)
    )


def flat_result(runners: Runners, topic: Topic, long: bool) -> str:
    layout = layout_of(runners, topic.name)
    layout = layout.long() if long else layout
    numbers, items = layout.numbers(topic.latest, topic.age_ms())
    return ",".join([digits(HEADER + layout.values, numbers), *(digits(layout.item, item) for item in items)]) + "\n"


def flat_reply(reply: BaseModel, call: Call | None, long: bool) -> str:
    """A command that controllers are not expected to send gives its reply's fields in their documented order."""
    fields = reply.model_dump(mode="json")
    status = reply_status(fields)
    if call:
        call = call.long() if long else call
        return digits((STATUS, *call.reply), call.numbers(status, fields)) + "\n"
    if not long:
        _drop_long_only(reply, fields)
    fields.pop("status", None)
    return ",".join([str(status), *_flattened(fields)]) + "\n"


def flat_error(http_code: int, message: str) -> str:
    return f"{error_status(http_code)},{_quoted(message[:MAX_MESSAGE_CHARACTERS])}\n"


def reply_status(fields: dict[str, Any]) -> Status:
    return Status.__members__.get(str(fields.get("status")), Status.ok)


def _drop_long_only(value: object, dumped: Any) -> None:
    if isinstance(value, BaseModel):
        for name in getattr(value, "long_only", ()):
            del dumped[name]
        for name in dumped:
            _drop_long_only(getattr(value, name), dumped[name])
    elif isinstance(value, list):
        for item, dumped_item in zip(value, dumped, strict=True):
            _drop_long_only(item, dumped_item)


def _flattened(value: object) -> Iterator[str]:
    match value:
        case dict():
            for each in value.values():
                yield from _flattened(each)
        case list():
            yield str(len(value))
            for each in value:
                yield from _flattened(each)
        case str():
            yield _quoted(value)
        case float():
            yield f"{value:z.6f}"
        case int():
            yield f"{value:d}"
        case _:
            yield ""


def _quoted(text: str) -> str:
    return '"' + " ".join(text.split()).replace('"', '""') + '"'
