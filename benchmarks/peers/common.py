"""What every peer shares with CellSense, so that only the plumbing differs: drivers, pipelines and models."""

import asyncio

import onnxruntime

from cellsense.drivers.registry import driver_class
from cellsense.inference.model import Model
from cellsense.inference.registry import pipeline_class
from cellsense.inference.stage import Stage


class DefaultOptions(Model):
    def open(self, file, inputs, outputs, optional=()):
        return onnxruntime.InferenceSession(self.folder / file, providers=["CPUExecutionProvider"])


def make_stage(name, settings, model_class=Model, companion=None):
    cls = pipeline_class(settings.kind)
    stage = Stage(f"{name}.{companion}" if companion else name, cls.companions.get(companion, cls), settings)
    stage.load(model_class.find(settings.model or cls.default_model, settings.kind))
    return stage


def make_driver(name, settings, deliver):
    return driver_class(settings.driver)(name, settings, deliver)


async def drive(settings, deliver):
    """Runs each pipeline's device, and calls `deliver(pipeline, sample)`."""
    devices, drivers = settings.devices, []
    for name, pipeline in settings.pipelines.items():
        drivers.append(make_driver(name, devices[pipeline.device], lambda sample, name=name: deliver(name, sample)))
    await asyncio.gather(*(driver.run() for driver in drivers))
