"""What the default install leaves out."""

from importlib.util import find_spec


def missing_training_extra() -> str | None:
    """How to get it, if it is missing."""
    if all(map(find_spec, ("torch", "onnx", "sklearn", "matplotlib"))):
        return None
    return (
        "this needs the `train` extra: run `pip install '.[train]'` in CellSense's folder, "
        "or build the image with `docker build --target train .`"
    )
