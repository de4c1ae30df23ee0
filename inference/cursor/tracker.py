"""Position from the IMU alone: the network judges each step, and physics fills in the samples between steps."""

from dataclasses import dataclass, replace
from math import exp

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from cellsense.core.errors import InputError
from cellsense.core.validation import explain
from cellsense.inference.cursor.inertia import Integrator, Moment
from cellsense.inference.cursor.network import UNUSABLE, Motion, TrackerNetwork
from cellsense.inference.model import CARD_FILE, Model
from cellsense.inference.pipeline import Fields

MAX_LOG_VARIANCE = 5.0  # so that no model's answer overflows
SETTLING_S = 1.0  # how long the position is held while the bias is found
SETTLED_AT_REST_S = 0.4  # the same, if the sensor is at rest
BREAK_M2 = 0.05**2  # a guess at what is missed while the samples break off

INTEGRATOR = TypeAdapter(Integrator)


@dataclass(slots=True)
class Estimate:
    """At the end of the last step."""

    position_m: complex = 0j
    velocity_m_s: complex = 0j
    bias_m_s2: complex = 0j
    moving: bool = False
    variance_m2: float = 0.0  # of the position, gathered since the start
    velocity_variance: float = 1.0
    settling_s: float = SETTLING_S


ESTIMATE = TypeAdapter(Estimate)


class VarianceCorrection(BaseModel):
    """From the variance that the network states to the one that was measured. These are the card's parameters."""

    variance_factor: float = Field(1.0, gt=0, le=1000)
    variance_mm2_s: float = Field(0.0, ge=0, le=1e6)  # added while it moves


class Tracker:
    """A sample goes through `integrator.take`, `network.judge` and `follow`. Each may run ahead of the next."""

    def __init__(self, model: Model) -> None:
        try:
            self._correction = VarianceCorrection.model_validate(model.card.parameters)
        except ValidationError as error:
            raise InputError(f"{model.name}/{CARD_FILE}: {explain(error)}") from None
        self.integrator, self.network = Integrator(), TrackerNetwork(model)
        self.now = self.integrator.moment()  # the newest that it has followed
        self.estimate = Estimate()

    def restart(self) -> None:
        """Forget the motion, and carry on from where the position is."""
        missed_m2 = 0.0 if self.now.t_s is None else BREAK_M2
        self.estimate = Estimate(self.position_m(), variance_m2=self.estimate.variance_m2 + missed_m2)
        self.now = replace(self.now, t_s=None, elapsed_s=0.0, velocity_m_s=0j, travel_m=0j)

    def follow(self, moment: Moment, motion: Motion | None) -> None:
        self.now = moment
        if not (step := moment.step):
            return
        if not motion:
            self.restart()
            raise ValueError(UNUSABLE)
        x, y, vx, vy, bx, by, stillness, log_drift, log_velocity_variance = motion
        estimate = self.estimate
        if estimate.settling_s:
            settled = stillness > 0 and estimate.settling_s < SETTLING_S - SETTLED_AT_REST_S
            estimate.settling_s = 0.0 if settled else max(estimate.settling_s - step.duration_s, 0.0)
        estimate.moving = stillness <= 0 and not estimate.settling_s
        estimate.velocity_m_s, estimate.bias_m_s2 = complex(vx, vy), complex(bx, by)
        estimate.velocity_variance = exp(min(log_velocity_variance, MAX_LOG_VARIANCE))
        if estimate.moving:
            estimate.position_m += complex(x, y)
            estimate.variance_m2 += self._correction.variance_factor * exp(min(log_drift, MAX_LOG_VARIANCE))
            estimate.variance_m2 += self._correction.variance_mm2_s * step.duration_s / 1e6

    def position_m(self) -> complex:
        """At the newest sample."""
        estimate, since_s = self.estimate, self.now.elapsed_s
        if not estimate.moving:
            return estimate.position_m
        coasted = (estimate.velocity_m_s - estimate.bias_m_s2 * (since_s / 2)) * since_s
        return estimate.position_m + coasted + self.now.travel_m

    def snapshot(self) -> Fields:
        return {
            "integrator": INTEGRATOR.dump_python(self.integrator, mode="json"),
            "estimate": ESTIMATE.dump_python(self.estimate, mode="json"),
            "state": self.network.state[0].tolist(),
        }

    def restore(self, snapshot: Fields) -> None:
        self.integrator = INTEGRATOR.validate_python(snapshot["integrator"])
        self.now = self.integrator.moment()
        self.estimate = ESTIMATE.validate_python(snapshot["estimate"])
        if len(snapshot["state"]) == self.network.state.size:
            self.network.state = np.array([snapshot["state"]], np.float32)
        else:  # another kind of network wrote it
            self.integrator.restart()
            self.restart()
