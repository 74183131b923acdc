"""Two example models: a spring–mass system, and the NASA Langley 2014 subproblem."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from scipy import stats
from torch import Tensor
from torch.special import ndtri

from botorch_rbi.calibration.inputs import beta_quantiles, independent_inputs
from botorch_rbi.calibration.model import StochasticModel

MASSES, COUPLING = (0.7, 0.5, 0.3), 5.0


@dataclass(frozen=True)
class Example:
    """The arguments of `calibrate`, and parameters from which to make synthetic observations."""

    inputs: Callable[[Tensor, Tensor], Tensor]
    priors: Mapping[str, Any]
    num_uniforms: int
    truth: tuple[float, ...]
    response: Callable[[Tensor], Any] | None = None
    output_names: tuple[str, ...] = ("y",)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that a sampler needs."""
        return {"num_uniforms": self.num_uniforms, "response": self.response}

    def draw_inputs(self, n: int, seed: int = 0) -> Tensor:
        """`n x d` independent draws of the inputs at the true parameters."""
        generator = torch.Generator().manual_seed(seed)
        u = torch.rand(n, self.num_uniforms, dtype=torch.double, generator=generator)
        return self.inputs(u.new_tensor([self.truth]), u)[0]

    def observe(self, n: int, seed: int = 0, conditions: Tensor | None = None) -> Tensor:
        """`n x m` synthetic measurements: the response to `draw_inputs(n, seed)`."""
        inputs, like = self.draw_inputs(n, seed), torch.empty(n, len(self.output_names))
        model = StochasticModel(self.inputs, self.response, self.num_uniforms, None, like, None)
        return model.respond(inputs, conditions)


def uniform_priors(**ranges: tuple[float, float]) -> dict[str, Any]:
    return {name: stats.uniform(low, high - low) for name, (low, high) in ranges.items()}


def spring_mass() -> Example:
    """Three coupled masses on springs of uncertain stiffness, after Bi et al.

    The unknowns are the mean and standard deviation of each of the three normal stiffnesses.
    """
    means = {f"mu{i}": (3.0, 7.0) for i in (1, 2, 3)}
    priors = uniform_priors(**means, **{f"sigma{i}": (0.0, 0.5) for i in (1, 2, 3)})
    stiffness = {f"k{i}": ("normal", f"mu{i}", f"sigma{i}") for i in (1, 2, 3)}
    inputs, truth = independent_inputs(stiffness, priors), (4.0, 5.0, 6.0, 0.3, 0.1, 0.2)
    return Example(inputs, priors, 3, truth, natural_frequencies, ("f1", "f2", "f3"))


def natural_frequencies(stiffness: Tensor) -> Tensor:
    """The `rows x 3` frequencies in Hz, ascending, for `rows x 3` stiffnesses to the ground."""
    # The eigenvalues of a symmetric 3 x 3 matrix in closed form: far faster than `eigvalsh`.
    a, b, c = ((k + 2 * COUPLING) / m for k, m in zip(stiffness.unbind(-1), MASSES, strict=True))
    bc, ac, ab = (-COUPLING * math.sqrt(mass / math.prod(MASSES)) for mass in MASSES)
    mean = (a + b + c) / 3
    a, b, c = a - mean, b - mean, c - mean
    radius = ((a * a + b * b + c * c + 2 * (ab**2 + ac**2 + bc**2)) / 6).sqrt()
    determinant = a * (b * c - bc**2) - b * ac**2 - c * ab**2 + 2 * ab * ac * bc
    angle = (determinant / (2 * radius**3)).clamp(-1, 1).acos() / 3
    along, across = radius * angle.cos(), 3**0.5 * radius * angle.sin()
    roots = torch.stack([mean - along - across, mean - along + across, mean + 2 * along])
    return roots.sqrt_().div_(2 * math.pi).movedim(0, -1)


def nasa_2014(response: Callable[[Tensor], Any]) -> Example:
    """Subproblem A of the NASA Langley 2014 challenge: five inputs, eight unknowns, one output.

    Args:
        response: Maps `rows x 5` inputs to the output. NASA's own is closed MATLAB code; without
            it, try `nasa_stand_in`. The example's `truth` is made up, and is not NASA's.
    """
    priors = uniform_priors(
        mean1=(0.6, 0.8),
        variance1=(0.02, 0.04),
        p2=(0.0, 1.0),
        mean4=(-5.0, 5.0),
        variance4=(0.0025, 4.0),
        mean5=(-5.0, 5.0),
        variance5=(0.0025, 4.0),
        correlation=(-1.0, 1.0),
    )
    return Example(_nasa_inputs, priors, 4, (0.64, 0.035, 0.8, 3.0, 0.5, -0.3, 2.0, 0.4), response)


def nasa_stand_in(p: Tensor) -> Tensor:
    """A STAND-IN for NASA's response, invented here. It shares only the range and the two modes."""
    p1, p2, p3, p4, p5 = p.unbind(-1)
    upper = torch.sigmoid(4 * p5)
    return 0.16 * p1.square() + 0.02 * p2 * p3 + upper * (0.24 + 0.06 * (p4 / 2).tanh())


def _nasa_inputs(theta: Tensor, u: Tensor) -> Tensor:
    mean1, variance1, p2, mean4, variance4, mean5, variance5, rho = theta.split(1, dim=-1)
    z4, z5 = ndtri(u[:, 2]), ndtri(u[:, 3])
    p1 = beta_quantiles(u[:, 0], mean1, variance1.sqrt())
    p4 = mean4 + variance4.sqrt() * z4
    p5 = mean5 + variance5.sqrt() * (rho * z4 + (1 - rho.square()).sqrt() * z5)
    return torch.stack(torch.broadcast_tensors(p1, p2, u[:, 1], p4, p5), dim=-1)
