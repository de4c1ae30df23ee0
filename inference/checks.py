"""Models from outside, before they are trusted."""

import shutil
from dataclasses import replace
from pathlib import Path

from cellsense.core.errors import InputError
from cellsense.inference.archives import unpack
from cellsense.inference.model import Card, Model
from cellsense.inference.pipeline import PipelineSettings
from cellsense.inference.registry import pipeline_class


def check_model(model: Model, settings: PipelineSettings) -> None:
    """Open and warm everything that would run it."""
    cls = pipeline_class(settings.kind)
    try:
        for each in (cls, *cls.companions.values()):
            each(model, settings)
    except InputError:
        raise
    except Exception as error:  # a stranger's network or card can fail in any way
        raise InputError(f"{model.name} does not run as a {cls.kind} model: {type(error).__name__}: {error}") from None


def model_from_upload(upload: Path, live: Model, scratch: Path, name: str) -> Model:
    """A zipped model folder, or the live model's folder with the uploaded ONNX file in place of its own."""
    kind = live.card.pipeline
    if upload.suffix.lower() != ".onnx":
        return replace(Model.load(unpack(upload, scratch), kind, live.runtime), name=name)
    networks = sorted(path.name for path in live.folder.glob("*.onnx"))
    if len(networks) != 1 and upload.name not in networks:
        raise InputError(f"{upload.name}: expected the name of the network that it replaces: {', '.join(networks)}")
    folder = Path(shutil.copytree(live.folder, scratch / name))
    shutil.copyfile(upload, folder / (networks[0] if len(networks) == 1 else upload.name))
    card = Card(
        pipeline=kind,
        description=f"{upload.name}, uploaded, with the preprocessing of {live.name}",
        **live.card.model_dump(include={"inputs", "preprocessing", "parameters"}),
    )
    card.save(folder)
    return Model.load(folder, kind, live.runtime)
