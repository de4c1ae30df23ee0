"""A cell's registers. They are worked out when they are read, so results cost nothing while nobody asks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from cellsense.app.alarms.active import Alarms
from cellsense.app.dispatch import Dispatcher
from cellsense.app.hub import Hub, Topic
from cellsense.app.links.modbus.event_blocks import EVENTS_OFFSET, EventSlot, event_slots, place_event_blocks
from cellsense.app.links.modbus.handshake import Handshake, Handshakes
from cellsense.app.links.modbus.registers import (
    BLOCK_STEP,
    MAP_VERSION,
    MAX_ITEMS,
    MAX_SEQUEL_ITEMS,
    ORDER_CHECK,
    SYSTEM_RECORD,
    Plan,
    plan_of,
)
from cellsense.app.links.settings import ModbusSettings
from cellsense.app.runners.base import Runners
from cellsense.app.state import State
from cellsense.core.clock import Clock
from cellsense.core.commands import Caller
from cellsense.core.errors import InputError
from cellsense.kinds.alarms import alarm_number
from cellsense.kinds.kind import PLUG_IN_REGISTER
from cellsense.kinds.registry import find_kind, installed_kinds

SNAPSHOT_KEPT_S = 0.25


@dataclass(frozen=True, slots=True, eq=False)
class Section:
    """Registers that belong together. Those past the end of what `words` gives read 0."""

    start: int
    end: int
    words: Callable[[], Sequence[int]]


@dataclass(frozen=True, slots=True)
class Snapshot:
    words: Sequence[int]
    read_up_to: int
    taken_s: float


class Bank:
    def __init__(
        self,
        settings: ModbusSettings,
        runners: Runners,
        state: State,
        commands: Dispatcher,
        clock: Clock,
        hub: Hub,
        alarms: Alarms,
    ) -> None:
        kinds = {name: runner.cls.kind for name, runner in runners.items()}
        self.blocks = place_blocks(kinds, settings.blocks)
        self.event_blocks = place_event_blocks(kinds, self.blocks, settings.event_blocks)
        self.handshakes: list[Handshakes] = []
        self._order, self._clock, self._alarms = settings.word_order, clock, alarms
        self._started = int(time.time() * 10) % 2**31
        self._sections = [Section(0, SYSTEM_RECORD.size, self._system)]
        self._writable: dict[int, tuple[Handshakes, Handshake, int]] = {}
        fixed = {name: kind.first_register for name, kind in installed_kinds().items()}
        self._end = max(  # the usual blocks read 0 in a cell that lacks them, and are no error
            start + max(plan_of(kind).size, EVENTS_OFFSET + BLOCK_STEP)
            for kind, start in fixed.items()
            if start != PLUG_IN_REGISTER
        )
        for name, start in self.blocks.items():
            plan, topic = plan_of(runners[name].cls.kind), runners[name].topic
            self._add(start, plan, topic, Handshakes(topic, plan, self._order, state, commands, clock))
        for name, start in self.event_blocks.items():
            for slot in event_slots(kinds[name]):
                words = partial(self._event, slot, hub.topic(f"{name}.{slot.event.name}"))
                self._sections.append(Section(start + slot.offset, start + slot.end, words))
                self._end = max(self._end, start + slot.end)

    def read(self, snapshots: dict[Section, Snapshot], address: int, count: int) -> list[int] | None:
        """None for addresses outside the map.

        `snapshots` belongs to one connection. Some clients fetch a register at a time: for as long as their reads move
        upward through a section, they are given the same snapshot of it.
        """
        end, now_s, registers = address + count, self._clock(), [0] * count
        if end > self._end:
            return None
        for section in self._sections:
            if section.start < end and address < section.end:
                last = snapshots.get(section)
                if last and last.read_up_to <= address and now_s - last.taken_s < SNAPSHOT_KEPT_S:
                    snapshots[section] = Snapshot(last.words, end, last.taken_s)
                else:
                    snapshots[section] = Snapshot(section.words(), end, now_s)
                first = max(address, section.start)
                words = snapshots[section].words[first - section.start : end - section.start]
                registers[first - address : first - address + len(words)] = words
        return registers

    def write(self, caller: Caller, address: int, words: Sequence[int]) -> bool:
        """Whether these are all a command's inputs. If not, nothing is written."""
        addresses = range(address, address + len(words))
        if not all(each in self._writable for each in addresses):
            return False
        written: dict[Handshake, Handshakes] = {}
        for each, word in zip(addresses, words, strict=True):
            handshakes, handshake, offset = self._writable[each]
            handshake.inputs[offset], written[handshake] = word, handshakes
        for handshake, handshakes in written.items():
            handshake.check_trigger(caller)
            if handshake.waiting:
                handshakes.written.set()
        return True

    def _add(self, start: int, plan: Plan, topic: Topic, handshakes: Handshakes) -> None:
        self._sections.append(Section(start, start + plan.result_size, partial(self._result, plan, topic)))
        self._end = max(self._end, start + plan.size)
        self.handshakes.append(handshakes)
        for each in plan.standing:
            first = start + each.offset
            self._sections.append(Section(first, first + each.reply.size, partial(handshakes.standing_reply, each)))
        for handshake in handshakes.all:
            box = handshake.mailbox
            inputs, reply = start + box.inputs_offset, start + box.reply_offset
            self._writable |= {inputs + offset: (handshakes, handshake, offset) for offset in range(box.inputs.size)}
            self._sections.append(Section(inputs, inputs + box.inputs.size, handshake.echo))
            self._sections.append(Section(reply, reply + box.reply.size, handshake.reply))
            if box.extra.size:
                extra = start + box.extra_offset
                self._sections.append(Section(extra, extra + box.extra.size, handshake.extra))

    def _system(self) -> Sequence[int]:
        heartbeat = int(self._clock() * 10) % 32767 + 1
        codes = [alarm_number(alarm.code) for alarm in self._alarms.active()]
        bits = sum(1 << (code - 1) for code in set(codes))
        alarms = len(codes), codes[0] if codes else 0, bits, self._alarms.begun.total()
        return SYSTEM_RECORD.pack([heartbeat, MAP_VERSION, ORDER_CHECK, *alarms, self._started], self._order)

    def _event(self, slot: EventSlot, topic: Topic) -> Sequence[int]:
        return slot.record.pack(slot.layout.numbers(topic.latest, topic.age_ms())[0], self._order)

    def _result(self, plan: Plan, topic: Topic) -> Sequence[int]:
        numbers, items = plan.layout.numbers(topic.latest, topic.age_ms())
        words = list(plan.result.pack(numbers, self._order))
        for item in items[:MAX_ITEMS]:
            words += plan.item.pack(item, self._order)
        if plan.layout.sequel:
            (_, _, *numbers), items = plan.layout.sequel.numbers(topic.latest, topic.age_ms())
            words += [0] * (plan.sequel_offset - len(words))
            words += plan.sequel.pack(numbers, self._order)
            for item in items[:MAX_SEQUEL_ITEMS]:
                words += plan.sequel_item.pack(item, self._order)
        return words


def place_blocks(kinds: dict[str, str], given: dict[str, int]) -> dict[str, int]:
    """Several pipelines of one kind get no default block, since reordering cell.toml would then swap them."""
    if unknown := given.keys() - kinds.keys():
        raise InputError(f"links.modbus.blocks: found {min(unknown)!r}; expected one of {', '.join(kinds)}")
    blocks = {}
    for kind in dict.fromkeys(kinds.values()):
        names = [name for name in kinds if kinds[name] == kind]
        if len(names) == 1:
            blocks[names[0]] = find_kind(kind).first_register
        elif not given.keys() & names:
            example = ", ".join(f"{name} = {2000 + index * plan_of(kind).size}" for index, name in enumerate(names))
            raise InputError(f"links.modbus.blocks: say where the {kind} pipelines go, as in {{ {example} }}")
    blocks = dict(sorted((blocks | given).items(), key=lambda block: block[1]))
    for (name, start), (other, its_start) in pairwise(blocks.items()):
        if (end := start + plan_of(kinds[name]).size) > its_start:
            raise InputError(
                f"links.modbus.blocks: {name} takes {start} to {end - 1}, and {other} starts at {its_start}"
            )
    return blocks
