"""How messages become bytes, everywhere."""

import orjson


def to_json(value: object) -> bytes:
    return orjson.dumps(value, default=_plain, option=orjson.OPT_SERIALIZE_NUMPY)


def _plain(value: object) -> object:
    """Sliced and transposed arrays, which orjson leaves to its caller."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError
