"""What all samplers share: checked arguments, common random numbers and the count of calls."""

from collections.abc import Callable, Mapping
from typing import Any, Self, TypedDict

import torch
from torch import Tensor
from tqdm import tqdm

from botorch_rbi._utils.arrays import check_count
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.calibration.model import StochasticModel
from botorch_rbi.calibration.priors import Priors
from botorch_rbi.calibration.samples import as_observations, column_names, is_finite

# The most rows that the simulator gets at once, unless one parameter set alone has more.
CHUNK_ROWS = 2**15
# A parameter set is ruled out if more of its rows fail. Otherwise the rest stand in for them.
MAX_FAILED_SHARE = 0.1


class Options(TypedDict, total=False):
    """The keywords that every sampler shares with `calibrate`, which describes them."""

    num_uniforms: int | None
    response: Callable[..., Any] | None
    noise: Any
    num_simulations: int | None
    max_calls: int | None
    seed: int
    progress: bool


class CapReached(Exception):
    """The next simulations would exceed `max_calls`."""


class Run:
    """One sampler's access to the model. As a context, it shows the progress."""

    def __init__(
        self,
        simulator: Callable[..., Any],
        observed: Any,
        priors: Mapping[str, Any],
        *,
        num_uniforms: int | None = None,
        response: Callable[..., Any] | None = None,
        noise: Any = None,
        num_simulations: int | None = None,
        max_calls: int | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> None:
        self.observed = as_observations(observed).detach()
        if self.observed.ndim != 2 or len(self.observed) < 3:
            raise ValueError(
                "`observed` must be a table with a row for each of at least 3 measurements, but "
                f"its shape is {tuple(self.observed.shape)}."
            )
        self.priors = Priors(priors)
        if getattr(simulator, "parameters_in_order", self.priors.names) != self.priors.names:
            raise ValueError("`simulator` was built for other `priors`, or for another order.")
        self.model = StochasticModel(
            simulator, response, num_uniforms, noise, self.observed, column_names(observed)
        )
        if num_simulations is None:
            num_simulations = max(1000, 4 * len(self.observed))
        self.num_simulations = check_count(num_simulations, "num_simulations", least=10)
        self.max_calls = None if max_calls is None else check_count(max_calls, "max_calls")
        self.seed = check_count(seed, "seed", least=0)
        self.generator = torch.Generator().manual_seed(child_seed(seed, 0))
        self.common_uniforms = self.model.uniforms(self.num_simulations, self.next_seed())
        self.num_calls = self.num_failed_calls = self.num_parameter_sets = 0
        self.rounding: Callable[[Tensor], Tensor] = lambda simulated: simulated
        self._progress = progress

    def __enter__(self) -> Self:
        self._bar = tqdm(
            desc="Calibrating",
            total=0,
            unit="solve",
            unit_scale=True,
            disable=not self._progress,
            bar_format="{desc}: {n_fmt} of about {total_fmt} solves |{bar}| {elapsed}<{remaining}",
            delay=1e-9,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.total = self.num_calls
        self._bar.close()

    def expect(self, more_calls: int) -> None:
        """Revise the projection that the progress bar shows."""
        total = self.num_calls + more_calls
        self._bar.total = min(total, self.max_calls or total)
        self._bar.refresh()

    def next_seed(self) -> int:
        return int(torch.randint(2**31, (), generator=self.generator))

    def prior_scores(self, count: int) -> Tensor:
        """The normal scores of `count` draws from the priors."""
        return normals(count, len(self.priors), self.next_seed()).to(self.observed.device)

    def evaluate(
        self, scores: Tensor, statistic: Callable[[Tensor], Tensor], *us: Tensor
    ) -> Tensor:
        """`statistic` of the `b x N x m` simulations at each parameter set; NaN where they fail.

        The parameter sets are split evenly among the uniforms `us`, by default the common ones.

        Raises:
            CapReached: Before any call is made, if they do not all fit under the cap.
        """
        us = us or (self.common_uniforms,)
        needed = self.num_calls + len(scores) * len(us[0])
        if self.max_calls is not None and needed > self.max_calls:
            if self.num_calls == 0:
                raise ValueError(
                    f"`max_calls` is {self.max_calls:,}, but the first population alone takes "
                    f"{needed:,} calls, one for each simulated row. For an expensive response, "
                    "pass response=Emulator(...)."
                )
            raise CapReached(f"the run was stopped by `max_calls` = {self.max_calls:,}")
        self._bar.total = max(self._bar.total, needed)
        values = []
        for theta, u in zip(self.priors.from_normal(scores).tensor_split(len(us)), us, strict=True):
            while len(theta):
                # Chunks start small, so that a slow simulator soon shows how long it will take.
                size = max(1, min(self.num_calls, CHUNK_ROWS) // len(u))
                simulated, usable = self._simulate(theta[:size], u)
                value = statistic(simulated)
                values.append(value.where(usable.view(-1, *[1] * (value.ndim - 1)), torch.nan))
                theta = theta[size:]
        return torch.cat(values)

    def _simulate(self, theta: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        simulated = self.rounding(self.model.measure(self.model.inputs(theta, u), u))
        self.num_parameter_sets += len(theta)
        self.num_calls += len(theta) * len(u)
        self._bar.update(len(theta) * len(u))
        if (usable := is_finite(simulated)).all():
            return simulated, usable
        failed = ~simulated.isfinite().all(-1)
        self.num_failed_calls += int(failed.sum())
        successes_first = failed.byte().argsort(stable=True)
        stand_in = successes_first.gather(-1, (failed.cumsum(-1) - 1).clamp_min(0))
        source = torch.where(failed, stand_in, torch.arange(len(u), device=failed.device))
        mended = simulated.take_along_dim(source.unsqueeze(-1), dim=-2).nan_to_num(0, 0, 0)
        return mended, failed.double().mean(-1) <= MAX_FAILED_SHARE
