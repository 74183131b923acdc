"""One interface to the scalar distributions of scipy (frozen or new style) and torch."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor
from torch import distributions as td

# Draws that stand in for a distribution that offers nothing but sampling.
NUM_DRAWS = 2**17
_MOST_ATOMS = 2**16

# Torch families that have no quantile function, or lose the tails in single precision.
_SCIPY_TWINS: dict[type, Callable[[Any], Any]] = {
    td.Beta: lambda d: stats.beta(float(d.concentration1), float(d.concentration0)),
    td.Gamma: lambda d: stats.gamma(float(d.concentration), scale=1 / float(d.rate)),
    td.Chi2: lambda d: stats.chi2(float(d.df)),
    td.LogNormal: lambda d: stats.lognorm(float(d.scale), scale=math.exp(d.loc)),
    td.Normal: lambda d: stats.norm(float(d.loc), float(d.scale)),
    td.Poisson: lambda d: stats.poisson(float(d.rate)),
    td.StudentT: lambda d: stats.t(float(d.df), float(d.loc), float(d.scale)),
    td.Uniform: lambda d: stats.uniform(float(d.low), float(d.high) - float(d.low)),
    td.Gumbel: lambda d: stats.gumbel_r(float(d.loc), float(d.scale)),
    td.Weibull: lambda d: stats.weibull_min(float(d.concentration), scale=float(d.scale)),
}

_FAMILY_NAMES = {
    "binom": "binomial",
    "expon": "exponential",
    "gumbel_l": "Gumbel for minima",
    "gumbel_r": "Gumbel",
    "lognorm": "lognormal",
    "norm": "normal",
    "poisson": "Poisson",
    "randint": "uniform integers",
    "t": "Student's t",
    "triang": "triangular",
    "truncnorm": "truncated normal",
    "weibull_min": "Weibull",
}


class Marginal:
    """A scalar distribution whose methods take and return tensors, without gradients.

    Attributes:
        support: The lowest and highest value, which may be infinite.
        discrete: Whether the distribution consists of atoms.
        sampled: Whether quantiles come from draws, for want of a quantile function.
    """

    def __init__(self, distribution: Any, name: str) -> None:
        self.name = name
        self._law = law = _with_scipy_methods(distribution, name)
        self.sampled = isinstance(law, _TorchLaw) and law.draws is not None
        try:
            ends = np.asarray(law.support(), dtype=float)
        except TypeError as error:
            raise TypeError(f"The distribution of {name!r} lacks parameters: {error}") from None
        if ends.size != 2:
            raise ValueError(f"The distribution of {name!r} must be scalar, not a batch.")
        if np.isnan(ends).any():
            raise ValueError(f"The distribution of {name!r} has invalid parameters.")
        self.support = (float(ends.flat[0]), float(ends.flat[1]))
        self._new_style = not hasattr(law, "ppf")
        if self._new_style:
            # scipy does not export this class, and releases before 1.16 lack it.
            self.discrete = any(c.__name__ == "DiscreteDistribution" for c in type(law).__mro__)
        else:
            self.discrete = hasattr(getattr(law, "dist", law), "logpmf")
        if isinstance(law, _TorchLaw):
            self.discrete = law.distribution.support.is_discrete

    @property
    def family(self) -> str:
        if self._new_style:
            return " ".join(str(self._law).split())
        law = getattr(self._law, "distribution", getattr(self._law, "dist", self._law))
        name = getattr(law, "name", type(law).__name__)
        if name == "Distribution":
            return "discrete" if self.discrete else "continuous"
        return _FAMILY_NAMES.get(name, name)

    @cached_property
    def mean(self) -> float:
        return float(np.squeeze(self._law.mean()))

    @cached_property
    def sd(self) -> float:
        law = self._law
        return float(np.squeeze(law.standard_deviation() if self._new_style else law.std()))

    def cdf(self, x: Tensor) -> Tensor:
        return self._call("cdf", x)

    def from_normal(self, z: Tensor) -> Tensor:
        """The quantiles at Φ(z), precise in both tails."""
        tail, upper = torch.special.log_ndtr(-z.double().abs()).exp().clamp_min(1e-16), z > 0
        values = torch.empty_like(tail)
        values[~upper] = self._call("icdf" if self._new_style else "ppf", tail[~upper])
        if self._new_style and self.discrete:  # scipy cannot invert their upper tails.
            values[upper] = self._call("icdf", 1 - tail[upper].clamp_min(1e-15))
        else:
            values[upper] = self._call("iccdf" if self._new_style else "isf", tail[upper])
        return values

    def atoms(self, reach: float) -> tuple[Tensor, Tensor] | None:
        """The values out to normal scores of ±`reach` and their probabilities, if they are few.

        The outermost values take the probability of all beyond them.
        """
        if not self.discrete:
            return None
        law, shift = _unshifted(self._law)
        low, high = Marginal(law, self.name).from_normal(torch.tensor([-reach, reach])).tolist()
        if (listed := getattr(getattr(law, "dist", law), "xk", None)) is not None:
            values = listed[(low <= listed) & (listed <= high)]
        elif high - low < _MOST_ATOMS:
            values = np.arange(low, high + 1)
        else:
            return None
        masses = np.diff(law.cdf(values[:-1]), prepend=0.0, append=1.0)
        return torch.tensor(values[masses > 0] + float(shift)), torch.tensor(masses[masses > 0])

    def _call(self, method: str, argument: Tensor) -> Tensor:
        result = getattr(self._law, method)(argument.detach().double().cpu().numpy())
        values = torch.tensor(np.asarray(result), dtype=torch.double, device=argument.device)
        return values.reshape(argument.shape)


def draw(distribution: Any, count: int = NUM_DRAWS) -> Tensor:
    """Draws from a torch or scipy distribution: always the same, and without side effects."""
    if isinstance(distribution, td.Distribution):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            return distribution.sample((count,)).double().cpu()
    return torch.tensor(distribution.rvs(size=count, random_state=0), dtype=torch.double)


def _unshifted(law: Any) -> tuple[Any, float]:
    """A discrete law without its `loc`, whose rounding makes scipy miss atoms, and that `loc`."""
    if not hasattr(law, "dist"):
        return law, 0.0
    count, keywords = law.dist.numargs, dict(law.kwds)
    shift = law.args[count] if len(law.args) > count else keywords.pop("loc", 0.0)
    return law.dist(*law.args[:count], **keywords), shift


def _with_scipy_methods(distribution: Any, name: str) -> Any:
    if not isinstance(distribution, td.Distribution):
        if not (hasattr(distribution, "ppf") or hasattr(distribution, "iccdf")):
            raise TypeError(
                f"{name!r} needs a scalar scipy or torch distribution, such as "
                f"scipy.stats.norm(0, 1), not {type(distribution).__name__}."
            )
        return distribution
    if (distribution.batch_shape + distribution.event_shape).numel() != 1:
        raise ValueError(f"The distribution of {name!r} must be scalar, not a batch.")
    if twin := _SCIPY_TWINS.get(type(distribution)):
        return twin(distribution)
    if distribution.has_enumerate_support:
        values = distribution.enumerate_support()
        masses = distribution.log_prob(values).double().flatten().softmax(0)
        return stats.rv_discrete(values=(values.flatten().tolist(), masses.tolist()))
    return _TorchLaw(distribution)


class _TorchLaw:
    """A torch distribution with the methods of a frozen scipy distribution."""

    def __init__(self, distribution: td.Distribution) -> None:
        self.distribution: Any = distribution
        self.draws: np.ndarray | None = None
        try:
            self.ppf(np.array([0.5]))
        except NotImplementedError:
            self.draws = np.sort(draw(distribution).flatten().numpy())

    def ppf(self, u: np.ndarray) -> np.ndarray:
        if self.draws is not None:
            return self.draws[(u * NUM_DRAWS).astype(int).clip(0, NUM_DRAWS - 1)]
        return self.distribution.icdf(torch.as_tensor(u)).detach().numpy()

    def isf(self, u: np.ndarray) -> np.ndarray:
        return self.ppf(1 - u)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        if self.draws is not None:
            return np.searchsorted(self.draws, x, side="right") / NUM_DRAWS
        support, median = self.distribution.support, self.ppf(np.array(0.5))
        low, high = map(float, self.support())
        inside = support.check(torch.as_tensor(x)).numpy() & (low <= x) & (x <= high)
        values = self.distribution.cdf(torch.as_tensor(np.where(inside, x, median)))
        return np.where(inside, values.detach().numpy(), x > median)

    def support(self) -> tuple[float, float]:
        if self.draws is None:
            # A transformed distribution declares the range of its last transform, not its own.
            low, high = np.sort(self.ppf(np.array([0.0, 1.0])).flatten())
            return low, high
        declared = self.distribution.support
        return getattr(declared, "lower_bound", -np.inf), getattr(declared, "upper_bound", np.inf)

    def mean(self) -> float:
        return float(self._even_quantiles().mean())

    def std(self) -> float:
        return float(self._even_quantiles().std())

    def _even_quantiles(self) -> np.ndarray:
        return self.ppf((np.arange(NUM_DRAWS) + 0.5) / NUM_DRAWS)
