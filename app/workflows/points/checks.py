"""Which changes to labels and names are allowed."""

from cellsense.app.workflows.points.messages import Marks, OtherNames, PointNames
from cellsense.app.workflows.points.store import StoredFrame
from cellsense.core.commands import Conflict, Refused
from cellsense.core.errors import InputError


def check_labels(points: Marks, names: list[str], frame: StoredFrame) -> None:
    if not names:
        raise Refused("name the points first")
    for name, mark in points.items():
        if name not in names:
            raise InputError(f"there is no point {name!r}; expected one of {', '.join(names)}")
        if mark.visible and not (-1 <= (mark.x or 0) <= frame.width and -1 <= (mark.y or 0) <= frame.height):
            raise InputError(f"{name} is outside the {frame.width} x {frame.height} picture; mark it as hidden")
    if frame.stage == "done" and (missing := [name for name in names if name not in points]):
        raise InputError(f"place or hide {', '.join(missing)} first")


def check_renaming(request: PointNames, labelled: set[str]) -> None:
    """`labelled` names the points that have labels, listed or not."""
    if len(set(request.renamed.values()) & set(request.names)) < len(request.renamed):
        raise InputError("each renamed point needs a name of its own, from among the names")
    for old, new in request.renamed.items():
        if labelled >= {old, new} and new not in request.renamed:
            raise Refused(f"{new} has labels already, which those of {old} would replace; choose another name")


def names_after_import(own: list[str], in_file: list[str], labelled: set[str], replaces: list[str] | None) -> list[str]:
    """The user's own names give way to a file's only if they have no labels, and the user agrees."""
    if set(own) == set(in_file):
        return own
    difference = f"the file names the points {', '.join(in_file)}, but"
    if labelled & set(own):
        raise Refused(f"{difference} the stored labels are of {', '.join(own)}")
    if own and own != replaces:
        message = f"{difference} they are named {', '.join(own)} here; to give those up, list them in `replaces`"
        raise Conflict(message, OtherNames(names=own, names_in_file=in_file))
    return in_file
