"""Which numbers each result and command becomes, and in which order. Text, socket and registers all follow this."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, Literal

from pydantic import BaseModel

from cellsense.app.links.codes import INTENTS, PICK_RESULTS, VERDICTS, Status, legend
from cellsense.app.workflows.pick.messages import NextReply, OutcomeReply
from cellsense.core.commands import Done
from cellsense.inference.cursor.messages import FixReply
from cellsense.inference.pipeline import Fields

MAX_AGE_MS = 2**15 - 1  # so that it reads the same signed and unsigned
MAX_MAGNITUDE = 1e9

Reader = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class Value:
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


def word(name: str, words: dict[str, int]) -> Value:
    return Value(name, "INT", legend(words), words=words)


@dataclass(frozen=True, slots=True)
class Layout:
    """A result: `HEADER`, then `values`, then `item` for each entry of its list."""

    values: Values
    list_key: str = ""
    item: Values = ()

    def numbers(self, result: Fields, age_ms: float) -> tuple[list[float], list[list[float]]]:
        """The header with the values, and the items."""
        status = Status[result["status"]]
        values: list[float] = [0] * len(self.values)
        items = []
        if status is Status.ok:
            values = [value.of(result) for value in self.values]
            items = [[value.of(entry) for value in self.item] for entry in result.get(self.list_key, ())]
            if not all(abs(number) < MAX_MAGNITUDE for row in (values, *items) for number in row):  # NaN too
                return self.numbers(result | {"status": "fault"}, age_ms)
        return [status, min(round(age_ms), MAX_AGE_MS), result["seq"] % 2**31, *values], items


@dataclass(frozen=True, slots=True)
class Call:
    """A command. Its reply is `STATUS`, then `reply`."""

    kind: str
    model: type[BaseModel] = Done  # of the reply
    arguments: Values = ()
    optional: Values = ()
    reply: Values = ()

    def numbers(self, status: Status, fields: Fields) -> list[float]:
        """Without `ok`, `fields` may be the request: only its id is kept, for the caller to recognise."""
        return [status, *(v.of(fields) if status is Status.ok or v.type == "DINT" else 0 for v in self.reply)]


def _at(*path: str | int) -> Reader:
    return lambda fields: reduce(getitem, path, fields)


def _best(*path: str | int) -> Reader:
    return lambda result: reduce(getitem, path, result["candidates"][0]) if result["candidates"] else None


STATUS = Value("status", "INT", "A status code; 1 is ok")
HEADER = (
    STATUS,
    Value("age_ms", "INT", f"Since the result was made, up to {MAX_AGE_MS}"),
    Value("seq", "DINT", "Counts the results"),
)
REQUEST_ID = Value("request_id", "DINT", "The controller's own number for this request")
PICK_ID = Value("pick_id", "DINT", "Names the pick in `outcome`")
PICK_RESULT = word("result", PICK_RESULTS)
INTENT = word("intent", INTENTS)

RESULTS = {
    "force": Layout(
        (
            Value("contact", "INT", "1 while something touches the finger"),
            real(
                "direction_x",
                "Unit vector to the force's source: toward the wrist",
                4,
                _at("direction", 0),
            ),
            real("direction_y", "Toward electrodes 11-16", 4, _at("direction", 1)),
            real("direction_z", "Out of the pad", 4, _at("direction", 2)),
            real("pressure_kpa", "Above rest", 3),
        )
    ),
    "cursor": Layout(
        (
            Value("moving", "INT", "1 while the hand moves"),
            real("x_mm", "Position", 2, _at("position_mm", 0)),
            real("y_mm", "Position", 2, _at("position_mm", 1)),
            real("x_px", "On the screen, from the left", 1, _at("screen_px", 0)),
            real("y_px", "On the screen, from the top", 1, _at("screen_px", 1)),
            real("uncertainty_mm", "Expected distance from the true position", 2),
        )
    ),
    "pick": Layout(
        (
            Value("candidates", "INT", "How many; the best follows", lambda result: len(result["candidates"])),
            Value("located", "INT", "1 if it has millimetres", lambda result: _best("x_mm")(result) is not None),
            real("x_px", "In the picture", 1, _best("pixel", 0)),
            real("y_px", "In the picture", 1, _best("pixel", 1)),
            real("score", "Chance of success, 0 to 1", 4, _best("score")),
            real("x_mm", "For display only: move by `next`", 2, _best("x_mm")),
            real("y_mm", "For display only", 2, _best("y_mm")),
        )
    ),
    "emg": Layout((INTENT, *(real(f"p_{name}", "Probability", 4, _at("probabilities", name)) for name in INTENTS))),
    "emg.generated": Layout(
        (INTENT, Value("count", "INT", "How many rows follow", lambda result: len(result["samples"]))),
        "samples",
        tuple(real(f"emg{index}", "Envelope", 1, _at(index)) for index in range(8)),
    ),
    "points": Layout(
        (
            Value("plausible", "INT", "1 if the subject can take this placement"),
            Value("count", "INT", "How many points follow, in the model's order", lambda result: len(result["points"])),
        ),
        "points",
        (
            real("x_px", "In the picture; a guess unless visible", 2, _at("x")),
            real("y_px", "In the picture", 2, _at("y")),
            real("confidence", "0 to 1", 3),
            Value("visible", "INT", "1 if seen"),
        ),
    ),
}

# `outcome` comes before `next`: a PLC that triggers both in one write must not be sent to the spot that just failed.
CALLS = {
    "outcome": Call(
        "pick",
        OutcomeReply,
        arguments=(PICK_ID, PICK_RESULT),
        optional=(real("contact_z_mm", "The height at which the cup touched", 2),),
        reply=(PICK_ID, PICK_RESULT),
    ),
    "next": Call(
        "pick",
        NextReply,
        arguments=(REQUEST_ID,),
        reply=(
            REQUEST_ID,
            PICK_ID,
            real("x_mm", "In the robot's base frame", 2),
            real("y_mm", "In the robot's base frame", 2),
            real("z_start_mm", "Move over the spot at this height, then descend", 2),
            real("z_limit_mm", "Give up at this height", 2),
            real("score", "Chance of success, 0 to 1", 4),
        ),
    ),
    "tare": Call("force"),
    "recenter": Call("cursor"),
    "fix": Call(
        "cursor",
        FixReply,
        arguments=(real("x_mm", "The true position", 2), real("y_mm", "The true position", 2)),
        reply=(word("verdict", VERDICTS), real("miss_mm", "From the estimate", 2)),
    ),
}
