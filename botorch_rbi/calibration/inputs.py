"""Random inputs built from named distributions."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

import torch
from scipy import stats
from torch import Tensor
from torch.special import ndtr, ndtri

from botorch_rbi._utils.sampling import normals
from botorch_rbi.calibration.priors import Priors
from botorch_rbi.problem.moments import gumbel_location_and_scale, lognormal_median_and_shape


def _lognormal(u: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
    median, shape = lognormal_median_and_shape(mean, sd, torch.log1p)
    return (median.log() + shape * ndtri(u)).exp()


def _uniform(u: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return low + (high - low).where(high >= low, torch.nan) * u


def _gumbel(u: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
    location, scale = gumbel_location_and_scale(mean, sd)
    return location - scale * (-u.log()).log()


def _gamma(u: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
    shape = (mean / sd).square()
    return mean / shape * _interpolated(stats.gamma, u, shape)


def beta_quantiles(u: Tensor, mean: Tensor, sd: Tensor) -> Tensor:
    """`b x N` quantiles at the `N` levels `u`, for `b x 1` means and standard deviations."""
    total = mean * (1 - mean) / sd.square() - 1
    return _interpolated(stats.beta, u, mean * total, (1 - mean) * total)


# Quantile functions, and the names of their arguments.
FAMILIES: dict[str, tuple[Callable[..., Tensor], tuple[str, ...]]] = {
    "normal": (lambda u, mean, sd: mean + sd * ndtri(u), ("mean", "sd")),
    "lognormal": (_lognormal, ("mean", "sd")),
    "gumbel": (_gumbel, ("mean", "sd")),
    "gamma": (_gamma, ("mean", "sd")),
    "beta": (beta_quantiles, ("mean", "sd")),
    "uniform": (_uniform, ("low", "high")),
    "weibull": (lambda u, shape, scale: scale * (-(-u).log1p()) ** (1 / shape), ("shape", "scale")),
    "constant": (lambda u, value: value.expand(-1, len(u)), ("value",)),
}
# The arguments that must not be negative. Other values give NaN, which rules the parameters out.
POSITIVE = {
    "normal": ("sd",),
    "lognormal": ("mean", "sd"),
    "gumbel": ("sd",),
    "gamma": ("mean", "sd"),
    "beta": ("mean", "sd"),
    "weibull": ("shape", "scale"),
}
# Priors that give an input valid arguments less often than this are taken for a mistake.
LEAST_VALID_SHARE = 0.01


def independent_inputs(inputs: Mapping[str, Any], parameters: Iterable[str]) -> "IndependentInputs":
    """The `simulator` of `calibrate`, for independent inputs.

    Args:
        inputs: For each input a family and its arguments, such as `("normal", "mu", 0.1)`. An
            argument is a number or the name of a parameter. `"normal"`, `"lognormal"`, `"gumbel"`,
            `"gamma"` and `"beta"` take the input's own mean and standard deviation; `"uniform"` its
            ends; `"weibull"` shape and scale; `"constant"` a value. A family of `scipy.stats`, such
            as `stats.t`, takes scipy's arguments. A frozen scipy distribution is a known input.
        parameters: The priors, or their names in order.
    """
    tuples = {name: (law,) if hasattr(law, "ppf") else law for name, law in inputs.items()}
    return IndependentInputs(tuples, list(parameters))


class IndependentInputs:
    """A simulator that knows its inputs' names and families. `independent_inputs` makes one."""

    def __init__(self, inputs: Mapping[str, tuple[Any, ...]], parameters: list[str]) -> None:
        for name, specification in inputs.items():
            _check(name, specification, parameters)
        used = {argument for _, *arguments in inputs.values() for argument in arguments}
        if unused := [name for name in parameters if name not in used]:
            raise ValueError(f"No input uses the parameters {unused}.")
        self.inputs, self.parameters_in_order = dict(inputs), parameters
        self.input_names, self.num_uniforms = list(inputs), len(inputs)

    def __call__(self, theta: Tensor, u: Tensor) -> Tensor:
        columns = [self._quantiles(*pair, theta[:, None]) for pair in self._levels(u)]
        # Whole columns stay together in memory, which is how a response reads them.
        return torch.stack([column.expand(len(theta), -1) for column in columns]).movedim(0, -1)

    def paired(self, theta: Tensor, u: Tensor) -> Tensor:
        """`N x d` inputs, each row of uniforms with a parameter set of its own."""
        columns = [self._quantiles(*pair, theta[None]) for pair in self._levels(u)]
        return torch.stack([column[0] for column in columns], dim=-1)

    def check(self, priors: Priors) -> None:
        """Refuses priors in another order, and those that leave an input without a distribution."""
        if self.parameters_in_order != priors.names:
            raise ValueError("`simulator` was built for other `priors`, or for another order.")
        theta = priors.from_normal(normals(1024, len(priors), seed=0))
        for name, (family, *arguments) in self.inputs.items():
            for role, argument in _positive_arguments(family, arguments):
                if isinstance(argument, str):
                    values = theta[:, priors.names.index(argument)]
                    if (values > 0).double().mean() < LEAST_VALID_SHARE:
                        raise ValueError(
                            f"The prior of {argument!r} gives negative values, but it is the "
                            f"{role} of the input {name!r}, which must be positive."
                        )
            medians = self._quantiles(name, theta.new_full((1,), 0.5), theta[:, None])
            if medians.isfinite().double().mean() < LEAST_VALID_SHARE:
                raise ValueError(
                    f"Under their priors, {arguments} are not valid arguments for the distribution "
                    f"of the input {name!r}."
                )

    def _levels(self, u: Tensor) -> Iterable[tuple[str, Tensor]]:
        return zip(self.inputs, u.T, strict=True)

    def _quantiles(self, name: str, levels: Tensor, theta: Tensor) -> Tensor:
        """One input at `N` levels, for `b x 1 x p` or `1 x N x p` parameters."""
        family, *arguments = self.inputs[name]
        named = dict(zip(self.parameters_in_order, theta.unbind(-1), strict=True))
        values = [named[a] if isinstance(a, str) else theta.new_full((1, 1), a) for a in arguments]
        if not isinstance(family, str):
            return _scipy_quantiles(family, levels[None], *values)
        quantiles = FAMILIES[family][0](levels, *values)
        for _, value in _positive_arguments(family, values):
            if (value < 0).any():
                quantiles = quantiles.where(value >= 0, torch.nan)
        return quantiles


