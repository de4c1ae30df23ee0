"""examples/pick.st. No compiler for Structured Text is packaged for Debian, so these check what they can."""

import re
import struct
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from cellsense.app.links.reference import reference

SOURCE = re.sub(r"(?s)\(\*.*?\*\)", "", (Path(__file__).parents[2] / "examples/pick.st").read_text())
# IEC 61131-3's keywords, types, standard functions and standard blocks. Letter case does not count.
RESERVED = """
ABS ACOS ACTION ADD AND ANY ARRAY ASIN AT ATAN BOOL BY BYTE CASE CLASS CONCAT CONFIGURATION CONSTANT CONTINUE COS CTD
CTU CTUD DATE DELETE DINT DIV DO DT DWORD ELSE ELSIF EN ENO EQ EXIT EXP EXPT FALSE FINAL FIND FOR FROM FUNCTION F_TRIG
GE GT IF INSERT INT INTERFACE INTERVAL LE LEFT LEN LIMIT LINT LN LOG LREAL LT LWORD MAX METHOD MID MIN MOD MOVE MUL
MUX NE NOT NULL OF ON OR PRIORITY PROGRAM REAL REF REPEAT REPLACE RESOURCE RETAIN RETURN RIGHT ROL ROR RS R_TRIG SEL
SHL SHR SIN SINGLE SINT SQRT SR STEP STRING STRUCT SUB SUPER TAN TASK THEN THIS TIME TO TOD TOF TON TP TRANSITION TRUE
TRUNC TYPE UDINT UINT ULINT UNTIL USINT VAR WHILE WITH WORD WSTRING XOR
"""
IN_PYTHON = {
    r"(?m)^VAR.*|END_\w+;|;|[A-Z]+#(?!16#)(?=\d)": "",
    r"D?WORD#16#": "0x",
    r"IF (.*) THEN": r"if \1:",
    r"WHILE (.*) DO": r"while \1:",
    r" = ": " == ",
    r":=": "=",
    r" AND 0x": " & 0x",
    r" OR 0x": " | 0x",
    r" AND ": " and ",
    r"\w+_TO_REAL": "float",
    r"\w+_TO_\w+": "round",
}


def function(name, *inputs):
    """One of the example's functions, translated to Python."""
    body = re.search(rf"(?s)FUNCTION {name} .*?\n(.*?)END_FUNCTION", SOURCE)[1]
    for pattern, replacement in IN_PYTHON.items():
        body = re.sub(pattern, replacement, body)
    names = {"ABS": abs, "EXPT": pow, "SHR": int.__rshift__}
    exec(f"def {name}({', '.join(inputs)}):\n{body}\n    return {name}", names)
    return names[name]


def test_it_uses_the_documented_addresses():
    documented = re.findall(r"\| (\d+) \|.*?`(\w+\.\w+)`", reference())
    used = re.findall(r"(OUTCOME|NEXT)_(\w+) : INT := (\d+);", SOURCE)
    assert len(used) == 15
    assert all((address, f"{command}.{name}".lower()) in documented for command, name, address in used)


def test_it_declares_no_reserved_word_and_uses_no_vendors_extension():
    declared = {name.upper() for names in re.findall(r"((?:\w+, )*\w+) : ", SOURCE) for name in names.split(", ")}
    assert {"HEARTBEAT", "ZLIMIT", "FOLLOWING"} < declared
    assert not declared & set(RESERVED.split())
    assert not re.findall(r"(?i)\b(?:UNION|POINTER|ADR|REFERENCE|MEMCPY)\b|[{^]|\w\.\d+\s*:=", SOURCE)


@given(st.floats(2**-10, 2**16, width=32) | st.just(0.0), st.sampled_from([1, -1]))
def test_its_arithmetic_matches_ieee_754(magnitude, sign):
    number = sign * magnitude + 0.0
    packed = struct.pack(">f", number)
    assert function("RealFromWords", "High", "Low")(*struct.unpack(">HH", packed)) == number
    assert function("BitsOfReal", "Number")(number) == int.from_bytes(packed)
