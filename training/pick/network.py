"""The fully convolutional networks that ship, and the original tile network that they are measured against."""

from contextlib import suppress
from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from cellsense.core.errors import InputError
from cellsense.inference.pick.scorer import MODEL_FILE, Parameters
from cellsense.training.export import export_onnx

STRIDE = 4
FEATURES = 64
ORIGINAL_TILE_PX = 64


class PickNetwork(nn.Module):
    """Pictures to a logit and features for every fourth pixel."""

    window: int
    padded: bool
    encoder: nn.Module
    head: nn.Conv2d

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(image / 64 - 2)
        return self.head(features), features

    def parameters_for(self, tile_px: int, landing_px: tuple[float, float] = (0, 0)) -> Parameters:
        return Parameters(tile_px=tile_px, window=self.window, stride=STRIDE, padded=self.padded, landing_px=landing_px)

    def export(self, folder: Path) -> None:
        axes = {name: {0: "n", 2: f"{name}_rows", 3: f"{name}_columns"} for name in ("image", "logits", "features")}
        export_onnx(self, folder / MODEL_FILE, {"image": 255 * torch.rand(2, 3, 64, 80)}, ["logits", "features"], axes)


class UNet(PickNetwork):
    """Its coarse levels see several part lengths around, which tells a part from a gap, a hole or a wall."""

    window, padded = 52, True

    def __init__(self) -> None:
        super().__init__()
        coarsest = Level(48, 64, _convolution(64, 64, 3, padding=2, dilation=2))
        self.encoder = nn.Sequential(
            _convolution(3, 16, 4, stride=2, padding=1),
            _convolution(16, 24, 4, stride=2, padding=1),
            _convolution(24, 24, 3, padding=1),
            Level(24, 48, nn.Sequential(coarsest, _convolution(48, 48, 3, padding=1))),
            _convolution(24, 32, 3, padding=1),
            _convolution(32, FEATURES, 1),
        )
        self.head = nn.Conv2d(FEATURES, 1, 1)


class Level(nn.Module):
    """Adds to its input what `inner` finds at half the resolution."""

    def __init__(self, channels: int, wider: int, inner: nn.Module) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            _convolution(channels, wider, 3, stride=2, padding=1),
            _convolution(wider, wider, 3, padding=1),
            inner,
            nn.Conv2d(wider, channels, 1),
            nn.Upsample(scale_factor=2),
        )

    def forward(self, fine: Tensor) -> Tensor:
        coarse: Tensor = self.layers(fine)
        return fine + coarse[:, :, : fine.shape[2], : fine.shape[3]]


class WindowNetwork(PickNetwork):
    """The smaller, unpadded network of `cylinders` and `simulated`, and of the models that start from them."""

    window, padded = 40, False

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *_convolution(3, 16, 4, stride=2),
            *_convolution(16, 32, 3, stride=2),
            *_convolution(32, 32, 3),
            *_convolution(32, 32, 2, dilation=2),
            *_convolution(32, 32, 2, dilation=4),
            *_convolution(32, FEATURES, 1),
        )
        self.head = nn.Conv2d(FEATURES, 1, 1)


def load_network(folder: Path) -> PickNetwork:
    """The network of an earlier export, with its weights."""
    stored = onnx.load(folder / MODEL_FILE, load_external_data=False).graph.initializer
    weights = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in stored}
    for network in (UNet(), WindowNetwork()):
        with suppress(RuntimeError):
            network.load_state_dict(weights)
            return network
    raise InputError(f"{folder.name} was not made by `cellsense train pick`, so it cannot be a start")


def _convolution(
    inputs: int, outputs: int, side: int, stride: int = 1, padding: int = 0, dilation: int = 1
) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, side, stride, padding, dilation)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.ReLU(inplace=True))


def original_network() -> nn.Sequential:
    """One logit for a 64 x 64 tile scaled to 0..1."""
    stages = [
        (nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))
        for inputs, outputs in ((3, 32), (32, 64), (64, 32))
    ]
    dense = [nn.Linear(32 * 8 * 8, 16), nn.LeakyReLU(0.02), nn.Linear(16, 16), nn.LeakyReLU(0.005), nn.Linear(16, 1)]
    return nn.Sequential(*(module for stage in stages for module in stage), nn.Flatten(), *dense)
