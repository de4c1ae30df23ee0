"""Trains the tracker through its own filter, on the error of the displacement over short and long spans."""

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from cellsense.training.cursor.network import Memory, Tracker
from cellsense.training.cursor.streams import Batch, Lanes
from cellsense.training.report import Steps

# Spans in steps (0.25 s, 1 s, 10 s), each with its weight and the error in m below which it no longer matters.
SPANS = ((5, 0.3, 0.0003), (20, 1.5, 0.0005), (200, 1.5, 0.002))
LONGEST = SPANS[-1][0]
MUON_FACTOR = 10


def fit(tracker: Tracker, lanes: Lanes, steps: int, rate: float, compiled: bool) -> None:
    # Muon takes the GRU's two matrices as far as Adam does in far fewer batches.
    matrices = [tracker.sense.weight, tracker.recall.weight]
    others = [tracker.sense.bias, tracker.recall.bias, *tracker.head.parameters()]
    optimisers = (
        torch.optim.Muon(matrices, MUON_FACTOR * rate, weight_decay=0.04, momentum=0.9),
        torch.optim.AdamW(others, rate, betas=(0.9, 0.98), weight_decay=0.02),
    )
    schedules = [LambdaLR(each, lambda at: min((at + 1) / 10, 1, (1 - at / steps) / 0.8)) for each in optimisers]
    count = len(lanes.left)
    members = nn.functional.one_hot(torch.arange(count) % len(lanes.groups)).float()
    advance = torch.compile(tracker.advance, dynamic=False, options={"cpp_wrapper": True}, disable=not compiled)
    memory = first = tracker.first_memory(count)
    past = torch.zeros(LONGEST, count, 5)  # position, truth and summed variance, for spans that began a batch ago
    for _ in (progress := Steps("fitting the tracker", steps)):
        batch = lanes.next()
        carried = (torch.where(batch.fresh, start, part.detach()) for part, start in zip(memory, first, strict=True))
        # They ask for gradients, as in every later step, so that one compiled step serves them all.
        memory = Memory(*(part.requires_grad_() for part in carried))
        past[:, batch.fresh] = torch.tensor([0, 0, torch.nan, torch.nan, 0])
        motions = []
        for step in batch.steps.transpose(1, 2).contiguous():
            motion, memory = advance(step, memory)
            motions.append(motion)
        loss, past = _loss(torch.stack(motions).transpose(1, 2), batch, past, members)
        tracker.zero_grad()
        loss.backward()
        if nn.utils.clip_grad_norm_(tracker.parameters(), 1.0).isfinite():
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                schedule.step()
        progress.loss = loss.item()


def _loss(motions: Tensor, batch: Batch, past: Tensor, members: Tensor) -> tuple[Tensor, Tensor]:
    shift, velocity, _, still, log_drift, log_velocity_variance = motions.split_with_sizes([2, 2, 2, 1, 1, 1], 2)
    moving = still.detach() < 0
    gathered = torch.cat([shift, torch.exp(log_drift.clamp(-20, 5))], 2).mul(moving).cumsum(0)
    position, variance = (gathered + past[-1][:, [0, 1, 4]]).split_with_sizes([2, 1], 2)
    history = torch.cat([past, torch.cat([position, batch.position_m, variance], 2)])

    labelled = batch.still.isfinite()
    still_loss = nn.functional.binary_cross_entropy_with_logits(
        still[..., 0], batch.still.nan_to_num(), reduction="none"
    )
    loss = 2 * _lane_means(still_loss, labelled).mean()

    error, seen = _errors(velocity, batch.velocity_m_s)
    loss = loss + 0.3 * _scale_free(_lane_means(error, seen) + 0.001, members)
    loss = loss + 0.05 * _variance_loss(error, torch.exp(log_velocity_variance[..., 0].clamp(-20, 5)) + 1e-7, seen)
    for span, weight, floor_m in SPANS:
        moved, truly, spread = (history[LONGEST:] - history[LONGEST - span : -span]).split_with_sizes([2, 2, 1], 2)
        error, seen = _errors(moved, truly)
        loss = loss + weight * _scale_free(_lane_means(error, seen) + floor_m, members)
        if span == LONGEST:
            loss = loss + 0.05 * _variance_loss(error, spread[..., 0].clamp(min=0) + floor_m**2 / 4, seen)
    return loss, history[-LONGEST:].detach().clone()


def _errors(found: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    return ((found - truth.nan_to_num()).square().sum(2) + 1e-10).sqrt(), truth[..., 0].isfinite()


def _lane_means(values: Tensor, seen: Tensor) -> Tensor:
    return (values * seen).sum(0) / seen.sum(0).clamp(min=1)


def _scale_free(errors: Tensor, members: Tensor) -> Tensor:
    """The logarithm of each group's mean weighs a millimetre on the desk like a decimetre of a swinging arm."""
    return 2 * torch.log(errors.sqrt() @ members / members.sum(0)).mean()


def _variance_loss(error: Tensor, variance: Tensor, seen: Tensor) -> Tensor:
    """Least where the variance is the mean square of the error. Only misses of ten deviations are forgiven."""
    return _lane_means(torch.log(variance) + 100 * torch.log1p(error.detach().square() / variance / 100), seen).mean()
