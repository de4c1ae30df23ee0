"""Two ways for values to enter and leave the Transformer: ChatEMG's tables, or as quantities on a log scale."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cellsense.inference.emg.signal import CHANNELS, LEVELS, WINDOW_ROWS

LAGS = (1, 2, 3, 5, 8)
MEMORIES = (6, 20, 60, 400)  # time constants of running means, in rows
COMPONENTS = 5


class Tables(nn.Module):
    """A free vector for each value of each channel, and a head that is tied to the self branch's table."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.own = nn.Embedding(LEVELS, width)
        self.context = nn.Embedding(CHANNELS * LEVELS, width)
        for table in (self.own, self.context):
            nn.init.normal_(table.weight, std=0.02)

    def describe(self, rows: Tensor, positions: Tensor) -> Tensor:
        """What the branches are told of the rows at `positions`: batch, position, channel, feature."""
        return rows.index_select(1, positions).unsqueeze(-1)

    def embed(self, described: Tensor) -> tuple[Tensor, Tensor]:
        values = described[..., 0]
        return self.own(values[..., 0]), self.context(values + torch.arange(CHANNELS) * LEVELS).sum(2)

    def cumulative(self, hidden: Tensor, described: Tensor) -> Tensor:
        return (hidden @ self.own.weight.T).softmax(-1).cumsum(-1)

    def loss(self, hidden: Tensor, described: Tensor, following: Tensor) -> Tensor:
        return functional.cross_entropy(hidden.flatten(0, 1) @ self.own.weight.T, following.flatten())


def log_level(values: Tensor) -> Tensor:
    return torch.log((values + 5.0) / 100)


class Smooth(nn.Module):
    """Knows that near values are alike, and that a stronger signal is the same signal scaled.

    A value enters as its logarithm and its distance from the channel's recent past. The next one leaves as a mixture
    of logistic steps from it, cut into the same 1,000 levels. The first component is no step at all, which a
    median filter makes the likeliest outcome.
    """

    kernels: Tensor
    edges: Tensor
    moves: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        age = torch.arange(-WINDOW_ROWS, WINDOW_ROWS).roll(WINDOW_ROWS)  # so that an age is its own index
        kernels = [(age == lag) + 1e-9 for lag in LAGS] + [torch.exp(-age.abs() / rows) for rows in MEMORIES]
        self.register_buffer("kernels", torch.stack(kernels, 1) * (age >= 0)[:, None])
        inner_edges = log_level(torch.arange(1, LEVELS) - 0.5)
        edges = torch.cat([torch.tensor([-50.0]), inner_edges, torch.tensor([50.0])])
        self.register_buffer("edges", torch.stack([edges, torch.ones_like(edges)]))
        self.register_buffer("moves", (torch.arange(COMPONENTS) > 0).float())
        features = 1 + 2 * len(kernels) + 2 * len(MEMORIES)
        self.own = nn.Linear(features, width, bias=False)
        self.context = nn.Linear(CHANNELS * features, width, bias=False)  # the sum of eight embeddings
        self.head = nn.Linear(width, 3 * COMPONENTS)

    def describe(self, rows: Tensor, positions: Tensor) -> Tensor:
        level = log_level(rows.float())
        step = (level - torch.cat([level[:, :1], level[:, :-1]], 1)).abs()
        weights = self.kernels[positions - torch.arange(rows.shape[1])[:, None]].flatten(1)
        past = torch.cat([level, level * level, step], 2).transpose(1, 2) @ weights / weights.sum(0)
        mean, square, roughness = past.unflatten(2, (-1, self.kernels.shape[1])).transpose(1, 2).split(CHANNELS, 2)
        now = level.index_select(1, positions).unsqueeze(-1)
        spread = torch.log((square - mean * mean)[..., len(LAGS) :] + 2e-3) / 2 + 2
        roughness = torch.log(roughness[..., len(LAGS) :] + 3e-3) + 4
        return torch.cat([now, 4 * (now - mean), torch.tanh(60 * (now - mean)), spread, roughness], -1)

    def embed(self, described: Tensor) -> tuple[Tensor, Tensor]:
        return self.own(described[:, :, 0]), self.context(described.flatten(2))

    def cumulative(self, hidden: Tensor, described: Tensor) -> Tensor:
        return self._share_below(self.edges[:, 1:], hidden, described)

    def loss(self, hidden: Tensor, described: Tensor, following: Tensor) -> Tensor:
        edges = self.edges[:, torch.stack([following, following + 1], -1)].movedim(0, -2)
        below = self._share_below(edges, hidden, described)
        return -(below[..., 1] - below[..., 0] + 1e-6).log().mean()

    def _share_below(self, edges: Tensor, hidden: Tensor, described: Tensor) -> Tensor:
        weight, step, width = self.head(hidden).split(COMPONENTS, -1)
        usual_step = torch.exp(described[..., -1:] - 4) * self.moves
        centre = described[..., :1] + 2 * step * usual_step
        sharpness = (width.exp() * usual_step + 3e-5).reciprocal()
        # One product gives (edge - centre) x sharpness for every pair, in a third of the time that broadcasting takes.
        below = torch.sigmoid(torch.stack([sharpness, -centre * sharpness], -1) @ edges)
        return torch.matmul(weight.softmax(-1).unsqueeze(-2), below).squeeze(-2)
