"""What the network sees of a frame and its rest level. It is part of the graph, where each node costs time."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.onnx.utils import register_custom_op_symbolic

from cellsense.inference.force.rest import FULL_SCALE, LOG_TO_COUNTS

LINEAR_UP_TO = 0.3  # counts of deformation a count of pressure; the electrode under the plate goes far beyond
LEAST_PRESSURE_COUNTS = 10.0
REFERENCE_COUNTS = 100.0  # divided by the load like the electrodes, it tells the network what the load was
GAINS = torch.tensor([0.18, 0.7])  # bring the two halves of `features` to one size

# ONNX has the operator, but the exporter does not know it.
register_custom_op_symbolic("aten::asinh", lambda graph, values: graph.op("Asinh", values), 17)


class Changes(nn.Module):
    """Gives `rest.deformation` less its mean, which is all that warming changes, and the load that it is divided by.

    The reference value takes the place of the pressure, ahead of the electrodes.
    """

    def __init__(self, electrodes: int) -> None:
        super().__init__()
        pressure = np.eye(1, electrodes + 1)
        centred = np.pad(np.eye(electrodes) - 1 / electrodes, (1, 0))
        self.bend = _frame_less_rest(centred * LOG_TO_COUNTS, pressure[0] * REFERENCE_COUNTS)
        self.load = _frame_less_rest(pressure * LINEAR_UP_TO, np.array([LEAST_PRESSURE_COUNTS * LINEAR_UP_TO]))

    def forward(self, counts: Tensor) -> tuple[Tensor, Tensor]:
        both = counts.flatten(1)
        return self.bend((both / (FULL_SCALE - both)).log()), self.load(both)


def features(deformation: Tensor, load: Tensor) -> Tensor:
    """The pattern for each count of pressure, and at unit length, so that light and hard touches teach each other."""
    pattern = torch.asinh(deformation / load)
    return torch.cat([pattern, pattern / torch.linalg.vector_norm(pattern, dim=-1, keepdim=True)], -1)


def fixed_layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0])
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer.requires_grad_(False)


def _frame_less_rest(weight: np.ndarray, bias: np.ndarray) -> nn.Linear:
    return fixed_layer(torch.tensor(np.hstack([weight, -weight])), torch.tensor(bias))
