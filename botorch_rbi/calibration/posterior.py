"""The result of a calibration."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, check_count, check_share
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.calibration.check import SIGNIFICANCE, Fit
from botorch_rbi.calibration.law import InputLaw, ParameterLaw, separate_modes
from botorch_rbi.calibration.model import StochasticModel, match_names
from botorch_rbi.calibration.observations import Observations
from botorch_rbi.calibration.priors import Priors
from botorch_rbi.calibration.run import Run
from botorch_rbi.calibration.stored import FORMAT, VERSION, Stored, StoredPrior, stored_inputs
from botorch_rbi.calibration.summary import parameter_table, row_list

# Predictive draws mix this many parameter sets.
NUM_MIXED = 512
_COUNTS = ("num_calls", "num_failed_calls", "num_parameter_sets", "seed")


class CalibrationWarning(UserWarning):
    """A posterior should not be trusted: the model does not fit, or sampling did not finish."""


@dataclass(repr=False, eq=False)
class Posterior:
    """Samples of the parameters, with what is needed to judge and use them.

    Attributes:
        samples: `s x p` equally weighted parameter sets, columns in the order of the priors.
        failure: Why the samples are not those of the posterior, or None.
        fit_p_value: Small when no parameter value reproduces the observations. It is NaN if the fit
            was not checked: only `calibrate` checks it, and only in a run that it finishes.
        outliers: The positions of the observed rows that the model cannot produce.
        num_calls: The rows that were simulated, each one solve of the model. With an `Emulator`,
            the real solves.
        num_failed_calls: Those among them that gave NaN or infinity.
        num_parameter_sets: The parameter sets that were tried.
    """

    samples: Tensor
    priors: Priors
    model: StochasticModel
    data: Observations
    failure: str | None
    fit_p_value: float
    outliers: tuple[int, ...]
    num_calls: int
    num_failed_calls: int
    num_parameter_sets: int
    seed: int

    @classmethod
    def of(
        cls, run: Run, scores: Tensor, failure: str | None = None, fit: Fit | None = None
    ) -> "Posterior":
        """The result of a run that ended with these normal scores."""
        order, fit = torch.randperm(len(scores), generator=run.generator), fit or Fit()
        samples, counts = run.priors.from_normal(scores[order]), (getattr(run, n) for n in _COUNTS)
        return cls(samples, run.priors, run.model, run.data, failure, *fit, *counts)

    @property
    def names(self) -> list[str]:
        """The parameters' names."""
        return self.priors.names

    @property
    def observed(self) -> Tensor:
        """The `n x m` observations."""
        return self.data.values

    @property
    def converged(self) -> bool:
        """Whether sampling finished, and independent populations agree."""
        return self.failure is None

    @property
    def trusted(self) -> bool:
        """Whether it has converged, and the check of fit has not failed."""
        return not any(self._doubts())

    def interval(self, level: float = 0.9) -> Tensor:
        """The `2 x p` lower and upper ends of the central credible intervals."""
        check_share(level, "level")
        return self.samples.quantile(self.samples.new_tensor([1 - level, 1 + level]) / 2, dim=0)

    def modes(self) -> list[tuple[float, "Posterior"]]:
        """The probability of each separate mode, and its part of the samples; heaviest first."""
        labels = separate_modes(self.samples, self.priors)
        parts = [self.samples[labels == mode] for mode in labels.unique()]
        return [(len(part) / len(labels), replace(self, samples=part)) for part in parts]

    def sample_inputs(self, n: int, seed: int = 0) -> Tensor:
        """`n x d` predictive draws of the random inputs, the same for the same `n` and `seed`.

        They hold both the inputs' own scatter and the uncertainty about their parameters.
        """
        return self._predict(n, seed)[0]

    def sample_outputs(self, n: int, seed: int = 0, conditions: Any = None) -> Tensor:
        """`n x m` predictive measurements of `sample_inputs(n, seed)`. Each costs one call.

        `conditions` has one row or `n`. By default, the observed rows' conditions take turns.
        """
        inputs, u = self._predict(n, seed)
        own = self.data.conditions[torch.arange(n) % len(self.observed)]
        if conditions is not None:
            names = self.data.condition_names or list(map(str, range(own.shape[-1])))
            own = as_rows(conditions, names, "conditions").to(own) if names else own[:0]
            if len(own) not in (1, n):
                raise ValueError(f"`conditions` must be one row or {n} of those calibrated with.")
        return self.model.measure(inputs, u, own)

    def input_law(self, names: Sequence[str]) -> InputLaw:
        """The law of the inputs `names`, which `Problem` asks for when it is given a posterior."""
        known = self.model.input_names
        columns = match_names(names, known, "uncertain") if known else slice(None)
        if (count := self.sample_inputs(1)[:, columns].shape[-1]) != len(names):
            raise ValueError(
                f"`uncertain` names {list(names)}, but the calibrated inputs are {known or count}."
            )
        self.warn()
        return InputLaw(self._parameter_law, self.model, columns)

    def prior(self) -> "Posterior":
        """The same model with samples of the priors, to see what they alone predict."""
        scores = normals(NUM_MIXED, len(self.names), self.seed).to(self.samples)
        samples = self.priors.from_normal(scores)
        return replace(self, samples=samples, fit_p_value=math.nan, outliers=())

    def summary(self) -> str:
        """A table of the parameters and of each mode, the cost, and any reason for distrust."""
        lines, modes = parameter_table(self.samples, self.priors), self.modes()
        for number, (weight, mode) in enumerate(modes if len(modes) > 1 else [], start=1):
            title = f"Separate mode {number} of {len(modes)}, with probability {weight:.2f}:"
            lines += ["", title, *parameter_table(mode.samples, self.priors)]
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

    def to_pandas(self) -> Any:
        """The samples as a data frame, with a column for each parameter."""
        import pandas

        return pandas.DataFrame(self.samples.cpu().numpy(), columns=self.names, copy=True)

    def to_arviz(self) -> Any:
        """The samples as ArviZ takes them: one chain, in random order."""
        import arviz
        import xarray

        draws = self.to_pandas().rename_axis("draw").to_xarray().expand_dims(chain=[0])
        tree = xarray.DataTree.from_dict({"posterior": draws})
        # Before version 1, ArviZ had a container of its own.
        return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree

    def save(self, path: str | Path) -> None:
        """Write a JSON file. It holds the families of `independent_inputs`, but no function."""
        model, data = self.model, self.data
        Stored(
            format=FORMAT,
            version=VERSION,
            priors={prior.name: StoredPrior.of(prior) for prior in self.priors.marginals},
            inputs=stored_inputs(model.simulator),
            num_uniforms=model.num_uniforms,
            has_response=model.response is not None,
            noise=None if model.noise is None else model.noise.tolist(),
            output_names=data.names,
            condition_names=data.condition_names,
            failure=self.failure,
            fit_p_value=self.fit_p_value,
            outliers=list(self.outliers),
            **{name: getattr(self, name) for name in _COUNTS},
            observed=data.values.tolist(),
            conditions=data.conditions.tolist() if data.conditions.numel() else None,
            samples=self.samples.tolist(),
        ).write(Path(path))

    @classmethod
    def load(
        cls,
        path: str | Path,
        simulator: Callable[..., Any] | None = None,
        response: Callable[..., Any] | None = None,
    ) -> "Posterior":
        """A saved result.

        Args:
            path: The file that `save` wrote.
            simulator: Needed for draws of the inputs, unless it came from `independent_inputs`.
            response: Needed for draws of the outputs, if the calibration had one.
        """
        file = Stored.read(Path(path))
        try:
            data = Observations(file.observed, file.conditions, missing=True)
            data.names, data.condition_names = file.output_names, file.condition_names
            simulator = simulator or file.restored_inputs() or partial(_lost, "simulator", path)
            response = (response or partial(_lost, "response", path)) if file.has_response else None
            model = StochasticModel(
                simulator, response, file.num_uniforms, file.noise, data.values, data.names
            )
            priors = file.restored_priors()
            samples = as_rows(file.samples, priors.names, "samples")
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        p_value = math.nan if file.fit_p_value is None else file.fit_p_value
        counts = (getattr(file, name) for name in _COUNTS)
        return cls(
            samples, priors, model, data, file.failure, p_value, tuple(file.outliers), *counts
        )

    @cached_property
    def _parameter_law(self) -> ParameterLaw:
        return ParameterLaw(self.samples, self.priors)

    def _doubts(self) -> Iterator[str]:
        if self.failure is not None:
            yield f"NOT CONVERGED: {self.failure}. These samples are not the posterior."
        if self.fit_p_value < SIGNIFICANCE:
            rows = row_list(self.outliers, self.observed)
            yield (
                f"POOR FIT: the model does not fit the observations (p = {self.fit_p_value:.3g}), "
                "so do not trust the intervals. "
                + f"It cannot produce {rows}, counting rows from 0. " * bool(rows)
                + "Check the inputs' distributions, `noise`, and whether the priors are too narrow."
            )

    def _predict(self, n: int, seed: int) -> tuple[Tensor, Tensor]:
        seed = child_seed(self.seed, 1, check_count(seed, "seed", least=0))
        u = self.model.uniforms(check_count(n, "n"), seed)
        blocks = u.tensor_split(min(n, NUM_MIXED, len(self.samples)))
        pairs = zip(self.samples.split(1), blocks, strict=False)
        inputs = torch.cat([self.model.inputs(theta, block)[0] for theta, block in pairs])
        order = torch.randperm(n, generator=torch.Generator().manual_seed(seed))
        return inputs[order], u[order]


def _lost(argument: str, path: str | Path, *_: Tensor) -> NoReturn:
    raise ValueError(
        f"{path} does not hold the `{argument}`, which was a function. In Python, pass it to "
        f"`Posterior.load(path, {argument}=...)`."
    )
