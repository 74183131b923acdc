"""The result of a calibration."""

import copy
import math
import warnings
from collections.abc import Iterator

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import check_count, check_share
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.calibration.run import Run
from botorch_rbi.problem.distributions import Marginal

# A fit whose p-value lies below this is flagged.
SIGNIFICANCE = 0.05
# Predictive draws mix this many parameter sets.
NUM_MIXED = 512


class CalibrationWarning(UserWarning):
    """A posterior should not be trusted: the model does not fit, or sampling did not finish."""


class Posterior:
    """Samples of the parameters, with what is needed to judge and use them.

    Attributes:
        samples: `s x p` equally weighted parameter sets, columns in the order of the priors.
        names: The parameters' names.
        observed: The `n x m` observations.
        fit_p_value: Small when no parameter value reproduces the observations. It is NaN if the fit
            was not checked: only `calibrate` checks it, and only in a run that it finishes.
        failure: Why the samples are not those of the posterior, or None.
        num_calls: The rows that were simulated, each one solve of the model. With an `Emulator`,
            the real solves.
        num_failed_calls: Those among them that gave NaN or infinity.
        num_parameter_sets: The parameter sets that were tried.
    """

    def __init__(
        self, run: Run, scores: Tensor, failure: str | None = None, fit_p_value: float = math.nan
    ) -> None:
        order = torch.randperm(len(scores), generator=run.generator)
        self.priors, self.model, self.observed = run.priors, run.model, run.observed
        self.samples = run.priors.from_normal(scores[order])
        self.names = run.priors.names
        self.failure, self.fit_p_value = failure, fit_p_value
        self.num_calls, self.num_failed_calls = run.num_calls, run.num_failed_calls
        self.num_parameter_sets = run.num_parameter_sets
        self._seed = run.seed

    @property
    def converged(self) -> bool:
        """Whether sampling finished. A run that `max_calls` stopped has not."""
        return self.failure is None

    def interval(self, level: float = 0.9) -> Tensor:
        """The `2 x p` lower and upper ends of the central credible intervals."""
        check_share(level, "level")
        return self.samples.quantile(self.samples.new_tensor([1 - level, 1 + level]) / 2, dim=0)

    def sample_inputs(self, n: int, seed: int = 0) -> Tensor:
        """`n x d` predictive draws of the random inputs, the same for the same `n` and `seed`.

        They hold both the inputs' own scatter and the uncertainty about their parameters.
        """
        return self._predict(n, seed)[0]

    def sample_outputs(self, n: int, seed: int = 0) -> Tensor:
        """`n x m` predictive measurements of `sample_inputs(n, seed)`. Each costs one call."""
        return self.model.measure(*self._predict(n, seed))

    def prior(self) -> "Posterior":
        """The same model with samples of the priors, to see what they alone predict."""
        before = copy.copy(self)
        scores = normals(NUM_MIXED, len(self.names), self._seed).to(self.samples)
        before.samples, before.fit_p_value = self.priors.from_normal(scores), math.nan
        return before

    def summary(self) -> str:
        """A table of the parameters, followed by the cost and by any reason for distrust."""
        width = max(len(str(name)) for name in ["parameter", *self.names])
        header = "".join(f"{title:>12}" for title in ("mean", "sd", "5%", "95%"))
        lines = [f"{'parameter':<{width}}{header}"]
        figures = torch.stack([self.samples.mean(0), self.samples.std(0), *self.interval()], dim=-1)
        for marginal, row, values in zip(
            self.priors.marginals, figures.tolist(), self.samples.T, strict=True
        ):
            cells = "".join(f"{figure:>12.5g}" for figure in row)
            lines.append(f"{marginal.name!s:<{width}}{cells}  {_remark(marginal, values)}".rstrip())
        lines += ["", f"{self.num_calls:,} calls; {self.num_parameter_sets:,} parameter sets."]
        if self.num_failed_calls:
            lines.append(f"{self.num_failed_calls:,} calls failed (NaN or infinity).")
        if self.fit_p_value >= SIGNIFICANCE:
            lines.append(f"Check of fit: passed, p = {self.fit_p_value:.3g}.")
        return "\n".join([*lines, *self._doubts()])

    def __repr__(self) -> str:
        return self.summary()

    def warn(self) -> None:
        """Raise a `CalibrationWarning`, at the sampler's caller, for each reason for distrust."""
        for doubt in self._doubts():
            warnings.warn(doubt, CalibrationWarning, stacklevel=3)

    def _doubts(self) -> Iterator[str]:
        if self.failure is not None:
            yield f"NOT CONVERGED: {self.failure}. These samples are not the posterior."
        if self.fit_p_value < SIGNIFICANCE:
            yield (
                f"POOR FIT: the model does not fit the observations (p = {self.fit_p_value:.3g}), "
                "so do not trust the intervals. Check the inputs' distributions, `noise`, and "
                "whether the priors are too narrow or far too wide."
            )

    def _predict(self, n: int, seed: int) -> tuple[Tensor, Tensor]:
        seed = child_seed(self._seed, 1, check_count(seed, "seed", least=0))
        u = self.model.uniforms(check_count(n, "n"), seed)
        blocks = u.tensor_split(min(n, NUM_MIXED, len(self.samples)))
        pairs = zip(self.samples.split(1), blocks, strict=False)
        inputs = torch.cat([self.model.inputs(theta, block)[0] for theta, block in pairs])
        order = torch.randperm(n, generator=torch.Generator().manual_seed(seed))
        return inputs[order], u[order]


def _remark(prior: Marginal, values: Tensor) -> str:
    ordered = values.sort().values
    own_cdf = torch.searchsorted(ordered, ordered, right=True) / len(ordered)
    if (prior.cdf(ordered) - own_cdf).abs().max() < 0.15:
        return "left at its prior"
    for side, bound in zip(("lower", "upper"), prior.support, strict=True):
        # A flat density puts 10% of the samples this near, a half-normal one 16%.
        gaps = (values - bound).abs()
        if math.isfinite(bound) and (gaps <= gaps.quantile(0.95) / 10).double().mean() > 0.14:
            return f"piled on its {side} bound"
    return ""
