"""What a recording holds. It is a folder of MCAP parts, each of which also opens alone."""

from base64 import b64encode
from dataclasses import dataclass

from cellsense.core.encoding import to_json

FORMAT = 1
METADATA = "cellsense"  # the record that opens each part: the format, and the pipelines that were recorded
CUT_SHORT = "cut-short.txt"  # a file beside the parts, with the cause. A recording that ends as asked has none

# Beside a pipeline's results, under its name and these endings:
JOURNAL = ".journal"  # its state, commands and what it observed, in order
INPUT = ".input"  # the frames or prompts that a heavy pipeline used
MODEL = ".model"  # an attachment: the zipped model folder that the next state belongs to

IMAGE_SCHEMA_NAME = "foxglove.CompressedImage"
IMAGE_SCHEMA = {
    "type": "object",
    "properties": {
        "timestamp": {"type": "object", "properties": {"sec": {"type": "integer"}, "nsec": {"type": "integer"}}},
        "frame_id": {"type": "string"},
        "data": {"type": "string", "contentEncoding": "base64"},
        "format": {"type": "string"},
        "t_s": {"type": "number"},
        "index": {"type": "integer"},
    },
}


@dataclass(slots=True)
class Entry:
    """A message or an attachment."""

    topic: str
    time_ns: int
    data: bytes
    schema: str = ""


def image_message(camera: str, t_s: float, index: int, jpeg: bytes, time_ns: int) -> bytes:
    seconds, nanoseconds = divmod(time_ns, 10**9)
    picture = {"timestamp": {"sec": seconds, "nsec": nanoseconds}, "frame_id": camera, "format": "jpeg"}
    return to_json(picture | {"t_s": t_s, "index": index, "data": b64encode(jpeg).decode()})
