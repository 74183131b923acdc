"""The posterior of one structure's hyperparameters: its mode, and the evidence around it.

The mode is found by Newton steps with the average information matrix (Gilmour et al. 1995), which
costs little more than the gradient and converges in a few steps. The same matrix gives Laplace's
approximation of the evidence, which charges a structure only for parameters that the data fix.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.likelihood import Likelihood, Parameters, Structure
from botorch_rbi.surrogate.priors import Prior


class Mode(NamedTuple):
    """Hyperparameters, and the log evidence of their structure."""

    parameters: Parameters
    evidence: float


class _Point(NamedTuple):
    theta: Tensor
    value: float
    likelihood: Likelihood


def find_mode(structure: Structure, data: Data, start: Parameters, max_steps: int) -> Mode:
    """Climb from `start`; groups that it lacks begin at the mean of their prior."""
    prior = Prior(structure, data.unit.shape[1], data.unit.device)

    def at(theta: Tensor) -> _Point:
        theta = theta.clamp(prior.low, prior.high)
        likelihood, offset = Likelihood(structure, data, prior.named(theta)), theta - prior.mean
        return _Point(
            theta, likelihood.value - float(offset @ prior.precision @ offset) / 2, likelihood
        )

    here = at(prior.vector(start))
    if not math.isfinite(here.value):
        return Mode(prior.named(here.theta), -math.inf)
    # Newton steps are slow to correct a wrong overall variance, whose best value is known.
    if max_steps and abs(here.likelihood.log_misfit) > 0.5:
        rescaled = at(here.theta + here.likelihood.log_misfit * prior.variances)
        here = rescaled if rescaled.value > here.value else here
    damping = 0.1
    for step in range(max_steps + 1):
        gradient, information = here.likelihood.derivatives()
        gradient = gradient - prior.precision @ (here.theta - prior.mean)
        information = information + prior.precision
        gradient[here.theta == torch.where(gradient < 0, prior.low, prior.high)] = 0
        if step == max_steps or gradient @ torch.linalg.solve(information, gradient) < 0.1:
            break
        # Damping turns the step towards the gradient, also for parameters that the data fix well.
        stiffness = (1 + 0.003 * information.diagonal()).diag()
        for retreat in range(4):
            move = torch.linalg.solve(information + damping * stiffness, gradient)
            trial = at(here.theta + move / max(1.0, float(move.abs().max()) / 2) / 2**retreat)
            if trial.value > here.value:
                break
            damping = 8 * damping + 1
        else:
            break
        here, damping = trial, damping / 4
    occam = float(torch.linalg.slogdet(information @ prior.covariance).logabsdet) / 2
    return Mode(prior.named(here.theta), here.value - occam)
