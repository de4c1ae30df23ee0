"""The tracker: a Kalman filter on the physics, whose trust in each assumption a GRU sets step by step.

The filter holds five horizontal vectors: position, offset from where the hand tends to return, velocity, the
acceleration's bias, and that bias's drift. Each step it is told, more or less firmly, that the offset and the
velocity are about zero. Told so firmly at a stroke's end, it stops, and takes back the error that the stroke gathered.
The GRU sees only lengths and angles between vectors, so no heading is special.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.onnx.utils import register_custom_op_symbolic

HIDDEN = 64
POSITION, OFFSET, VELOCITY, BIAS, DRIFT = range(5)
DRIFT_MEMORY_S = 300.0
TURNING_RAD_S = 0.08  # a gyro drifts in its own way while it turns, and that is remembered through a rest
SWING_SHARE = 0.03  # of the running spread of velocities, renewed each step

FEATURES = 9 + 6 * 6 + 2
# The GRU's outputs: for each its scale, and its value before training.
OUTPUTS: dict[str, list[tuple[float, float]]] = {
    "log variances": [(4, first) for first in (-8, -9.5, -9, -14, -1.5, 1)],  # of the process, then the assumptions
    "hints": [
        (scale, 0)
        for scales in ((0.15, 0.05, 0.3, 0.3, 0.3, 0.5), (0.03, 0.05, 0.3, 0.3, 0.3, 0.3), [1e-3] * 2 + [3e-3] * 4)
        for scale in scales
    ],
    "shares": [(3, 1), (2, -0.5)],  # of the tilt to undo, and of a correction to show
    "report": [(4, -1), (4, -11), (4, -8)],
}

# ONNX has asinh (linear near zero, a logarithm beyond), but the exporter does not know that.
register_custom_op_symbolic("aten::asinh", lambda graph, values: graph.op("Asinh", values), 9)


class Prepared(NamedTuple):
    """What follows from the steps alone, and so can be worked out for all of them at once."""

    sensed: Tensor
    vectors: Tensor
    transition: Tensor
    push: Tensor
    tilt: Tensor
    noise: Tensor


class Memory(NamedTuple):
    hidden: Tensor
    belief: Tensor  # the five vectors in two columns, and their covariance in five more
    swing: Tensor  # the 2 x 2 spread of recent velocities: the line along which the hand goes to and fro


MEMORY_SIZES = (HIDDEN, 5 * 7, 2 * 2)
STATE_SIZE = sum(MEMORY_SIZES) + 1


class Tracker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.sense, self.recall = nn.Linear(FEATURES, 3 * HIDDEN), nn.Linear(HIDDEN, 3 * HIDDEN)
        self.head = nn.Linear(HIDDEN, sum(map(len, OUTPUTS.values())))
        with torch.no_grad():
            self.recall.bias[HIDDEN : 2 * HIDDEN] = torch.linspace(-2, 4, HIDDEN)  # memories from one step to seconds
            self.head.weight.normal_(std=0.01)
            self.head.bias.zero_()

        self.unit = torch.eye(5)
        self.first_belief = torch.cat([torch.zeros(5, 2), torch.diag(torch.tensor([0, 0.1, 0.2, 0.15, 0.007]) ** 2)], 1)
        self.output_scales, self.first_outputs = torch.tensor([pair for part in OUTPUTS.values() for pair in part]).T
        self.share_limits = torch.tensor([1.2, 2.0])[:, None]
        # The transition is a sum of terms: one, the step's duration, its square, and the time spent turning.
        self.powers = torch.stack([self.unit, *torch.zeros(3, 5, 5)])
        self.powers[1, [POSITION, OFFSET], VELOCITY] = self.powers[3, BIAS, DRIFT] = 1
        self.powers[1, VELOCITY, BIAS], self.powers[1, DRIFT, DRIFT] = -1, -1 / DRIFT_MEMORY_S
        self.powers[2, [POSITION, OFFSET], BIAS] = -0.5
        self.kept = torch.ones(5, 7)  # position is handed out as a shift, and starts every step from zero
        self.kept[POSITION, :3] = 0
        self.biased = torch.tensor([[1.0], [1.0], [0.0]])
        # About the size of each input on a sensor at rest, below which differences mean nothing.
        self.scalar_scales = torch.tensor([0.02, 0.02, 0.02, 0.004, 0.004, 0.05, 0.02, 1.0])
        self.vector_scales = torch.tensor([0.03, 0.03, 0.03, 0.004, 0.01, 0.004])[:, None]

    def first_memory(self, lanes: int) -> Memory:
        return Memory(torch.zeros(lanes, HIDDEN), self.first_belief.repeat(lanes, 1, 1), torch.zeros(lanes, 2, 2))

    def forward(self, step: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step, as exported. A state of zeros starts afresh."""
        hidden, belief, swing, started = state.split_with_sizes([*MEMORY_SIZES, 1], 1)
        belief = belief.reshape(-1, 5, 7) + (1 - started[:, None]) * self.first_belief
        motion, memory = self.advance(self.prepare(step), Memory(hidden, belief, swing.reshape(-1, 2, 2)))
        return motion, torch.cat([*(part.flatten(1) for part in memory), torch.ones_like(started)], 1)

    def prepare(self, steps: Tensor) -> Prepared:
        mean, travel, last, jerk, tilt, turn = torch.split(steps[:, :12].reshape(-1, 6, 2), 1, 1)
        duration = steps[:, None, 17:18]
        sizes = torch.cat([steps[:, 12:] / self.scalar_scales, torch.linalg.vector_norm(tilt, dim=2) * 500], 1)
        turning = duration * torch.tanh(steps[:, None, 15:16] / TURNING_RAD_S)
        terms = torch.cat([torch.ones_like(duration), duration, duration * duration, turning], 2)
        return Prepared(
            sensed=torch.asinh(sizes) * 0.5 - 0.5,
            vectors=torch.cat([mean, last, jerk], 1),
            transition=(terms @ self.powers.flatten(1)).reshape(-1, 5, 5),
            push=torch.cat([travel, travel, mean * duration, turn, torch.zeros_like(turn)], 1),
            tilt=self.unit[:, BIAS, None] * tilt,
            noise=self.unit * duration,
        )

    def advance(self, step: Prepared, memory: Memory) -> tuple[Tensor, Memory]:
        _, offset, velocity, bias, _ = torch.split(memory.belief[:, :, :2], 1, 1)
        swing = memory.swing + SWING_SHARE * (velocity.transpose(1, 2) * velocity - memory.swing)
        along = _product(offset, swing) / ((swing * self.unit[:2, :2]).sum((1, 2), keepdim=True) + 1e-6)
        vectors = torch.cat([step.vectors - self.biased * bias, velocity, offset, along], 1)

        hidden = self._recur(self._features(step, vectors, memory.belief).detach(), memory.hidden)
        outputs = torch.addcmul(self.first_outputs, self.head(hidden), self.output_scales)
        logs, hints, shares, report = outputs.split_with_sizes([len(part) for part in OUTPUTS.values()], 1)
        noises, *doubts = torch.exp(logs.clamp(-19, 8))[:, None].split_with_sizes([4, 1, 1], 2)
        tilt_share, correction_share = torch.split(self.share_limits * torch.sigmoid(shares)[..., None], 1, 1)
        # A swinging hand is off centre by so much of its acceleration, so "about zero" may lean on the vectors.
        *expected, lean = torch.split(_product(hints.reshape(-1, 3, 6), vectors), 1, 1)

        means, covariance = _product(step.transition, memory.belief).split_with_sizes([2, 5], 2)
        means = means + step.push + tilt_share * step.tilt
        noise = nn.functional.pad(noises, (1, 0)) * step.noise
        belief = torch.cat([means, _product(covariance, step.transition.transpose(1, 2)) + noise], 2)
        for row, value, doubt in zip((OFFSET, VELOCITY), expected, doubts, strict=True):
            column = belief[:, :, 2 + row : 3 + row]
            gain = column / (column[:, row : row + 1] + doubt + 1e-7)
            belief = belief - gain * (belief[:, row : row + 1] - nn.functional.pad(value, (0, 5)))

        coasted = means[:, :1]
        shift = coasted + correction_share * (belief[:, :1, :2] - coasted) + lean
        motion = torch.cat([torch.cat([shift, belief[:, VELOCITY:DRIFT, :2]], 1).flatten(1), report], 1)
        return motion, Memory(hidden, belief * self.kept, swing)

    def _features(self, step: Prepared, vectors: Tensor, belief: Tensor) -> Tensor:
        scaled = vectors / self.vector_scales
        products = _product(scaled, scaled.transpose(1, 2)).flatten(1)
        variances = belief.flatten(1)[:, 2 + 8 * VELOCITY : 3 + 8 * BIAS : 8] * 1e6
        return torch.cat([step.sensed, torch.asinh(torch.cat([products, variances], 1)) * 0.15], 1)

    def _recur(self, features: Tensor, hidden: Tensor) -> Tensor:
        """A GRU cell."""
        gates, sensed = self.sense(features).split_with_sizes([2 * HIDDEN, HIDDEN], 1)
        more_gates, recalled = self.recall(hidden).split_with_sizes([2 * HIDDEN, HIDDEN], 1)
        reset, keep = torch.split(torch.sigmoid(gates + more_gates), HIDDEN, 1)
        new: Tensor = torch.tanh(sensed + reset * recalled)
        return new + keep * (hidden - new)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Of batches of tiny matrices. Spelt out, the compiler fuses it with its neighbours."""
    return (left[..., None] * right[:, None]).sum(2) if torch.compiler.is_compiling() else left @ right
