"""`calibrate`: approximate Bayesian computation with nothing to tune."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from botorch_rbi._utils.smc import Population
from botorch_rbi.calibration.check import fit_p_value
from botorch_rbi.calibration.emulator import TOLERABLE_ERROR, Emulator
from botorch_rbi.calibration.population import population_size
from botorch_rbi.calibration.posterior import Posterior
from botorch_rbi.calibration.rounding import Rounding
from botorch_rbi.calibration.run import CapReached, Run
from botorch_rbi.calibration.search import Search
from botorch_rbi.calibration.weighting import WeightedResiduals

NUM_REPLICATES, NUM_CANDIDATES = 20, 32
NUM_EMULATOR_CANDIDATES = 768
# The usual sweeps through the population in the search and after it, for the projection.
SEARCH_SWEEPS, FINAL_SWEEPS = 20, 9


def calibrate(
    simulator: Callable[..., Any],
    observed: Any,
    priors: Mapping[str, Any],
    *,
    num_uniforms: int | None = None,
    response: Callable[..., Any] | None = None,
    noise: Any = None,
    num_simulations: int | None = None,
    num_particles: int | None = None,
    max_calls: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Posterior:
    """The posterior of the parameters of a simulator's random inputs, given measurements.

    A search by tempered SMC on the Bhattacharyya distance finds where the model fits. There the
    distance's terms are weighted by their simulated covariance, which gives intervals of the right
    width. Last, the fit is checked.

    Args:
        simulator: Maps `b x p` parameters and `N x k` uniforms to `b x N x d` random inputs, in
            torch or numpy. Without `response`, these are the outputs.
        observed: `n x m` measurements, one row per specimen: an array, a tensor or a data frame.
        priors: A scalar scipy or torch distribution for each parameter, by name.
        num_uniforms: `k`. A simulator from `independent_inputs` knows it.
        response: The deterministic model, from `rows x d` inputs to `rows x m` outputs, in torch or
            numpy. For an expensive one, pass an `Emulator`.
        noise: The standard deviation of the measurement error, for all outputs or for each.
        num_simulations: `N`, the rows per parameter set. The default is 1,000, or `4 n` if more.
        num_particles: The size of the population. The default is 300, or `50 p` if more.
        max_calls: The most rows to simulate. A run that it stops warns, and is not `converged`.
        seed: The source of all randomness.
        progress: Whether to show the solves made and projected, and the time.

    Warns:
        CalibrationWarning: If the model does not fit, or sampling did not finish.
    """
    emulated = isinstance(response, Emulator)
    if emulated and max_calls is not None:
        raise ValueError("With an Emulator, its `budget` caps the calls: leave out `max_calls`.")
    with Run(
        simulator,
        observed,
        priors,
        num_uniforms=num_uniforms,
        response=response,
        noise=noise,
        num_simulations=num_simulations,
        max_calls=max_calls,
        seed=seed,
        progress=progress and not emulated,
    ) as run:
        run.rounding = Rounding(run.observed)
        search = Search(run, population_size(num_particles, len(run.priors)))
        if isinstance(response, Emulator):
            posterior = _sample_emulated(search, response, progress)
        else:
            posterior = _sample(search)
    posterior.warn()
    return posterior


def _sample(search: Search) -> Posterior:
    def exchange(simulated: Tensor) -> Tensor:
        base = search.log_likelihood(simulated)
        return torch.stack([base, weighted(simulated) - base], dim=-1)

    def refine(scores: Tensor) -> Tensor:
        return run.evaluate(scores, exchange)

    run = search.run
    fresh = [
        run.model.uniforms(run.num_simulations, run.next_seed()) for _ in range(NUM_REPLICATES)
    ]
    final_calls = FINAL_SWEEPS * search.size * run.num_simulations
    run.expect(SEARCH_SWEEPS * search.size * search.rows + final_calls)
    population = search.start()
    try:
        if search.finish(population).failure is None:
            run.expect(final_calls)
            weighted = _weighted_residuals(run, population, population.best_first(search), fresh)
            population.values = refine(population.scores)
            population.temper(refine, memory=0.4)
        scores, p_value = population.collect(refine), math.nan
        if population.failure is None:
            best = population.best_first(refine)
            candidates = _usable(run.evaluate(best[:NUM_CANDIDATES], torch.clone))
            pool = _replicates(run, best, fresh).flatten(0, 1)
            p_value = fit_p_value(run.observed, candidates, pool, run.generator)
    except CapReached as cap:
        return Posterior(run, population.scores, str(cap))
    return Posterior(run, scores, population.failure, p_value)


def _sample_emulated(search: Search, emulator: Emulator, progress: bool) -> Posterior:
    def inputs_at(scores: Tensor) -> Tensor:
        return Posterior(run, scores).sample_inputs(NUM_EMULATOR_CANDIDATES, run.next_seed())

    run, names = search.run, search.run.model.output_names or emulator.outputs
    if sorted(names, key=str) != sorted(emulator.outputs) or len(names) != run.model.num_outputs:
        raise ValueError(f"`observed` must have a column for each of {emulator.outputs}, no more.")
    if getattr(run.model.simulator.function, "input_names", emulator.inputs) != emulator.inputs:
        raise ValueError(f"`simulator` does not return {emulator.inputs}, in that order.")
    state = run.generator.get_state()
    emulator.refine(
        anywhere=inputs_at(run.prior_scores(NUM_EMULATOR_CANDIDATES)),
        plausible=lambda: inputs_at(search.finish(search.start()).scores),
        observed=run.observed[:, [names.index(name) for name in emulator.outputs]],
        progress=progress,
    )
    # From here on, the random numbers are those of a run on the real response.
    run.generator.set_state(state)
    posterior = _sample(search)
    posterior.num_calls, posterior.num_failed_calls = emulator.num_solves, len(emulator.failures)
    if posterior.converged and not emulator.error <= TOLERABLE_ERROR:
        posterior.failure = (
            f"the Emulator still errs by {emulator.error:.2g} standard deviations of the "
            "observations; raise its `budget`, or give `noise` if the outputs are nearly dependent"
        )
    return posterior


def _weighted_residuals(
    run: Run, population: Population, best: Tensor, fresh: list[Tensor]
) -> WeightedResiduals:
    weighted = WeightedResiduals(run.observed, _replicates(run, best, fresh), run.generator)
    count = min(len(fresh), len(population.scores) // 10)
    shuffled = population.scores[torch.randperm(len(population.scores), generator=run.generator)]
    groups = run.evaluate(shuffled, weighted.summarize, *fresh[:count]).tensor_split(count)
    weighted.focus([_usable(group) for group in groups], len(run.priors))
    return weighted


def _replicates(run: Run, best: Tensor, fresh: list[Tensor]) -> Tensor:
    """Independent simulations at the best of the ranked parameter sets that seldom fails."""
    for scores in best[:NUM_CANDIDATES].split(1):
        replicates = _usable(run.evaluate(scores.expand(len(fresh), -1), torch.clone, *fresh))
        if len(replicates) >= 2:
            return replicates
    raise RuntimeError("Where the model fits best, too many simulated rows are NaN or infinite.")


def _usable(values: Tensor) -> Tensor:
    return values[~values.flatten(1)[:, 0].isnan()]
