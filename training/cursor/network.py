"""The tracker: a Kalman filter on the physics, whose trust in each assumption a GRU sets step by step.

The filter holds five horizontal vectors: position, offset from where the hand tends to return, velocity, the
acceleration's bias, and that bias's drift. Each step it is told, more or less firmly, that the offset and the
velocity are about zero. Told so firmly at a stroke's end, it stops, and takes back the error that the stroke gathered.
The GRU sees only lengths and angles between vectors, so no heading is special.

In training every tensor has the lanes as one more axis, the last, along which the compiler vectorises. The export has
no such axis, which leaves plain matrix products.
"""

from math import prod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.onnx.utils import register_custom_op_symbolic

from cellsense.inference.cursor.inertia import DURATION, SPIN

HIDDEN = 96
POSITION, OFFSET, VELOCITY, BIAS, DRIFT = range(5)
DRIFT_MEMORY_S = 300.0
TURNING_RAD_S = 0.08  # a gyro drifts in its own way while it turns, and that is remembered through a rest
SWING_SHARE = 0.03  # of the running spread of velocities, renewed each step

# The vectors that the GRU sees and steers by. For each: its size on a sensor at rest, below which differences mean
# nothing, and about how much of it the offset, the velocity and the shown position may lean on.
VECTORS = {
    "mean acceleration": (0.03, 0.15, 0.03, 0.001),
    "last acceleration": (0.03, 0.05, 0.05, 0.001),
    "jerk": (0.03, 0.3, 0.3, 0.003),
    "offset": (0.01, 0.3, 0.3, 0.003),
    "velocity": (0.004, 0.3, 0.3, 0.003),
    "offset along the swing": (0.004, 0.5, 0.3, 0.003),
    "velocity along the swing": (0.004, 0.3, 0.3, 0.003),
    "trace of acceleration": (0.02, 0.3, 0.1, 0.003),
    "trace of offset": (0.01, 0.3, 0.3, 0.003),
    "trace of velocity": (0.004, 0.3, 0.3, 0.02),
    "trace of corrections": (0.0002, 10, 10, 0.06),
}
SCALAR_SIZES = (0.01, 0.01, 0.01, 0.002, 0.002, 0.025, 0.01, 0.5, 0.001)  # the step's scalars, then its tilt
PAIRS = len(VECTORS) * (len(VECTORS) + 1) // 2
FEATURES = len(SCALAR_SIZES) + PAIRS + 4
# The GRU's outputs: for each its scale, and its value before training.
OUTPUTS: dict[str, list[tuple[float, float]]] = {
    "log variances": [(4, first) for first in (-8, -9.5, -9, -14, -1.5, 1)],  # of the process, then the assumptions
    "hints": [(sizes[column], 0) for column in (1, 2, 3) for sizes in VECTORS.values()],
    # Of the tilt to undo, of a correction to show, and of each trace to renew.
    "shares": [(3, 1), (2, -0.5), (2, -2), (2, -3), (2, -3), (2, -3.5)],
    "report": [(4, -1), (4, -11), (4, -8)],
}

# ONNX has asinh (linear near zero, a logarithm beyond), but the exporter does not know that.
register_custom_op_symbolic("aten::asinh", lambda graph, values: graph.op("Asinh", values), 9)


class Memory(NamedTuple):
    hidden: Tensor
    belief: Tensor  # the five vectors in two columns, and their covariance in five more
    swing: Tensor  # the 2 x 2 spread of recent velocities: the line along which the hand goes to and fro
    traces: Tensor  # running means, over spans that the GRU sets


MEMORY_SHAPES = ((HIDDEN,), (5, 7), (2, 2), (4, 2))
STATE_SIZE = sum(map(prod, MEMORY_SHAPES)) + 1


