"""Where each value lies in the registers, and how it is packed into them."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cellsense.app.links.layouts import CALLS, HEADER, REQUEST_ID, RESULTS, STATUS, Value, Values, real
from cellsense.app.links.settings import WordOrder

MAP_VERSION = 1
ORDER_CHECK = 229.01
MAX_ITEMS = 64  # as many points as a model may have
FIRST_BLOCKS = {"force": 100, "cursor": 200, "pick": 300, "emg": 400, "points": 500}
INPUTS_OFFSET = 50
REPLIES_OFFSET = 70
BLOCK_STEP = 100
CODES = {"INT": "H", "DINT": "i", "REAL": "f"}

TRIGGER = Value("trigger", "INT", "Change it to send the command; 0 clears the reply")
ACK = Value("ack", "INT", "Equals the trigger once the reply is there")
SYSTEM = (
    Value("heartbeat", "INT", "Counts 1 to 32767 and round again, ten times a second"),
    Value("map_version", "INT", f"{MAP_VERSION}"),
    real("order_check", f"Reads {ORDER_CHECK} when the word order is right", 2),
)


class Record:
    """Values side by side. Those of two registers start at even addresses, as in a PLC's own structures."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self.offsets: list[int] = []
        self.size, codes = 0, ""
        for value in values:
            if value.type != "INT" and self.size % 2:
                self.size, codes = self.size + 1, codes + "xx"
            self.offsets.append(self.size)
            self.size, codes = self.size + (1 if value.type == "INT" else 2), codes + CODES[value.type]
        if self.size % 2:
            self.size, codes = self.size + 1, codes + "xx"
        # Little-endian bytes, read as little-endian registers, leave each value's low word first.
        self._structs = {
            order: (struct.Struct(mark + codes), struct.Struct(f"{mark}{self.size}H"))
            for order, mark in (("high_first", ">"), ("low_first", "<"))
        }

    def pack(self, numbers: Sequence[float], order: WordOrder) -> tuple[int, ...]:
        values, registers = self._structs[order]
        return registers.unpack(values.pack(*numbers))

    def unpack(self, words: Sequence[int], order: WordOrder) -> dict[str, float]:
        values, registers = self._structs[order]
        names = [value.name for value in self.values]
        return dict(zip(names, values.unpack(registers.pack(*words)), strict=True))


@dataclass(frozen=True, slots=True)
class Mailbox:
    """A command's registers. The trigger lies last and the ack first, so that rising addresses are a safe order."""

    command: str
    inputs: Record
    inputs_offset: int
    reply: Record
    reply_offset: int


class Plan:
    """The block of one kind of pipeline."""

    def __init__(self, kind: str) -> None:
        self.layout = RESULTS[kind]
        self.result = Record(HEADER + self.layout.values)
        self.item = Record(self.layout.item)
        self.mailboxes: list[Mailbox] = []
        inputs_offset, reply_offset = INPUTS_OFFSET, REPLIES_OFFSET
        for command, call in CALLS.items():
            if call.kind == kind:
                given = [each for value in call.optional for each in (value, given_flag(value))]
                inputs = Record((*(value for value in call.arguments if value is not REQUEST_ID), *given, TRIGGER))
                reply = Record((ACK, STATUS, *call.reply))
                self.mailboxes.append(Mailbox(command, inputs, inputs_offset, reply, reply_offset))
                inputs_offset, reply_offset = inputs_offset + inputs.size, reply_offset + reply.size
        self.size = -(-(self.result.size + MAX_ITEMS * self.item.size) // BLOCK_STEP) * BLOCK_STEP


def given_flag(value: Value) -> Value:
    return replace(value, name=f"has_{value.name}", type="INT", meaning=f"1 if `{value.name}` is given")


SYSTEM_RECORD = Record(SYSTEM)
PLANS = {kind: Plan(kind) for kind in FIRST_BLOCKS}
