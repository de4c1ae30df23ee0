"""The BioTac serial bridge: `55 AA seq n`, the sensor's n reply words, then a CRC-16/CCITT-FALSE of seq..words."""

import struct
from binascii import crc_hqx
from collections import Counter
from collections.abc import Sequence

from cellsense.drivers.samples import TactileFrame

MARKER = b"\x55\xaa"
HEADER_BYTES = 4
CRC_BYTES = 2
LAYOUTS = {44: struct.Struct(">44H"), 54: struct.Struct(">54H")}  # 19 electrodes, and the SP's 24
MID_SCALE = 2048
ODD_BYTES = bytes(byte for byte in range(256) if byte.bit_count() % 2)
SENSOR_ERRORS = {
    b"\xa5\x2d": "read too soon",
    b"\xa5\x58": "unknown channel",
    b"\xa5\x45": "bad parity in the command",
    b"\xa5\x3f": "unknown command",
    b"\xa5\x2e": "delay too short",
    b"\xa5\x5f": "nothing to resend",
    b"\xa5\x52": "read-only",
    b"\xa5\x57": "write failed",
    b"\x00\x00": "no sensor answers",
    b"\xff\xff": "no sensor answers",
}
# A word is `hhhhhhhp lllll00p`. With a mask repeated for each word, one big integer decodes a whole frame at once.
HIGH_BITS, LOW_BITS, ZERO_BITS = (int(mask * max(LAYOUTS), 16) for mask in ("0FE0", "001F", "0006"))


def encode_word(value: int) -> bytes:
    return bytes(byte | ~byte.bit_count() & 1 for byte in (value >> 5 << 1, (value & 31) << 3))


def decode_words(words: bytes) -> bytes | None:
    """The words' values as big-endian u16, or None if any word is not a sample."""
    bits = int.from_bytes(words)
    if words.translate(None, ODD_BYTES) or bits & ZERO_BITS:
        return None
    return (bits >> 4 & HIGH_BITS | bits >> 3 & LOW_BITS).to_bytes(len(words))


def pack_frame(seq: int, words: bytes) -> bytes:
    body = bytes([seq % 256, len(words) // 2]) + words
    return MARKER + body + crc_hqx(body, 0xFFFF).to_bytes(CRC_BYTES)


def frame_from_sweep(t_s: float, sweep: Sequence[int]) -> TactileFrame:
    """A sweep is E1, PAC, E2, PAC, ... PDC, PAC, TAC, PAC, TDC, PAC."""
    return TactileFrame(t_s, sweep[-6], sweep[:-6:2], sweep[1::2], sweep[-4], sweep[-2])


def sweep_of(frame: TactileFrame) -> list[int]:
    """The reverse. Channels that the frame lacks are put at mid-scale."""
    slow = [*frame.electrodes, frame.pdc, *(MID_SCALE if value is None else value for value in (frame.tac, frame.tdc))]
    pac = frame.pac if len(frame.pac) == len(slow) else [MID_SCALE] * len(slow)
    return [value for pair in zip(slow, pac, strict=True) for value in pair]


class Parser:
    """Finds sweeps in a byte stream, however it is split. A frame with any error is dropped whole."""

    def __init__(self, errors: Counter[str]) -> None:
        self.bytes_fed = 0
        self.frames = 0  # with a good CRC, whatever the sensor said in them
        self.sweeps = 0
        self.problem: str | None = None  # why the newest bytes gave no sweep
        self._errors = errors
        self._pending = b""
        self._next_seq: int | None = None

    def feed(self, data: bytes) -> list[tuple[int, ...]]:
        self.bytes_fed += len(data)
        data = self._pending + data
        sweeps = []
        while len(data) >= HEADER_BYTES:
            if not data.startswith(MARKER):
                data = self._skip_noise(data)
            elif data[3] not in LAYOUTS:
                self._reject("layout", f"its frames have {data[3]} words; expected 44, or 54 from a BioTac SP")
                data = data[len(MARKER) :]
            elif len(data) < (end := HEADER_BYTES + 2 * data[3] + CRC_BYTES):
                break
            elif crc_hqx(data[len(MARKER) : end], 0xFFFF):
                self._reject("crc", "its frames fail their CRC")
                data = data[len(MARKER) :]
            else:
                self.frames += 1
                if sweep := self._decode(data[2], data[HEADER_BYTES : end - CRC_BYTES]):
                    sweeps.append(sweep)
                data = data[end:]
        self._pending = data
        return sweeps

    def _decode(self, seq: int, words: bytes) -> tuple[int, ...] | None:
        if self._next_seq is not None and seq != self._next_seq:
            self._errors["lost_frames"] += (seq - self._next_seq) % 256
        self._next_seq = (seq + 1) % 256
        if (values := decode_words(words)) is None:
            word = next(word for (word,) in struct.iter_unpack("2s", words) if decode_words(word) is None)
            meaning = SENSOR_ERRORS.get(word, "bad parity")
            self._reject("sensor", f"the bridge works, but the sensor gives it {word.hex(' ').upper()}: {meaning}")
            return None
        self.sweeps += 1
        self.problem = None
        return LAYOUTS[len(words) // 2].unpack(values)

    def _skip_noise(self, data: bytes) -> bytes:
        start = data.find(MARKER)
        skipped = len(data) - 1 if start < 0 else start  # the last byte may be half a marker
        self._errors["noise_bytes"] += skipped
        self.problem = self.problem or "its bytes hold no frame; check the baud rate"
        return data[skipped:]

    def _reject(self, kind: str, problem: str) -> None:
        self._errors[kind] += 1
        self.problem = problem
