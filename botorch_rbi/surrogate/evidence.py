"""The posterior of one structure's hyperparameters: its mode, and the evidence around it.

The mode is found by Newton steps with the average information matrix (Gilmour et al. 1995), which
costs little more than the gradient and converges in a few steps. The same matrix gives Laplace's
approximation of the evidence, which charges a structure only for parameters that the data fix.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi.surrogate.kernel import MEAN_VARIANCE, bent, correlation, log_slope
from botorch_rbi.surrogate.model import NUGGET
from botorch_rbi.surrogate.warp import Warp

Parameters = dict[str, Tensor]
TUNE = dict(
    jl=0.5,
    jls=0.8,
    jlc=0.8,
    jv=2.0,
    ml=0.3,
    mls=0.6,
    mlc=0.6,
    mv=-1.5,
    mvs=2.0,
    vc=3.0,
    bend=1.0,
    v0=1.0,
)


class Structure(NamedTuple):
    """The discrete choices of a surrogate."""

    family: str = "matern52"
    main_effects: bool = False
    warp: str = "none"  # or "floor" or "ceiling": the side of the data on which its centre lies
    noisy: bool = False
    bends: bool = False
    joint_terms: int = 1


class Prior(NamedTuple):
    """Independent normal priors on a group of parameters, and the interval that they stay in."""

    mean: Tensor
    sd: float
    low: float
    high: float
    factor: str = ""


@dataclass
class Data:
    """Unit-cube inputs, outputs, known noise variances, and the range that a warp must cover."""

    unit: Tensor
    y: Tensor
    known_noise: Tensor
    unknown: Tensor
    low: float
    high: float
    rows: Tensor | slice = field(default_factory=lambda: slice(None))

    def subset(self, most: int) -> "Data":
        """The same data, with the likelihood restricted to `most` evenly spaced rows."""
        if len(self.y) <= most:
            return self
        return replace(self, rows=torch.linspace(0, len(self.y) - 1, most).round().long())

    def warp(self, kind: str, log_gap: float) -> Warp:
        """The warp of the given kind that standardises these outputs."""
        width, centre = self.high - self.low, float(self.y.mean())
        if kind != "none":
            gap = width * math.exp(log_gap)
            centre, width = self.low - gap if kind == "floor" else self.high + gap, gap / 4
        t = (self.y - centre) / width
        t = t if kind == "none" else t.asinh()
        return Warp(
            centre, width, float(t.mean()), float(t.std(correction=0)) or 1.0, kind != "none"
        )


def priors(structure: Structure, d: int) -> dict[str, Prior]:
    """Weak priors for inputs in the unit cube and a standardised output. All but bends are logs."""

    def filled(count: int, value: float) -> Tensor:
        return torch.full((count,), value, dtype=torch.double)

    T = TUNE
    terms = structure.joint_terms
    lengths = filled(terms * d, math.log(T["jl"] * d**0.5))
    lengths[d:] -= 0.7
    variances = filled(terms, T["v0"])
    variances[1:] -= 2
    groups = {
        "joint_lengths": Prior(lengths, T["jls"], -4.5, 6.0, "jlc"),
        "joint_variances": Prior(variances, T["jv"], -20.0, 12.0, "vc"),
    }
    if structure.main_effects:
        groups["main_lengths"] = Prior(filled(d, math.log(T["ml"])), T["mls"], -4.5, 4.0, "mlc")
        groups["main_variances"] = Prior(filled(d, T["mv"] + T["v0"]), T["mvs"], -20.0, 12.0, "vc")
    if structure.bends:
        groups["bends"] = Prior(filled(d, 0.0), T["bend"], -5.0, 5.0)
    if structure.noisy:
        groups["noise"] = Prior(filled(1, -7.0), 5.0, -30.0, 1.0)
    if structure.warp != "none":
        groups[structure.warp] = Prior(filled(1, -2.0), 3.0, -25.0, 4.0)
    return groups


class Mode(NamedTuple):
    """Hyperparameters, and the log evidence of their structure."""

    parameters: Parameters
    evidence: float


def find_mode(structure: Structure, data: Data, start: Parameters, max_steps: int) -> Mode:
    """Climb from `start`; groups that it lacks begin at the mean of their prior."""
    groups = priors(structure, data.unit.shape[1])
    sizes = [len(prior.mean) for prior in groups.values()]
    mean, sd, low, high = (
        torch.cat([torch.zeros_like(prior.mean) + prior[i] for prior in groups.values()])
        for i in range(4)
    )

    covariance = sd.square().diag()
    for factor in ("jlc", "mlc", "vc"):
        loading = torch.cat(
            [torch.full_like(p.mean, TUNE[factor] * (p.factor == factor)) for p in groups.values()]
        )
        covariance += torch.outer(loading, loading)
    precision = torch.linalg.inv(covariance)

    def named(theta: Tensor) -> Parameters:
        return dict(zip(groups, theta.split(sizes), strict=True))

    def evaluate(theta: Tensor) -> tuple[float, "_Likelihood"]:
        likelihood = _Likelihood(structure, data, named(theta))
        return likelihood.value - float((theta - mean) @ precision @ (theta - mean)) / 2, likelihood

    theta = mean.clone()
    for name, values in named(theta).items():
        given = start.get(name, values)[: len(values)]
        values[: len(given)] = given
    theta = theta.clamp(low, high)
    value, likelihood = evaluate(theta)
    if not math.isfinite(value):
        return Mode(named(theta), -math.inf)
    # Newton steps are slow to correct a wrong overall variance, whose best value is known.
    if abs(likelihood.log_misfit) > 0.5:
        scales = torch.cat([torch.full_like(p.mean, p.factor == "vc") for p in groups.values()])
        trial = (theta + likelihood.log_misfit * scales).clamp(low, high)
        trial_value, trial_likelihood = evaluate(trial)
        if trial_value > value:
            theta, value, likelihood = trial, trial_value, trial_likelihood
    damping = 0.1
    for step in range(max_steps + 1):
        gradient, information = likelihood.derivatives()
        gradient = gradient - precision @ (theta - mean)
        information = information + precision
        gradient[((theta <= low) & (gradient < 0)) | ((theta >= high) & (gradient > 0))] = 0
        if step == max_steps or gradient @ torch.linalg.solve(information, gradient) < 0.1:
            break
        for _ in range(4):
            move = torch.linalg.solve(information + damping * torch.eye(len(theta)), gradient)
            trial = (theta + move / max(1.0, float(move.abs().max()) / 2)).clamp(low, high)
            trial_value, trial_likelihood = evaluate(trial)
            if trial_value > value:
                break
            damping = 8 * damping + 1
        else:
            break
        theta, value, likelihood, damping = trial, trial_value, trial_likelihood, damping / 4
    occam = float(torch.linalg.slogdet(information @ covariance).logabsdet) / 2
    return Mode(named(theta), value - occam)


def outputs(
    structure: Structure, data: Data, parameters: Parameters, nudge: float = 0.0
) -> tuple[Warp, Tensor]:
    """The warp, and each observation's noise variance in physical units."""
    log_gap = float(parameters[structure.warp]) + nudge if structure.warp != "none" else 0.0
    warp = data.warp(structure.warp, log_gap)
    noise = data.known_noise
    if structure.noisy:
        noise = noise + data.unknown * parameters["noise"].exp() * data.y.var(correction=0)
    return warp, noise