class Tracker(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.sense, self.recall = nn.Linear(FEATURES, 3 * HIDDEN), nn.Linear(HIDDEN, 3 * HIDDEN)
        self.head = nn.Linear(HIDDEN, sum(map(len, OUTPUTS.values())))
        with torch.no_grad():
            self.recall.bias[HIDDEN : 2 * HIDDEN] = torch.linspace(-2, 4, HIDDEN)  # memories from one step to seconds
            self.head.weight.normal_(std=0.01)
            self.head.bias.zero_()

        self.first_belief = torch.cat([torch.zeros(5, 2), torch.diag(torch.tensor([0, 0.1, 0.2, 0.15, 0.007]) ** 2)], 1)
        outputs = torch.tensor([pair for part in OUTPUTS.values() for pair in part])
        self.output_scales, self.first_outputs = outputs.T.contiguous()
        self.share_limits = torch.tensor([1.2, 2, 1, 1, 1, 1])
        # The transition is a sum of terms: one, the step's duration, its square, and the time spent turning.
        powers = torch.stack([torch.eye(5), *torch.zeros(3, 5, 5)])
        powers[1, [POSITION, OFFSET], VELOCITY] = powers[3, BIAS, DRIFT] = 1
        powers[1, VELOCITY, BIAS], powers[1, DRIFT, DRIFT] = -1, -1 / DRIFT_MEMORY_S
        powers[2, [POSITION, OFFSET], BIAS] = -0.5
        self.powers = powers.flatten(1).T.contiguous()
        self.diagonal = torch.eye(5)
        self.kept = torch.ones(5, 7)  # position is handed out as a shift, and starts every step from zero
        self.kept[POSITION, :3] = 0

        rows, columns = torch.triu_indices(len(VECTORS), len(VECTORS))
        self.pairs = rows * len(VECTORS) + columns
        sizes = torch.tensor([size for size, *_ in VECTORS.values()])
        self.feature_sizes = torch.cat([torch.tensor(SCALAR_SIZES), sizes[rows] * sizes[columns], torch.ones(4) / 1e6])
        scalar = torch.arange(FEATURES) < len(SCALAR_SIZES)
        self.feature_scales, self.feature_middles = torch.where(scalar, 0.4, 0.14), 0.6 * scalar

    def first_memory(self, lanes: int) -> Memory:
        memory = Memory(*(torch.zeros(*shape, lanes) for shape in MEMORY_SHAPES))
        return memory._replace(belief=memory.belief + self.first_belief[..., None])

    def forward(self, step: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step, as exported. A state of zeros starts afresh."""
        *parts, started = state[0].split_with_sizes([*map(prod, MEMORY_SHAPES), 1])
        memory = Memory(*(part.reshape(shape) for part, shape in zip(parts, MEMORY_SHAPES, strict=True)))
        memory = memory._replace(belief=memory.belief + (1 - started) * self.first_belief)
        motion, memory = self.advance(step[0], memory)
        return motion[None], torch.cat([*(part.reshape(1, -1) for part in memory), torch.ones(1, 1)], 1)

    def advance(self, step: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        def wide(constant: Tensor) -> Tensor:
            return constant[..., None] if step.dim() > 1 else constant

        pairs, scalars = step.split_with_sizes([12, 8])
        mean, travel, last, jerk, tilt, turn = torch.split(_rows(pairs, 6), 1)
        spin, duration = step[SPIN : SPIN + 1], step[DURATION : DURATION + 1]
        _, motion, bias, _ = memory.belief[:, :2].split_with_sizes([1, 2, 1, 1])  # motion: offset and velocity
        velocity, pushed = motion[1:], mean - bias
        swing = memory.swing + SWING_SHARE * (velocity.transpose(0, 1) * velocity - memory.swing)
        along = _product(motion, swing) / ((swing * wide(self.diagonal[:2, :2])).sum((0, 1)) + 1e-6)
        vectors = torch.cat([pushed, last - bias, jerk, motion, along, memory.traces])

        products = _flat(_product(vectors, vectors.transpose(0, 1)))[self.pairs]
        variances = _flat(memory.belief)[2 + 8 * OFFSET :: 8]
        # Detached, since gradients that go round the loop through the filter and the GRU explode.
        sizes = torch.cat([scalars, torch.linalg.vector_norm(tilt, dim=1), products, variances]).detach()
        compressed = torch.asinh(sizes / wide(self.feature_sizes))
        features = compressed * wide(self.feature_scales) - wide(self.feature_middles)
        hidden = self._recur(features, memory.hidden)
        outputs = wide(self.first_outputs) + _linear(self.head, hidden) * wide(self.output_scales)
        logs, hints, shares, report = outputs.split_with_sizes([len(part) for part in OUTPUTS.values()])
        noises, *doubts = torch.exp(logs.clamp(-16, 8)).split_with_sizes([4, 1, 1])
        shares = (torch.sigmoid(shares) * wide(self.share_limits))[:, None]
        tilt_share, correction_share, renewed = shares.split_with_sizes([1, 1, 4])
        # A swinging hand is off centre by so much of its acceleration, so "about zero" may lean on the vectors.
        expected, lean = _product(_rows(hints, 3), vectors).split_with_sizes([2, 1])

        one = torch.ones(1, *step.shape[1:])
        terms = torch.cat([one, duration, duration * duration, duration * torch.tanh(spin / TURNING_RAD_S)])
        transition = _rows(self.powers @ terms, 5)
        means, covariance = _product(transition, memory.belief).split_with_sizes([2, 5], 1)
        means = means + torch.cat([travel, travel, mean * duration, turn + tilt_share * tilt, _zeros(step, 1, 2)])
        noise = torch.cat([_zeros(step, 1), noises * duration]) * wide(self.diagonal)
        belief = torch.cat([means, _product(covariance, transition.transpose(0, 1)) + noise], 1)
        values = torch.split(torch.cat([expected, _zeros(step, 2, 5)], 1), 1)
        for row, value, doubt in zip((OFFSET, VELOCITY), values, doubts, strict=True):
            column = belief[:, 2 + row : 3 + row]
            belief = belief - column / (column[row : row + 1] + doubt) * (belief[row : row + 1] - value)

        corrected = belief[:, :2]
        moved, _, sped, _ = (corrected - means).split_with_sizes([1, 1, 1, 2])
        shift = means[:1] + correction_share * moved + lean
        traces = memory.traces + renewed * (torch.cat([pushed, motion, sped]) - memory.traces)
        found = torch.cat([_flat(torch.cat([shift, corrected[VELOCITY:DRIFT]])), report])
        return found, Memory(hidden, belief * wide(self.kept), swing, traces)

    def _recur(self, features: Tensor, hidden: Tensor) -> Tensor:
        """A GRU cell."""
        gates, sensed = _linear(self.sense, features).split_with_sizes([2 * HIDDEN, HIDDEN])
        more_gates, recalled = _linear(self.recall, hidden).split_with_sizes([2 * HIDDEN, HIDDEN])
        reset, keep = torch.split(torch.sigmoid(gates + more_gates), HIDDEN)
        new: Tensor = torch.tanh(sensed + reset * recalled)
        return new + keep * (hidden - new)


def _linear(layer: nn.Linear, values: Tensor) -> Tensor:
    return layer.weight @ values + layer.bias[:, None] if values.dim() > 1 else values @ layer.weight.T + layer.bias


def _product(left: Tensor, right: Tensor) -> Tensor:
    """Of tiny matrices. Spelt out over the lanes, the compiler fuses it with its neighbours."""
    return (left[:, :, None] * right).sum(1) if left.dim() > 2 else left @ right


def _rows(values: Tensor, count: int) -> Tensor:
    return values.reshape(count, -1, *values.shape[1:])


def _flat(matrix: Tensor) -> Tensor:
    return matrix.reshape(-1, *matrix.shape[2:])


def _zeros(step: Tensor, *shape: int) -> Tensor:
    return torch.zeros(*shape, *step.shape[1:])
