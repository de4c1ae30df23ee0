"""The names of intents, their order and their codes."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from pydantic import AfterValidator

from cellsense.core.errors import InputError

RELAX = "relax"
USUAL_INTENTS = (RELAX, "open", "close")  # the model for any wearer knows these, and their codes never change
MAX_INTENTS = 12
MAX_NAME_LENGTH = 40


def intent_name(text: str) -> str:
    """A user's own name keeps its spelling. It may not begin as a spreadsheet's formula does."""
    name = text.strip()
    if not (name[:1].isalnum() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        expected = f"expected up to {MAX_NAME_LENGTH} characters that begin with a letter or a digit"
        raise InputError(f"{name[:MAX_NAME_LENGTH]!r} cannot name an intent; {expected}")
    return name.lower() if name.lower() in USUAL_INTENTS else name


def in_order(names: Iterable[str]) -> list[str]:
    """The usual intents, then the others alphabetically, so that the order of the cues changes no code."""
    distinct = set(names)
    own = sorted(distinct - set(USUAL_INTENTS), key=lambda name: (name.casefold(), name))
    return [name for name in USUAL_INTENTS if name in distinct] + own


def profile_intents(names: Iterable[str]) -> list[str]:
    """The names in order, if they can make a profile."""
    intents = in_order(names)
    if RELAX not in intents or not 2 <= len(intents) <= MAX_INTENTS:
        found = ", ".join(intents)[:200] or "none"
        raise InputError(f"a profile needs 2 to {MAX_INTENTS} intents, one of them {RELAX}; found {found}")
    return intents


def codes_of(intents: Sequence[str]) -> dict[str, int]:
    """The numbers that stand for intents on the links to a PLC or a cobot."""
    return {name: code for code, name in enumerate(in_order([*USUAL_INTENTS, *intents]), 1)}


Intent = Annotated[str, AfterValidator(intent_name)]
