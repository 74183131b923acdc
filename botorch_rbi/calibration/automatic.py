"""`calibrate`: from measurements to a posterior, with nothing to tune."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from botorch_rbi.calibration.check import check_fit
from botorch_rbi.calibration.emulator import TOLERABLE_ERROR, Emulator
from botorch_rbi.calibration.likelihood import best_likelihood
from botorch_rbi.calibration.modes import MIN_POPULATIONS, Mode, gather_modes
from botorch_rbi.calibration.observations import Observations
from botorch_rbi.calibration.population import population_size
from botorch_rbi.calibration.posterior import Posterior
from botorch_rbi.calibration.refinement import Replicate, disagreement, foreseen
from botorch_rbi.calibration.run import MAX_FAILED_SHARE, CapReached, Run
from botorch_rbi.calibration.search import Search

NUM_CANDIDATES, NUM_EMULATOR_CANDIDATES = 32, 768
# The usual sweeps through the population in the search and after it, for the projection.
SEARCH_SWEEPS, FINAL_SWEEPS = 45, 10


def calibrate(
    simulator: Callable[..., Any],
    observed: Any,
    priors: Mapping[str, Any],
    *,
    num_uniforms: int | None = None,
    response: Callable[..., Any] | None = None,
    conditions: Any = None,
    noise: Any = None,
    num_simulations: int | None = None,
    num_particles: int | None = None,
    max_calls: int | None = None,
    seed: int = 0,
    progress: bool = True,
) -> Posterior:
    """The posterior of the parameters of a simulator's random inputs, given measurements.

    Independent populations search for where the model fits, by tempered SMC on the Bhattacharyya
    distance. There the simulations give the density of each observed row, and so a likelihood that
    weighs the modes and gives intervals of the right width. Last, the fit is checked.

    Args:
        simulator: Maps tensors of `b x p` parameters and `N x k` uniforms to `b x N x d` random
            inputs. Without `response`, these are the outputs.
        observed: `n x m` measurements, one row per specimen: an array, a tensor or a data frame.
            NaN is a missing value.
        priors: A scalar scipy or torch distribution for each parameter, by name.
        num_uniforms: `k`. A simulator from `independent_inputs` knows it.
        response: The deterministic model, from a tensor of `rows x d` inputs to `rows x m` outputs.
            For an expensive one, pass an `Emulator`.
        conditions: `n x c` test conditions, one row for each observed row, such as
            `{"T": temperatures}`. `response` gets them as its last columns.
        noise: The standard deviation of the measurement error, for all outputs or for each.
        num_simulations: The rows per parameter set at each different condition, besides some for
            the tails. By default there are at least 1,024 and `4 n` in all, and 64 at each.
        num_particles: The particles of two populations. The default is 300, or `50 p` if more.
        max_calls: The most rows to simulate. A run that it stops warns, and is not `converged`.
        seed: The source of all randomness.
        progress: Whether to show the solves made and projected, and the time.

    Warns:
        CalibrationWarning: If the model does not fit, or sampling did not finish.
    """
    emulated = isinstance(response, Emulator)
    if emulated and max_calls is not None:
        raise ValueError("With an Emulator, its `budget` caps the calls: leave out `max_calls`.")
    if conditions is not None and response is None:
        raise ValueError("`conditions` go to the `response`, as its last columns: give one.")
    data = Observations(observed, conditions, missing=True)
    if num_simulations is None:
        least = max(64, max(1024, 4 * len(data.values)) // len(data.distinct))
        num_simulations = 1 << (least - 1).bit_length()
    with Run(
        simulator,
        data,
        priors,
        num_uniforms=num_uniforms,
        response=response,
        noise=noise,
        num_simulations=num_simulations,
        max_calls=max_calls,
        seed=seed,
        progress=progress and not emulated,
    ) as run:
        search = Search(run, population_size(num_particles, len(run.priors)))
        if isinstance(response, Emulator):
            posterior = _sample_emulated(search, response, progress)
        else:
            posterior = _sample(search)
    posterior.warn()
    return posterior


def _sample(search: Search) -> Posterior:
    def replicates() -> Iterator[Replicate]:
        run.expect(len(modes) * FINAL_SWEEPS * size * count * groups)
        likelihood, starts = best_likelihood(run, modes[0].scores, count), modes
        while True:
            yield Replicate(run, likelihood, starts, count, size // 2)

    run, count, size = search.run, search.run.num_simulations, search.size
    groups = len(run.data.distinct)
    run.expect(
        size * (SEARCH_SWEEPS * search.draws.weights.numel() + FINAL_SWEEPS * count * groups)
    )
    try:
        if not (modes := search.modes()):
            return Posterior.of(run, search.scores, search.failure)
        fresh = replicates()
        pair = list(islice(fresh, 2))
        failure = _lone_mode(modes, pair)
        if not foreseen(modes, pair):
            found = (replicate.found() for replicate in chain(pair, fresh))
            modes = gather_modes(found, lambda _: MIN_POPULATIONS) or modes
            pair = list(islice(replicates(), 2))
            failure = failure or _lone_mode(modes, pair)
        scores, doubt = _collected(pair)
        if doubt:
            count, size = 4 * count, 2 * size
            pair = list(islice(replicates(), 2))
            scores, doubt = _collected(pair)
        failure = doubt or failure or _reliance_on_failed_rows(pair[0], scores)
        best = _best_first(pair[0], scores)[:NUM_CANDIDATES]
        fit = check_fit(run, pair[0].likelihood, best, run.num_simulations)
    except CapReached as cap:
        return Posterior.of(run, search.scores, str(cap))
    return Posterior.of(run, scores, failure, fit)


def _collected(pair: list[Replicate]) -> tuple[Tensor, str | None]:
    """The samples of two replicates, and why they are not those of the posterior."""
    first, second = (replicate.collect() for replicate in pair)
    stalled, names = pair[0].failure or pair[1].failure, pair[0].run.priors.names
    return torch.cat([first, second]), stalled or disagreement(first, second, names)


def _lone_mode(modes: list[Mode], pair: list[Replicate]) -> str | None:
    """The probability of the modes that were found once estimates that of those never found."""
    lone = [mode.finders < 2 for mode in modes]
    if (pair[0].weights + pair[1].weights)[lone].sum() / 2 < 0.05:
        return None
    return (
        "some modes were found by only one of the independent populations, so others may be lost; "
        "narrow the priors, or raise `num_particles`"
    )


def _best_first(replicate: Replicate, scores: Tensor) -> Tensor:
    """Some of the samples by likelihood, with their median, which is often better than any."""
    candidates = torch.cat([_thinned(scores), scores.median(0, keepdim=True).values]).unique(dim=0)
    values = replicate.log_likelihood(candidates)
    return candidates[values.nan_to_num(-torch.inf).argsort(descending=True)]


def _reliance_on_failed_rows(replicate: Replicate, scores: Tensor) -> str | None:
    """Why the posterior depends on outputs that the simulator did not give, if it does."""
    if not replicate.run.num_failed_calls:
        return None
    scores = _thinned(scores)
    shares = replicate.run.failed_shares(scores, replicate.draws).mean(-1)
    cubic, quadratic = (replicate.log_likelihood(scores, degree) for degree in (3, 2))
    weights = (quadratic - cubic).nan_to_num(-torch.inf).softmax(0)
    shifts = (weights @ scores - scores.mean(0)) / scores.std(0)
    if shifts.abs().max() <= 0.5 and shares.quantile(0.95) <= 0.95 * MAX_FAILED_SHARE:
        return None
    return (
        f"{shares.mean():.1%} of the simulated rows fail where the model fits, and the result "
        "depends on what they would have been; make the simulator return them"
    )


def _thinned(scores: Tensor) -> Tensor:
    return scores[:: max(1, len(scores) // 128)]


def _sample_emulated(search: Search, emulator: Emulator, progress: bool) -> Posterior:
    def points_at(scores: Tensor) -> Tensor:
        inputs = Posterior.of(run, scores).sample_inputs(NUM_EMULATOR_CANDIDATES, run.next_seed())
        return torch.cat([inputs, conditions], dim=-1)

    def plausible() -> tuple[Tensor, Tensor]:
        scores = torch.cat([mode.scores for mode in search.modes(least=2)] or [search.scores])
        return points_at(scores), _scatter(Posterior.of(run, scores))[:, columns]

    run, names = search.run, search.run.model.output_names or emulator.outputs
    if sorted(names, key=str) != sorted(emulator.outputs) or len(names) != run.model.num_outputs:
        raise ValueError(f"`observed` must have a column for each of {emulator.outputs}, no more.")
    _check_emulated_inputs(run, emulator.inputs)
    columns = [names.index(name) for name in emulator.outputs]
    conditions = run.data.conditions[torch.arange(NUM_EMULATOR_CANDIDATES) % len(run.observed)]
    state = run.generator.get_state()
    emulator.refine(points_at(run.prior_scores(NUM_EMULATOR_CANDIDATES)), plausible, progress)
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


def _scatter(posterior: Posterior) -> Tensor:
    """Rows that scatter as the measurements at one condition do."""
    if len(posterior.data.distinct) == 1 and not posterior.observed.isnan().any():
        return posterior.observed
    first, second = (posterior.sample_outputs(NUM_EMULATOR_CANDIDATES, seed) for seed in (0, 1))
    differences = (first - second) / 2**0.5
    return differences[differences.isfinite().all(-1)]


def _check_emulated_inputs(run: Run, names: list[str]) -> None:
    split = len(names) - run.data.conditions.shape[-1]
    if (run.data.condition_names or names[split:]) != names[split:]:
        raise ValueError(
            f"The Emulator's `inputs` must end with the conditions {run.data.condition_names}."
        )
    if (run.model.input_names or names[:split]) != names[:split]:
        raise ValueError(f"`simulator` does not return {names[:split]}, in that order.")
