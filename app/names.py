"""Names that users type, and that become folders."""

from typing import Annotated

from pydantic import AfterValidator, StringConstraints

from cellsense.core.errors import InputError

MAX_NAME_BYTES = 200


def fits_a_folder(name: str) -> str:
    if not name or name.startswith(".") or "/" in name or "\\" in name or not name.isprintable():
        raise InputError("a name cannot be empty, start with a dot, or hold a slash or a control character")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise InputError(f"a name takes at most {MAX_NAME_BYTES} bytes")
    return name


FolderName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80), AfterValidator(fits_a_folder)
]
