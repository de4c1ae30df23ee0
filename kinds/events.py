"""The edges that a kind declares: what in its results makes an event, and which numbers the event carries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from cellsense.kinds.codes import Status
from cellsense.kinds.layout import Fields, Reader, Value, Values, at

Report = Callable[[str, Fields], object]  # takes an event's name and its fields
Detector = Callable[[Fields], None]  # takes each result of one pipeline, in order

DURATION = Value("duration_ms", "DINT", "How long it lasted")
INTERRUPTED = Value("interrupted", "INT", "1 if it ended because the status left ok")


@dataclass(frozen=True, slots=True)
class EventType:
    """An event as the polling links show it. Each value reads the event's field of the same name."""

    name: str
    meaning: str
    values: Values

    @classmethod
    def of(cls, name: str, meaning: str, *values: Value) -> "EventType":
        plain = (Value(each.name, each.type, each.meaning, None, each.decimals, each.words) for each in values)
        return cls(name, meaning, tuple(plain))


class Edge(ABC):
    @abstractmethod
    def types(self) -> list[EventType]: ...

    @abstractmethod
    def detector(self, report: Report) -> Detector | None:
        """A new function that follows one pipeline's results. It sees every result, so it must be quick."""


@dataclass(frozen=True, slots=True)
class Reported(Edge):
    """An event that no result shows. The workflow sends it with `hub.report`."""

    name: str
    meaning: str
    values: Values = ()

    def types(self) -> list[EventType]:
        return [EventType.of(self.name, self.meaning, *self.values)]

    def detector(self, report: Report) -> None:
        return None


@dataclass(frozen=True, slots=True)
class FieldEdge(Edge):
    """One event, found in what `read` takes from each result. It carries the `values` of the result that shows it."""

    name: str
    meaning: str
    read: Reader
    values: Values = ()

    def types(self) -> list[EventType]:
        return [EventType.of(self.name, self.meaning, *self.values)]


class Change(FieldEdge):
    """A field takes another value. The event has `from` and `to`; after a status other than ok, `from` is null."""

    def detector(self, report: Report) -> Detector:
        before = None

        def follow(result: Fields) -> None:
            nonlocal before
            if result["status"] != "ok":
                before = None
            elif (now := self.read(result)) != before:
                report(self.name, {"t_s": result["t_s"], "from": before, "to": now} | _read(self.values, result))
                before = now

        return follow


class Rise(FieldEdge):
    """A counter in the result goes up: one event for each step. What it counted without an ok result is left out."""

    def detector(self, report: Report) -> Detector:
        before: int | None = None

        def follow(result: Fields) -> None:
            nonlocal before
            now = self.read(result) if result["status"] == "ok" else None
            if now is not None and before is not None:
                for _ in range(before, now):
                    report(self.name, {"t_s": result["t_s"]} | _read(self.values, result))
            before = now

        return follow


@dataclass(frozen=True, slots=True)
class Span(Edge):
    """Something that lasts while `read` is true. It also ends, `interrupted`, when the status leaves ok."""

    began: str | None
    ended: str
    """The names of its two events. It may do without the first."""
    meaning: str
    read: Reader
    values: Values = ()
    """Read from its first result, for the first event."""
    peaks: Values = ()
    changes: Values = ()
    """For the second event: the largest values, and the differences between its end and its beginning."""
    hold_s: float = 0.0
    """A beginning or an end counts only once it has lasted this long."""
    counts_if: Callable[[Fields], bool] | None = None
    """For a span without a first event: whether the second, with these fields, is worth sending."""

    def types(self) -> list[EventType]:
        span = f"a time in which {self.meaning}"
        end = EventType.of(self.ended, f"The end of {span}", DURATION, INTERRUPTED, *self.peaks, *self.changes)
        return [EventType.of(self.began, f"The start of {span}", *self.values), end] if self.began else [end]

    def detector(self, report: Report) -> Detector:
        return _SpanDetector(self, report).follow


class _SpanDetector:
    def __init__(self, span: Span, report: Report) -> None:
        self._span, self._report = span, report
        self._first: Fields | None = None  # the first and the newest result of the span in progress
        self._newest: Fields = {}
        self._turning: Fields | None = None  # the first result of a beginning or an end that has yet to hold
        self._peaks: list[float] = []

    def follow(self, result: Fields) -> None:
        if result["status"] != "ok":
            if self._first:
                self._end(self._first, self._turning or self._newest, interrupted=True)
            self._turning = None
            return
        active = bool(self._span.read(result))
        if active:
            self._note(result)
        if active == (self._first is not None):
            self._turning = None
            return
        turning = self._turning = self._turning or result
        if abs(result["t_s"] - turning["t_s"]) >= self._span.hold_s:
            self._turning = None
            if self._first:
                self._end(self._first, turning, interrupted=False)
            else:
                self._begin(turning)

    def _note(self, result: Fields) -> None:
        now = [value.of(result) for value in self._span.peaks]
        self._peaks = list(map(max, self._peaks, now)) if self._first or self._turning else now
        self._newest = result

    def _begin(self, first: Fields) -> None:
        self._first = first
        if self._span.began:
            self._report(self._span.began, {"t_s": first["t_s"]} | _read(self._span.values, first))

    def _end(self, first: Fields, last: Fields, interrupted: bool) -> None:
        span, self._first = self._span, None
        duration_ms = max(round((last["t_s"] - first["t_s"]) * 1000), 0)
        fields = {"t_s": last["t_s"], DURATION.name: duration_ms, INTERRUPTED.name: interrupted}
        fields |= {value.name: peak for value, peak in zip(span.peaks, self._peaks, strict=True)}
        fields |= {value.name: round(value.of(last) - value.of(first), value.decimals) for value in span.changes}
        if span.counts_if is None or span.counts_if(fields):
            self._report(span.ended, fields)


class StatusChange(Edge):
    """Every pipeline has this one."""

    def types(self) -> list[EventType]:
        codes = {status.name: status.value for status in Status}
        values = (Value(name, "INT", "A status code", words=codes) for name in ("from", "to"))
        return [EventType.of("status_changed", "The result's status changes", *values)]

    def detector(self, report: Report) -> Detector:
        before = None

        def follow(result: Fields) -> None:
            nonlocal before
            if (now := result["status"]) != before:
                fields = {"t_s": result["t_s"], "from": before, "to": now, "detail": result.get("detail")}
                report("status_changed", fields)
                before = now

        return follow


def derive_edges(result: Any) -> Iterator[Edge]:
    """For a kind that declares none: a span for each flag of its `Result`, and a change for each choice of words."""
    for name, field in result.model_fields.items():
        if field.annotation is bool:
            yield Span(f"{name}_began", f"{name}_ended", f"`{name}` is true", at(name))
        elif get_origin(field.annotation) is Literal:
            codes = {str(word): code for code, word in enumerate(get_args(field.annotation), 1)}
            value = Value("to", "INT", f"As `{name}` in the result", at(name), words=codes)
            yield Change(f"{name}_changed", f"`{name}` changes", at(name), (value,))


def _read(values: Values, result: Fields) -> Fields:
    """As the result has them: a word stays a word, and a null stays null."""
    return {value.name: value.read(result) if value.read else result.get(value.name) for value in values}
