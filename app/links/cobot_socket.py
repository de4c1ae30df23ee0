"""Answers each line with numbers in brackets, for URScript's `socket_read_ascii_float`. Lengths are in metres."""

import asyncio
from collections.abc import Sequence
from functools import partial

from cellsense.app.dispatch import Dispatcher
from cellsense.app.hub import Hub
from cellsense.app.links.calls import Answer, call_command
from cellsense.app.links.flat import call_of, digits, layout_of
from cellsense.app.links.listener import MAX_REQUEST_BYTES, Client, ClientRefused, Listener
from cellsense.app.links.settings import SocketSettings
from cellsense.app.runners.base import Runners
from cellsense.core.commands import Caller
from cellsense.core.errors import InputError
from cellsense.inference.pipeline import Fields
from cellsense.kinds.codes import Status
from cellsense.kinds.layout import HEADER, STATUS, Call, Value, Values
from cellsense.kinds.registry import installed_calls

ANSWER_WITHIN_S = 1.7  # the robot gives up after 2 s
LONG = "_long"  # after a verb, asks for the long form of its reply


class CobotSocket(Listener):
    name = "socket"

    def __init__(self, settings: SocketSettings, hub: Hub, runners: Runners, commands: Dispatcher) -> None:
        super().__init__(settings)
        self._hub, self._runners, self._commands = hub, runners, commands
        self._running: dict[str, asyncio.Task[Answer]] = {}

    async def handle(self, client: Client) -> None:
        while True:
            line = await client.reader.readexactly(1)  # the deadline runs from the first byte
            deadline_s = asyncio.get_running_loop().time() + ANSWER_WITHIN_S
            try:
                if line != b"\n":
                    async with asyncio.timeout_at(deadline_s):
                        line += await client.reader.readuntil()
            except (TimeoutError, asyncio.LimitOverrunError):
                # Part of a line is never carried out: `outcome 12` may be the start of `outcome 123`.
                await self.answer(client, _bracketed((STATUS,), [Status.bad_request]))
                raise ClientRefused(f"no newline in {MAX_REQUEST_BYTES} bytes; use socket_send_line") from None
            if b" HTTP/" in line:  # or any web page could post commands to this port
                raise ClientRefused("this port does not speak HTTP")
            if words := line.decode("ascii", "replace").replace(",", " ").split():
                await self.answer(client, await self._reply(self.caller(client), words, deadline_s))
            else:
                await asyncio.sleep(0)  # a flood of blank lines must not hold up the sensors

    async def _reply(self, caller: Caller, words: list[str], deadline_s: float) -> bytes:
        pipeline, _, verb = words[0].rpartition("/")
        long, verb = verb.lower().endswith(LONG), verb.lower().removesuffix(LONG)
        takers = {name: call for name in self._runners if (call := call_of(self._runners, f"pipelines/{name}/{verb}"))}
        if not pipeline and len(takers) == 1:
            (pipeline,) = takers
        # Even a refusal has the length that is expected.
        if call := takers.get(pipeline) or installed_calls().get(verb):
            call = call.long() if long else call
            status, fields = await self._call(caller, call, pipeline, verb, words[1:], deadline_s)
            return _bracketed((STATUS, *call.reply), call.numbers(status, fields))
        if verb == "ping":
            return _bracketed((STATUS,), [Status.ok])
        if verb == "get" and len(words) > 1:
            return self._result(words[1], words[2:], long)
        self.last_error = (
            f"expected ping, get NAME or one of {', '.join(installed_calls())}; found {' '.join(words)[:40]!r}"
        )
        return _bracketed((STATUS,), [Status.bad_request])

    def _result(self, name: str, words: list[str], long: bool) -> bytes:
        """The robot reads at most 30 numbers, and must know how many: so a list comes one item at a time."""
        try:
            layout = layout_of(self._runners, name)
        except InputError as error:
            self.last_error = str(error)
            return _bracketed((STATUS,), [Status.not_found])
        layout = layout.long() if long else layout
        topic, values = self._hub.topic(name), HEADER + layout.values + layout.item
        numbers, items = layout.numbers(topic.latest, topic.age_ms())
        if words and not (layout.item and len(words) == 1 and words[0].isdigit()):
            numbers = [Status.bad_request]
        elif items:
            position = int(words[0]) if words else 1
            numbers = numbers + items[position - 1] if 1 <= position <= len(items) else [Status.not_found]
        return _bracketed(values, numbers + [0] * (len(values) - len(numbers)))

    async def _call(
        self, caller: Caller, call: Call, pipeline: str, verb: str, words: list[str], deadline_s: float
    ) -> Answer:
        try:
            arguments = _arguments(call, words)
        except ValueError as error:
            self.last_error = f"{verb}: {error}"
            return Status.bad_request, {}
        if not pipeline:
            self.last_error = f"{verb}: the cell has no pipeline for it, or several; name one as in NAME/{verb}"
            return Status.not_found, arguments
        # A repeat after `busy` joins the first call. If it started again, a slow command would never finish.
        if (key := f"{caller.address} {pipeline} {verb} {arguments}") not in self._running:
            self._running[key] = asyncio.create_task(call_command(self._commands, caller, pipeline, verb, arguments))
            self._running[key].add_done_callback(partial(self._running.pop, key))
        task = self._running[key]
        await asyncio.wait([task], timeout=deadline_s - asyncio.get_running_loop().time())
        status, fields = task.result() if task.done() else (Status.busy, {})
        if status >= Status.bad_request:
            self.last_error = f"{verb}: {fields['detail']}"
        return status, arguments | fields


def _arguments(call: Call, words: list[str]) -> Fields:
    values = call.arguments + call.optional
    if not len(call.arguments) <= len(words) <= len(values):
        raise ValueError(f"expected {', '.join(value.name for value in values) or 'no values'}; found {len(words)}")
    return {value.name: _parsed(value, word) for value, word in zip(values, words, strict=False)}


def _parsed(value: Value, word: str) -> str | float:
    if value.words:
        return next((name for name, code in value.words.items() if word == str(code)), word.lower())
    if value.type == "REAL":
        return float(word) * (1000 if value.name.endswith("_mm") else 1)
    if not (number := float(word)).is_integer() or not 0 <= number < 2**31:  # the robot reads ids as floats
        raise ValueError(f"{value.name}: expected a whole number from 0 to {2**31 - 1}; found {word}")
    return int(number)


def _bracketed(values: Values, numbers: Sequence[float]) -> bytes:
    return f"({digits(values, numbers, metres=True)})\n".encode()
