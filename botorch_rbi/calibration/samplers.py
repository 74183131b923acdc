"""The classic samplers, for any distance and a tolerance ε that the user picks."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, Unpack

import torch
from torch import Tensor

from botorch_rbi._utils.arrays import as_tensor, check_count
from botorch_rbi._utils.smc import Likelihood
from botorch_rbi.calibration.distances import BhattacharyyaDistance, euclidean_distance
from botorch_rbi.calibration.population import population_size, prior_population
from botorch_rbi.calibration.posterior import Posterior
from botorch_rbi.calibration.run import CapReached, Options, Run

# A prepared `BhattacharyyaDistance`, or a function of `n x m` observed and `b x N x m` simulated.
Distance = BhattacharyyaDistance | Callable[[Tensor, Tensor], Any]

USUAL_SWEEPS = 40


class TwoSteps(NamedTuple):
    """The posterior after each step of the published procedure."""

    euclidean: Posterior
    bhattacharyya: Posterior


def rejection_abc(
    simulator: Callable[..., Any],
    observed: Any,
    priors: Mapping[str, Any],
    *,
    distance: Distance | None = None,
    epsilon: float | None = None,
    num_draws: int = 10_000,
    **options: Unpack[Options],
) -> Posterior:
    """Draw parameter sets from the priors, and keep those that come near the observations.

    Args:
        simulator: As in `calibrate`, like `observed`, `priors` and the `options`.
        distance: Any function `(observed, simulated) -> b`, or a `BhattacharyyaDistance`, which is
            the default.
        epsilon: The largest distance to keep. The default keeps the nearest 1% of the draws.
        num_draws: The parameter sets to try.
    """
    check_count(num_draws, "num_draws", least=2)
    if epsilon is not None:
        _check_epsilon(epsilon)
    with Run(simulator, observed, priors, **options) as run:
        run.expect(num_draws * run.num_simulations)
        affordable = num_draws if run.max_calls is None else run.max_calls // run.num_simulations
        scores = run.prior_scores(min(num_draws, max(affordable, 1)))
        distances = run.evaluate(scores, _prepared(distance, run)).nan_to_num(math.inf, math.inf)
    if epsilon is None:
        kept = distances.argsort()[: max(2, len(scores) // 100)]
        kept = kept[distances[kept].isfinite()]
    else:
        kept = (distances <= epsilon).nonzero()[:, 0]
    if len(kept) < 2:
        raise RuntimeError(
            f"{len(kept)} of {len(scores):,} draws came near enough; the least distance was "
            f"{distances.min():.3g}. Raise `epsilon` or `num_draws`, or use `calibrate`."
        )
    stopped = f"`max_calls` allowed only {len(scores):,} draws" if affordable < num_draws else None
    posterior = Posterior.of(run, scores[kept], stopped)
    posterior.warn()
    return posterior


def tempered_abc(
    simulator: Callable[..., Any],
    observed: Any,
    priors: Mapping[str, Any],
    *,
    epsilon: float,
    distance: Distance | None = None,
    num_particles: int | None = None,
    **options: Unpack[Options],
) -> Posterior:
    """Tempered SMC (transitional MCMC) with the approximate likelihood exp(−d² / ε²).

    Args:
        simulator: As in `calibrate`, like `observed`, `priors`, `num_particles` and the `options`.
        epsilon: The width ε of the likelihood, in the units of the distance.
        distance: Any function `(observed, simulated) -> b`, or a `BhattacharyyaDistance`, which is
            the default.
    """
    with Run(simulator, observed, priors, **options) as run:
        (posterior,) = _update_in_turn(run, [(distance, epsilon)], num_particles)
    posterior.warn()
    return posterior


def two_step_abc(
    simulator: Callable[..., Any],
    observed: Any,
    priors: Mapping[str, Any],
    *,
    epsilon: tuple[float, float],
    distance: Distance | None = None,
    bins: int | None = None,
    num_particles: int | None = None,
    **options: Unpack[Options],
) -> TwoSteps:
    """The procedure of Bi et al.: update on the Euclidean distance, then on the Bhattacharyya.

    The first posterior is the prior of the second step.

    Args:
        simulator: As in `calibrate`, like `observed`, `priors`, `num_particles` and the `options`.
        epsilon: ε for each step. The first is in the units of the outputs.
        distance: The second step's distance, in place of the published joint histogram.
        bins: That histogram's bins per feature, in place of the published ⌈max(n, N) / 10⌉.
    """
    if not isinstance(epsilon, tuple | list) or len(epsilon) != 2:
        raise ValueError(f"`epsilon` must be a pair, one for each step, not {epsilon!r}.")
    if distance is not None and bins is not None:
        raise ValueError("Give `distance` or `bins`, not both.")
    with Run(simulator, observed, priors, **options) as run:
        second = distance or BhattacharyyaDistance(run.observed, "joint", bins)
        steps = [(euclidean_distance, epsilon[0]), (second, epsilon[1])]
        result = TwoSteps(*_update_in_turn(run, steps, num_particles))
    result.bhattacharyya.warn()
    return result


def _update_in_turn(
    run: Run, steps: list[tuple[Any, float]], num_particles: int | None
) -> list[Posterior]:
    measures = [(_prepared(distance, run), _check_epsilon(epsilon)) for distance, epsilon in steps]
    size = population_size(num_particles, len(run.priors))

    def likelihood_up_to(step: int) -> Likelihood:
        def statistic(simulated: Tensor) -> Tensor:
            *earlier, last = (-(d(simulated) / e).square() for d, e in measures[: step + 1])
            return torch.stack([sum(earlier, torch.zeros_like(last)), last], dim=-1)

        return partial(run.evaluate, statistic=statistic)

    run.expect(len(steps) * USUAL_SWEEPS * size * run.num_simulations)
    draw = partial(run.prior_scores, size)
    population, posteriors = prior_population(draw, likelihood_up_to(0), run.generator), []
    for step in range(len(steps)):
        likelihood, scores = likelihood_up_to(step), population.scores
        try:
            if population.failure is None:
                if step:
                    population.values = likelihood(population.scores)
                population.temper(likelihood, memory=0.4)
                scores = population.collect(likelihood)
        except CapReached as cap:
            population.failure, scores = str(cap), population.scores
        posteriors.append(Posterior.of(run, scores, population.failure))
    return posteriors


def _prepared(distance: Distance | None, run: Run) -> Callable[[Tensor], Tensor]:
    if distance is None:
        return BhattacharyyaDistance(run.observed)
    if isinstance(distance, BhattacharyyaDistance):
        return distance
    if not callable(distance):
        raise TypeError(f"`distance` must be a function of two samples, not {distance!r}.")

    def measure(simulated: Tensor) -> Tensor:
        values = as_tensor(distance(run.observed, simulated), "distance").to(simulated.device)
        if values.shape != simulated.shape[:1]:
            raise ValueError(
                f"`distance` must return one value for each of {len(simulated)} simulated samples, "
                f"not shape {tuple(values.shape)}."
            )
        return values

    return measure


def _check_epsilon(epsilon: float) -> float:
    if not 0 < epsilon < math.inf:
        raise ValueError(f"`epsilon` must be positive and finite, not {epsilon!r}.")
    return epsilon
