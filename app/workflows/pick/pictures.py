"""The pictures that explain a call. They are encoded in the pipeline's worker, once the robot has its answer."""

from dataclasses import dataclass

import orjson

from cellsense.core.encoding import to_json
from cellsense.drivers.jpeg import to_jpeg
from cellsense.drivers.samples import Frame
from cellsense.inference.pick.pipeline import PickPipeline
from cellsense.inference.pick.spots import Spot
from cellsense.inference.pipeline import Fields

LEFT_OUT = ("heat", "status")  # of a result: large, or in the record anyway


@dataclass(frozen=True, slots=True)
class Picture:
    jpeg: bytes
    t_s: float
    facts: Fields


def picture_chosen_from(pipeline: PickPipeline, asked_s: float) -> Picture | None:
    """With the result for it, if `next` has looked at a picture since it was asked."""
    if not pipeline.chosen_from or pipeline.chosen_from[0].t_s <= asked_s:
        return None
    frame, result = pipeline.chosen_from
    facts = {key: value for key, value in result.items() if key not in LEFT_OUT} | {"frame": frame.index}
    return _picture(frame, orjson.loads(to_json(facts)))  # its arrays become lists


def picture_after(pipeline: PickPipeline, spot: Spot, view: str) -> Picture | None:
    """The newest picture, which was reported as `view`. If the arm has come back since, there is none."""
    if frame := pipeline.clear_frame:
        return _picture(frame, {"view": "clear", "spot_changed": spot.has_changed(frame.image)})
    if pipeline.frame and view != "clear":
        return _picture(pipeline.frame, {"view": view, "spot_changed": None})
    return None


def _picture(frame: Frame, facts: Fields) -> Picture:
    height, width = frame.image.shape[:2]
    return Picture(to_jpeg(frame.image), frame.t_s, facts | {"width": width, "height": height})
