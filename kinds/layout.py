"""Which numbers each result and command becomes, and in which order. Text, socket and registers all follow this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from cellsense.kinds.codes import Status, legend

MAX_AGE_MS = 2**15 - 1  # so that it reads the same signed and unsigned
MAX_MAGNITUDE = 1e9

Fields = dict[str, Any]
Reader = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Value:
    """One number. On the cobot socket, one whose name ends in `_mm` is in metres."""

    name: str
    type: Literal["INT", "DINT", "REAL"]  # as a PLC calls them
    meaning: str
    read: Reader | None = None  # by default, the field of the same name
    decimals: int = 0
    words: dict[str, int] | None = None  # for a field that is a word

    def of(self, fields: Any) -> float:
        found = self.read(fields) if self.read else fields.get(self.name)
        return (self.words.get(str(found)) if self.words else found) or 0


Values = tuple[Value, ...]


def real(name: str, meaning: str, decimals: int, read: Reader | None = None) -> Value:
    return Value(name, "REAL", meaning, read, decimals)


def word(name: str, words: dict[str, int], read: Reader | None = None) -> Value:
    return Value(name, "INT", legend(words), read, words=words)


def known(name: str, meaning: str, field: str) -> Value:
    """A null reads 0, which is a valid angle or height. This tells the two apart."""
    return Value(name, "INT", meaning, lambda fields: fields.get(field) is not None)


@dataclass(frozen=True, slots=True)
class Layout:
    """A result: `HEADER`, then `values`, then `item` for each entry of its list."""

    values: Values
    list_key: str | Reader = ""  # the list's field, or a function that makes its entries
    item: Values = ()
    extra: Values = ()
    """For a result without a list: what only the long form has, since controllers read a fixed count of numbers."""
    sequel: "Layout | None" = None
    """For a result with a list: its long form, with values and a list of its own. Its registers follow the list's."""

    def long(self) -> "Layout":
        return self.sequel or replace(self, values=self.values + self.extra, extra=())

    def numbers(self, result: Fields, age_ms: float) -> tuple[list[float], list[list[float]]]:
        """The header with the values, and the items."""
        status = Status[result["status"]]
        values: list[float] = [0] * len(self.values)
        items = []
        if status is Status.ok:
            values = [value.of(result) for value in self.values]
            entries = self.list_key(result) if callable(self.list_key) else result.get(self.list_key)
            items = [[value.of(entry) for value in self.item] for entry in entries or ()]
            if not all(abs(number) < MAX_MAGNITUDE for row in (values, *items) for number in row):  # NaN too
                return self.numbers(result | {"status": "fault"}, age_ms)
        return [status, min(round(age_ms), MAX_AGE_MS), result["seq"] % 2**31, *values], items


@dataclass(frozen=True, slots=True)
class Call:
    """A command. Its reply is `STATUS`, then `reply`."""

    arguments: Values = ()
    optional: Values = ()
    reply: Values = ()
    extra: Values = ()
    """What only the long form of the reply has."""
    modbus: Literal["handshake", "standing", "none"] = "handshake"
    """`standing` is for a question without arguments: its reply always stands in the registers, with no trigger."""

    def long(self) -> "Call":
        return replace(self, reply=self.reply + self.extra, extra=())

    def numbers(self, status: Status, fields: Fields) -> list[float]:
        """Without `ok`, `fields` may be the request: only its id is kept, for the caller to recognise."""
        ok = status is Status.ok
        return [status, *(value.of(fields) if ok or value.type == "DINT" else 0 for value in self.reply)]


def at(*path: str | int) -> Reader:
    """Reads a nested field, such as `at("direction", 0)`. Whatever lies in a null is null."""

    def read(found: Any) -> Any:
        for key in path:
            if found is None:
                return None
            found = found[key]
        return found

    return read


STATUS = Value("status", "INT", "A status code; 1 is ok")
HEADER = (
    STATUS,
    Value("age_ms", "INT", f"Since the result was made, up to {MAX_AGE_MS}"),
    Value("seq", "DINT", "Counts the results"),
)
REQUEST_ID = Value("request_id", "DINT", "The controller's own number for this request")
