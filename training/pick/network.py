"""The fully convolutional network that ships, and the original tile network that it is measured against."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from cellsense.core.errors import InputError
from cellsense.inference.pick.scorer import MODEL_FILE
from cellsense.training.export import export_onnx

WINDOW = 40
STRIDE = 4
FEATURES = 64
ORIGINAL_TILE_PX = 64


class PickNetwork(nn.Module):
    """Unpadded, so that one window gives exactly the cell that a whole picture would give there."""

    def __init__(self) -> None:
        super().__init__()
        layers = [
            nn.Conv2d(3, 16, 4, stride=2),
            nn.Conv2d(16, 32, 3, stride=2),
            nn.Conv2d(32, 32, 3),
            nn.Conv2d(32, 32, 2, dilation=2),
            nn.Conv2d(32, 32, 2, dilation=4),
            nn.Conv2d(32, FEATURES, 1),
        ]
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight)
        self.encoder = nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU(inplace=True))))
        self.head = nn.Conv2d(FEATURES, 1, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(image / 64 - 2)
        return self.head(features), features

    def export(self, folder: Path) -> None:
        axes = {name: {0: "n", 2: f"{name}_rows", 3: f"{name}_columns"} for name in ("image", "logits", "features")}
        export_onnx(self, folder / MODEL_FILE, {"image": 255 * torch.rand(2, 3, 64, 80)}, ["logits", "features"], axes)

    def load(self, folder: Path) -> None:
        """Take the weights of an earlier export."""
        stored = onnx.load(folder / MODEL_FILE, load_external_data=False).graph.initializer
        try:
            self.load_state_dict({tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in stored})
        except RuntimeError:
            raise InputError(f"{folder.name} was not made by `cellsense train pick`, so it cannot be a start") from None


def original_network() -> nn.Sequential:
    """One logit for a 64 x 64 tile scaled to 0..1."""
    stages = [
        (nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))
        for inputs, outputs in ((3, 32), (32, 64), (64, 32))
    ]
    dense = [nn.Linear(32 * 8 * 8, 16), nn.LeakyReLU(0.02), nn.Linear(16, 16), nn.LeakyReLU(0.005), nn.Linear(16, 1)]
    return nn.Sequential(*(module for stage in stages for module in stage), nn.Flatten(), *dense)