class _Likelihood:
    """The log marginal likelihood at one value of the hyperparameters."""

    def __init__(self, structure: Structure, data: Data, parameters: Parameters) -> None:
        self._structure, self._data, self._parameters = structure, data, parameters
        self._unit = unit = data.unit[data.rows]
        n, d = unit.shape
        inputs = (bent(unit, parameters["bends"]) if structure.bends else unit).T.contiguous()
        self._gaps = inputs[:, :, None] - inputs[:, None]
        self._squares = squares = self._gaps.square()
        # Row c holds the inverse squared length scales of term c.
        self._rates = (-2 * parameters["joint_lengths"]).exp().view(-1, d)
        self._distances = (self._rates @ squares.flatten(1)).view(-1, n, n)
        variances = parameters["joint_variances"].exp()
        if structure.main_effects:
            rates = (-2 * parameters["main_lengths"]).exp()
            self._rates = torch.cat([self._rates, rates.diag()])
            self._distances = torch.cat([self._distances, squares * rates[:, None, None]])
            variances = torch.cat([variances, parameters["main_variances"].exp()])
        self._variances = variances
        self._terms = correlation(structure.family, self._distances.clone()).mul_(
            variances[:, None, None]
        )

        self._z, self._noise, self._log_jacobian = self._latent(0.0)
        covariance = self._terms.sum(0).add_(MEAN_VARIANCE)
        covariance.diagonal().add_(self._noise + NUGGET * (MEAN_VARIANCE + variances.sum()))
        self._factor, failed = torch.linalg.cholesky_ex(covariance)
        white = torch.linalg.solve_triangular(self._factor, self._z[:, None], upper=False)
        fit = -white.square().sum() / 2 - self._factor.diagonal().log().sum() + self._log_jacobian
        self.log_misfit = float(white.square().mean().clamp_min(1e-10).log())
        self.value = -math.inf if failed else float(fit)

    def _latent(self, nudge: float) -> tuple[Tensor, Tensor, Tensor]:
        warp, noise = outputs(self._structure, self._data, self._parameters, nudge)
        z = warp(self._data.y[self._data.rows])[0]
        slope = warp.slope(z)
        return z, noise[self._data.rows] * slope.square(), slope.log().sum()

    def derivatives(self) -> tuple[Tensor, Tensor]:
        """The gradient and the average information, in the order of the parameters."""
        structure, data, joint = self._structure, self._data, self._structure.joint_terms
        precision = torch.cholesky_inverse(self._factor)
        alpha = torch.cholesky_solve(self._z[:, None], self._factor)[:, 0]
        # With K' the derivative of the covariance, the gradient is Σ (excess ∘ K') / 2, and the
        # information is r K⁻¹ r / 2 for the responses r = K' alpha.
        excess = torch.outer(alpha, alpha).sub_(precision)
        gradients, responses = {}, {}

        def record(name: str, changes: Tensor, factor: float | Tensor = 1.0) -> None:
            gradients[name] = changes.flatten(1) @ excess.flatten() * factor / 2
            responses[name] = (changes @ alpha).T * factor

        slopes = self._terms * log_slope(structure.family, self._distances)
        record(
            "joint_lengths",
            (slopes[:joint, None] * self._squares).flatten(0, 1),
            -2 * self._rates[:joint].flatten(),
        )
        record("joint_variances", self._terms[:joint])
        nugget = NUGGET * self._variances * excess.trace() / 2
        gradients["joint_variances"] += nugget[:joint]
        if structure.main_effects:
            record("main_lengths", slopes[joint:] * self._distances[joint:], -2.0)
            record("main_variances", self._terms[joint:])
            gradients["main_variances"] += nugget[joint:]
        if structure.bends:
            bends = self._parameters["bends"]
            drift = (
                (bent(self._unit, bends + 1e-4) - bent(self._unit, bends - 1e-4)) / 2e-4
            ).T.contiguous()
            pull = (self._rates.T @ slopes.flatten(1)).view_as(self._gaps)
            record("bends", pull.mul_(self._gaps).mul_(drift[:, :, None] - drift[:, None]), 2.0)
        if structure.noisy:
            change = self._noise * data.unknown[data.rows]
            gradients["noise"] = (excess.diagonal() @ change / 2)[None]
            responses["noise"] = (change * alpha)[:, None]
        if structure.warp != "none":
            nudged = zip(
                self._latent(1e-5), (self._z, self._noise, self._log_jacobian), strict=True
            )
            z, noise, log_jacobian = ((new - old) / 1e-5 for new, old in nudged)
            gradients[structure.warp] = (log_jacobian - alpha @ z + excess.diagonal() @ noise / 2)[
                None
            ]
            responses[structure.warp] = (noise * alpha - 2 * z)[:, None]
        white = torch.linalg.solve_triangular(
            self._factor,
            torch.cat([responses[name] for name in self._parameters], dim=1),
            upper=False,
        )
        return torch.cat([gradients[name] for name in self._parameters]), white.T @ white / 2
