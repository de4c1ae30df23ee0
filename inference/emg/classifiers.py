"""The two intent networks of a model: one for anyone, and one that compares the signal with a wearer's profile."""

from collections.abc import Callable

import numpy as np

from cellsense.inference.emg.parameters import Parameters
from cellsense.inference.emg.profile import Values, discriminants
from cellsense.inference.emg.running_means import SPANS
from cellsense.inference.emg.signal import CHANNELS, INTENTS, Levels
from cellsense.inference.model import Model

CLASSIFIER_FILE, MATCHER_FILE = "classifier.onnx", "matcher.onnx"
LINEAR_SHARE = 0.2  # a little of the plain discriminant steadies the matcher where the gestures are far apart
LOGITS = {"logits": (None, None, len(INTENTS))}

Classifier = Callable[[Levels], Values]  # levels by batch, span and channel -> logits by batch, placement and intent


def open_classifier(model: Model) -> Classifier:
    """The wearer's own if the model has a profile, or else the network for anyone."""
    if not (profile := Parameters.of(model).profile):
        anyone = model.open(CLASSIFIER_FILE, {"levels": (None, CHANNELS)}, LOGITS)
        return lambda levels: anyone.run(["logits"], {"levels": levels[:, 0]})[0]
    wearer = {"centres": np.array([profile.centres], np.float32), "precision": profile.precision()[None]}
    shapes = {"levels": (None, SPANS, CHANNELS)} | {name: array.shape for name, array in wearer.items()}
    matcher = model.open(MATCHER_FILE, shapes, LOGITS)
    weights, biases = discriminants(wearer["centres"][0], LINEAR_SHARE * wearer["precision"][0])
    return lambda levels: matcher.run(["logits"], {"levels": levels, **wearer})[0] + levels[:, :1] @ weights + biases