def _positive_arguments(family: Any, arguments: list[Any]) -> list[tuple[str, Any]]:
    if not isinstance(family, str):
        return []
    pairs = zip(FAMILIES[family][1], arguments, strict=True)
    return [(role, argument) for role, argument in pairs if role in POSITIVE.get(family, ())]


def _check(name: str, specification: Any, parameters: list[str]) -> None:
    if not isinstance(specification, tuple | list) or not specification:
        raise TypeError(f"Input {name!r} must be a tuple such as ('normal', 'mu', 'sigma').")
    family, *arguments = specification
    if not hasattr(family, "ppf"):
        if family not in FAMILIES:
            raise ValueError(
                f"Input {name!r} has the family {family!r}. Use one of {list(FAMILIES)}, or a "
                "family of scipy.stats."
            )
        if len(arguments) != len(expected := FAMILIES[family][1]):
            raise ValueError(f"Input {name!r}: {family!r} takes {expected}, not {arguments}.")
    for argument in arguments:
        if not isinstance(argument, Real) and argument not in parameters:
            raise ValueError(f"Input {name!r} uses {argument!r}, which is not among {parameters}.")
    for role, argument in _positive_arguments(family, arguments):
        if not isinstance(argument, str) and argument < 0:
            raise ValueError(f"The {role} of the input {name!r} must be positive, not {argument}.")


def _scipy_quantiles(family: Any, u: Tensor, *arguments: Tensor) -> Tensor:
    return torch.as_tensor(family.ppf(*(x.cpu().numpy() for x in (u, *arguments)))).to(u)


def _interpolated(family: Any, u: Tensor, *arguments: Tensor) -> Tensor:
    """Quantiles that are slow to invert, as cubics through nodes 0.25 normal scores apart."""
    nodes = torch.linspace(-6.5, 6.5, 53).to(u)
    if len(u) <= len(nodes) or any(argument.shape[-1] > 1 for argument in arguments):
        return _scipy_quantiles(family, u, *arguments)
    table = _scipy_quantiles(family, ndtr(nodes), *arguments)
    place = (ndtri(u).clamp(-6.2, 6.2) + 6.5) * 4
    cell, t = place.long(), place.frac()
    a, b, c, d = (table[:, cell + offset] for offset in (-1, 0, 1, 2))
    bend = (2 - t) * (a - 2 * b + c) + (1 + t) * (b - 2 * c + d)
    return (b.lerp(c, t) - t * (1 - t) / 6 * bend).clamp(b, c)
