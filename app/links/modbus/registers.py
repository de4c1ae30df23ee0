"""Where each value lies in the registers, and how it is packed into them."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import ceil

from cellsense.app.links.settings import WordOrder
from cellsense.kinds.kind import Kind
from cellsense.kinds.layout import HEADER, REQUEST_ID, STATUS, Call, Value, Values, real
from cellsense.kinds.registry import find_kind

MAP_VERSION = 1
ORDER_CHECK = 229.01
MAX_ITEMS = 64  # as many points as a model may have
MAX_SEQUEL_ITEMS = 8  # as many as the block of points has room for
INPUTS_STEP = 50  # the commands' inputs start at the first multiple of this after the result
INPUTS_SIZE = 20  # and their replies this much later
EXTRA_STEP = 20  # what only the long replies have starts a multiple of this before the inputs
BLOCK_STEP = 100
CODES = {"INT": "H", "DINT": "i", "REAL": "f"}

TRIGGER = Value("trigger", "INT", "Change it to send the command; 0 clears the reply")
ACK = Value("ack", "INT", "Equals the trigger once the reply is there")
SYSTEM = (
    Value("heartbeat", "INT", "Counts 1 to 32767 and round again, ten times a second"),
    Value("map_version", "INT", f"{MAP_VERSION}"),
    real("order_check", f"Reads {ORDER_CHECK} when the word order is right", 2),
    Value("alarms", "INT", "How many alarms are active"),
    Value("alarm_code", "INT", "The number of the oldest one's code, or 0"),
    Value("alarm_bits", "DINT", "Bit N − 1 is set while an alarm with the code number N is active"),
    Value("alarms_begun", "DINT", "How many have begun since the daemon started"),
    Value("started", "DINT", "Changes when the daemon starts again, and all counts with it from 0"),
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
    call: Call
    inputs: Record
    inputs_offset: int
    reply: Record
    reply_offset: int
    extra: Record  # with an ack of its own, as it may be read in another request
    extra_offset: int


@dataclass(frozen=True, slots=True)
class Standing:
    """The registers of a command whose reply is always there."""

    command: str
    reply: Record
    offset: int


class Plan:
    """The block of one kind of pipeline: its result, then its commands. Offsets count from the block's start."""

    def __init__(self, kind: Kind) -> None:
        layout = kind.result_layout()
        self.layout = layout if layout.sequel else layout.long()
        self.result = Record(HEADER + self.layout.values)
        self.item = Record(self.layout.item)
        self.sequel = Record((HEADER[-1], *layout.sequel.values) if layout.sequel else ())  # seq: it is read apart
        self.sequel_item = Record(layout.sequel.item if layout.sequel else ())
        self.sequel_offset = self.result.size + MAX_ITEMS * self.item.size
        self.result_size = self.sequel_offset + self.sequel.size + MAX_SEQUEL_ITEMS * self.sequel_item.size
        self.mailboxes = _place_mailboxes(kind, self.result_size)
        end = max((box.reply_offset + box.reply.size for box in self.mailboxes), default=self.result_size)
        self.standing: list[Standing] = []
        for command, call in kind.calls.items():
            if call.modbus == "standing":
                self.standing.append(Standing(command, Record(call.reply), end))
                end += self.standing[-1].reply.size
        self.size = _round_up(end, BLOCK_STEP)


@cache
def plan_of(kind: str) -> Plan:
    return Plan(find_kind(kind))


def _place_mailboxes(kind: Kind, first_free: int) -> list[Mailbox]:
    """All the long replies' extras, then all inputs, then all replies: a PLC writes one range and reads one."""
    calls = {command: call for command, call in kind.calls.items() if call.modbus == "handshake"}
    extras = {command: Record((ACK, *call.extra) if call.extra else ()) for command, call in calls.items()}
    inputs = {command: _inputs(call) for command, call in calls.items()}
    extras_size = _round_up(sum(record.size for record in extras.values()), EXTRA_STEP)
    inputs_offset = _round_up(first_free + extras_size, INPUTS_STEP)
    extra_offset = inputs_offset - extras_size
    reply_offset = inputs_offset + max(INPUTS_SIZE, sum(record.size for record in inputs.values()))
    mailboxes = []
    for command, call in calls.items():
        reply = Record((ACK, STATUS, *call.reply))
        box = Mailbox(command, call, inputs[command], inputs_offset, reply, reply_offset, extras[command], extra_offset)
        mailboxes.append(box)
        inputs_offset += box.inputs.size
        reply_offset += box.reply.size
        extra_offset += box.extra.size
    return mailboxes


def _inputs(call: Call) -> Record:
    optional = [each for value in call.optional for each in (value, given_flag(value))]
    return Record((*(value for value in call.arguments if value is not REQUEST_ID), *optional, TRIGGER))


def _round_up(number: int, step: int) -> int:
    return ceil(number / step) * step


def given_flag(value: Value) -> Value:
    return replace(value, name=f"has_{value.name}", type="INT", meaning=f"1 if `{value.name}` is given")


SYSTEM_RECORD = Record(SYSTEM)
