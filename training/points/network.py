"""The U-Net that finds points in a whole picture and, trained apart, refines them on crops."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

STEM = 16
WIDTHS = (32, 48, 64)  # at a quarter, an eighth and a sixteenth of the input's size
STRIDE = 2  # input pixels to a cell of the maps


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class UNet(nn.Module):
    """BGR in 0..1 to a map for each point and a last one for the background, which sum to 1 in every cell.

    Wide layers at full size are what makes a U-Net slow, so this one drops to a quarter at once, and its last
    layer draws 2 x 2 cells from each feature.
    """

    def __init__(self, points: int) -> None:
        super().__init__()
        self.stem = convolution(3, STEM, kernel=4, stride=2)
        self.down = nn.ModuleList(convolution(a, b, stride=2) for a, b in pairwise((STEM, *WIDTHS)))
        self.across = nn.ModuleList(convolution(width, width) for width in WIDTHS)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in pairwise(WIDTHS))
        self.up = nn.ModuleList(convolution(width, width) for width in WIDTHS[:-1])
        self.head = nn.Conv2d(WIDTHS[0], 4 * (points + 1), 1)
        assert self.head.bias is not None
        self.head.bias.data[-4:] = 6.0  # nearly every cell is background

    def logits(self, image: Tensor) -> Tensor:
        features, skips = self.stem(image - 0.5), []
        for down, across in zip(self.down, self.across, strict=True):
            features = down(features)
            features = features + across(features)
            skips.append(features)
        for level in reversed(range(len(self.up))):
            coarse = functional.interpolate(self.narrow[level](features), scale_factor=2.0)
            features = self.up[level](skips[level] + coarse)
        return functional.pixel_shuffle(self.head(features).contiguous(), 2)

    def forward(self, image: Tensor) -> Tensor:
        odds = torch.exp(self.logits(image).clamp(-30, 30))  # ONNX Runtime's softmax is slow across channels
        return odds / odds.sum(dim=1, keepdim=True)
