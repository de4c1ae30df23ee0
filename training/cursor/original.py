"""IMUMouse's method, as a baseline: a score for "moving", and two GRUs that turn acceleration into motion."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from cellsense.core.console import progress
from cellsense.training.cursor.data import Trial
from cellsense.training.cursor.filters import tanh_gate
from cellsense.training.cursor.world import Positions, poses, world_acceleration

Gate = Literal["tanh", "lstm"]
WINDOW, BATCH = 200, 32


class Recurrent(nn.Module):
    def __init__(self, layers: nn.GRU | nn.LSTM, outputs: int) -> None:
        super().__init__()
        self.layers, self.dense = layers, nn.Linear(layers.hidden_size, outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.dense(self.layers(inputs)[0])
        return outputs


class Original:
    """It is given acceleration in the world frame, which spares it the mounting angle, and trained on random turns."""

    def __init__(self, gate: Gate, trials: list[Trial], steps: int) -> None:
        torch.manual_seed(0)
        self._rng = np.random.default_rng(0)
        self._lstm = Recurrent(nn.LSTM(3, 24), 1) if gate == "lstm" else None
        self._grus = Recurrent(nn.GRU(4, 30, num_layers=2), 2)
        shifts = np.concatenate([np.diff(trial.truth, prepend=np.nan) for trial in trials])
        self._shift_mm = float(np.sqrt(np.nanmean(abs(shifts) ** 2))) + 1e-6
        self._push_m_s2 = float(np.concatenate([world_acceleration(trial.samples) for trial in trials]).std()) + 1e-6
        if self._lstm:
            rows = np.concatenate([np.c_[self._linear(trial), 1 - trial.stillness()] for trial in trials])
            self._fit(self._lstm, "the original's LSTM gate", rows, steps, self._gate_loss)
        inputs = np.concatenate([self._inputs(trial) for trial in trials])
        rows = np.c_[inputs, shifts.real / self._shift_mm, shifts.imag / self._shift_mm]
        self._fit(self._grus, f"the original's GRUs, {gate} gate", rows, steps, self._motion_loss)

    def track(self, trial: Trial) -> Positions:
        with torch.no_grad():
            shifts = self._grus(self._inputs(trial)).double().numpy() @ np.array([1, 1j])
        return np.cumsum(shifts * self._shift_mm)[:, None]

    def _linear(self, trial: Trial) -> Tensor:
        return torch.asinh(torch.tensor([sample.linear_m_s2 for sample in trial.samples]) / 0.1)

    def _inputs(self, trial: Trial) -> Tensor:
        acceleration = world_acceleration(trial.samples) / self._push_m_s2
        yaw = (poses(trial.samples) * poses(trial.samples[:1]).inv()).as_rotvec()[:, 2]
        if self._lstm:
            with torch.no_grad():
                moving = self._lstm(self._linear(trial)).sigmoid()[:, 0].numpy()
        else:
            moving = tanh_gate(np.linalg.norm([sample.linear_m_s2 for sample in trial.samples], axis=1))
        return torch.tensor(np.c_[acceleration.real, acceleration.imag, yaw, moving], dtype=torch.float32)

    def _fit(
        self, network: Recurrent, stage: str, rows: np.ndarray, steps: int, loss: Callable[[Recurrent, Tensor], Tensor]
    ) -> None:
        table = torch.tensor(rows, dtype=torch.float32)
        optimiser = torch.optim.Adam(network.parameters(), 0.01)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in progress(range(steps), stage):
            windows = (self._rng.integers(len(table), size=BATCH) + np.arange(WINDOW)[:, None]) % len(table)
            optimiser.zero_grad()
            loss(network, table[windows]).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()

    @staticmethod
    def _gate_loss(lstm: Recurrent, rows: Tensor) -> Tensor:
        linear, moving = rows.split_with_sizes([3, 1], 2)
        return nn.functional.binary_cross_entropy_with_logits(
            lstm(linear), moving.nan_to_num(), moving.isfinite().float()
        )

    @staticmethod
    def _motion_loss(grus: Recurrent, rows: Tensor) -> Tensor:
        acceleration, rest, shift = torch.split(rows, 2, 2)
        turn = torch.polar(torch.ones(BATCH), torch.rand(BATCH) * 2 * torch.pi)
        acceleration, shift = (
            torch.view_as_real(torch.view_as_complex(pair.contiguous()) * turn) for pair in (acceleration, shift)
        )
        error: Tensor = grus(torch.cat([acceleration, rest], 2)) - shift.nan_to_num()
        return (error * shift.isfinite())[WINDOW // 4 :].square().mean()
