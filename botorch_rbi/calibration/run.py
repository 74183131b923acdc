"""What all samplers share: checked arguments, common random numbers and the count of calls."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, TypedDict

import torch
from torch import Tensor
from tqdm import tqdm

from botorch_rbi._utils.arrays import check_count
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.calibration.draws import Draws, even_draws, weighted_draws
from botorch_rbi.calibration.failures import filled_in
from botorch_rbi.calibration.inputs import IndependentInputs
from botorch_rbi.calibration.model import StochasticModel
from botorch_rbi.calibration.observations import Observations
from botorch_rbi.calibration.priors import Priors
from botorch_rbi.calibration.samples import is_finite

# The most rows that the simulator gets at once, unless one parameter set alone has more.
CHUNK_ROWS = 2**15
MAX_SIMULATIONS = 2**22
# A parameter set is ruled out if more of its rows fail, or half of them at one condition.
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
        self.data = observed if isinstance(observed, Observations) else Observations(observed)
        self.observed = self.data.values
        self.priors = Priors(priors)
        if isinstance(simulator, IndependentInputs):
            simulator.check(self.priors)
        self.model = StochasticModel(
            simulator, response, num_uniforms, noise, self.observed, self.data.names
        )
        if num_simulations is None:
            num_simulations = max(1000, 4 * len(self.observed))
        self.num_simulations = check_count(num_simulations, "num_simulations", least=10)
        if num_simulations * len(self.data.distinct) > MAX_SIMULATIONS:
            raise ValueError(
                f"A parameter set may have {MAX_SIMULATIONS:,} simulated rows, not "
                f"{num_simulations * len(self.data.distinct):,}. Lower `num_simulations`."
            )
        self.max_calls = None if max_calls is None else check_count(max_calls, "max_calls")
        self.seed = check_count(seed, "seed", least=0)
        self.generator = torch.Generator().manual_seed(child_seed(seed, 0))
        self.common = even_draws(self.model.uniforms(self.num_simulations, self.next_seed()))
        self.num_calls = self.num_failed_calls = self.num_parameter_sets = 0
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

    def draws(self, count: int) -> Draws:
        """Fresh random numbers for `count` rows at each condition, and for the tails."""
        sizes = (len(self.data.distinct), count, self.model.dim, self.model.num_outputs)
        draws = weighted_draws(*sizes, self.next_seed())
        return Draws(*(part.to(self.observed.device) for part in draws))

    def evaluate(
        self,
        scores: Tensor,
        statistic: Callable[[Tensor], Tensor],
        draws: Draws | None = None,
        degree: int = 3,
    ) -> Tensor:
        """`statistic` of the `b x N x m` simulations at each parameter set; NaN where they fail.

        Args:
            scores: The normal scores of the parameter sets.
            statistic: Its `N` rows run through the conditions, one after another.
            draws: The random numbers, by default the common ones.
            degree: That of the polynomial by which failed rows are filled in.

        Raises:
            CapReached: Before any call is made, if they do not all fit under the cap.
        """
        draws = draws or self.common
        values = []
        for outputs, failed in self._respond(scores, draws):
            usable = torch.ones(len(outputs), dtype=torch.bool, device=outputs.device)
            if failed is not None:
                shares = (failed * draws.weights).sum(-1)
                usable = (shares.mean(-1) <= MAX_FAILED_SHARE) & (shares.amax(-1) <= 0.5)
                outputs = self._mended(outputs, failed & usable[:, None, None], draws, degree)
            value = statistic(self.model.with_noise(outputs, draws.u).flatten(1, 2))
            values.append(value.where(usable.view(-1, *[1] * (value.ndim - 1)), torch.nan))
        return torch.cat(values)

    def simulations(self, scores: Tensor, draws: Draws) -> Tensor:
        """The `b x G x m x M` simulations at each parameter set; NaN where it is ruled out."""
        return self.evaluate(scores, lambda rows: by_condition(rows, draws), draws)

    def failed_shares(self, scores: Tensor, draws: Draws) -> Tensor:
        """The `b x G` probabilities that a simulation fails."""
        shares = [
            outputs.new_zeros(outputs.shape[:2])
            if failed is None
            else (failed * draws.weights).sum(-1)
            for outputs, failed in self._respond(scores, draws)
        ]
        return torch.cat(shares)

    def _respond(self, scores: Tensor, draws: Draws) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Chunks of `b x G x M x m` outputs, with the rows that failed if there are any."""
        u = draws.u.flatten(0, 1)
        self._reserve(len(scores) * len(u))
        conditions = self.data.distinct.repeat_interleave(draws.u.shape[1], dim=0)
        waiting = self.priors.from_normal(scores)
        while len(waiting):
            # Chunks start small, so that a slow simulator soon shows how long it will take.
            size = max(1, min(self.num_calls, CHUNK_ROWS) // len(u))
            theta, waiting = waiting[:size], waiting[size:]
            outputs = self.model.respond(self.model.inputs(theta, u), conditions)
            self.num_parameter_sets += len(theta)
            self.num_calls += len(theta) * len(u)
            self._bar.update(len(theta) * len(u))
            finite, outputs = is_finite(outputs).all(), outputs.unflatten(1, draws.weights.shape)
            failed = None if finite else ~outputs.isfinite().all(-1)
            self.num_failed_calls += 0 if failed is None else int(failed.sum())
            yield outputs, failed

    def _reserve(self, calls: int) -> None:
        needed = self.num_calls + calls
        if self.max_calls is not None and needed > self.max_calls:
            if self.num_calls == 0:
                raise ValueError(
                    f"`max_calls` is {self.max_calls:,}, but the first population alone takes "
                    f"{needed:,} calls, one for each simulated row. For an expensive response, "
                    "pass response=Emulator(...)."
                )
            raise CapReached(f"the run was stopped by `max_calls` = {self.max_calls:,}")
        self._bar.total = max(self._bar.total, needed)

    def _mended(self, outputs: Tensor, failed: Tensor, draws: Draws, degree: int) -> Tensor:
        sets, groups = failed.any(-1).nonzero().T
        outputs = outputs.clone()
        if len(sets):
            u, weights = draws.u[groups, :, : self.model.num_uniforms], draws.weights[groups]
            own = outputs[sets, groups], failed[sets, groups]
            outputs[sets, groups] = filled_in(*own, u, weights, degree)
        return outputs.nan_to_num_(0, 0, 0)


def by_condition(simulated: Tensor, draws: Draws) -> Tensor:
    """`b x N x m` simulations as a `b x G x m x M` table."""
    return simulated.unflatten(1, draws.weights.shape).mT.contiguous()
