"""Learning where a simulator fails.

A handful of failures must locate an edge among many inputs, which only a model that prefers simple
explanations can do. Here the simulator fails in a few regions, and elsewhere at random at an
unknown rate. A region is one side of a plane or of an ellipsoid in some of the inputs, and fewer
inputs are more likely a priori. No success lies inside a region.

Regions are found one after another, each by tempered sequential Monte Carlo on the failures that
are left. The evidence weighs a region against chance, so that a flaky simulator costs no part of
the box. All shapes are quadrics, and so prediction is one matrix product.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import betaln, expit, logit, logsumexp, ndtr, ndtri
from torch import Tensor

from botorch_rbi._utils.proposals import CrankNicolsonProposal
from botorch_rbi._utils.smc import Population
from botorch_rbi.problem.box import Box

Array = NDArray[np.float64]

NUM_SAMPLES = 64
_MAX_REGIONS = 6
_NUM_PARTICLES = 256
_NUM_ANCHORS, _ANCHOR_SD = 16, 0.2
# A standard normal below this range makes a plane; in it, the inside of an ellipsoid; and above
# it, the outside of one.
_BLOB = (0.0, 1.3)
# An ellipsoid's centre lies within this distance of the middle of the unit cube, in each input.
_SPAN = 0.6
# expit(_SQUASH * z) is nearly uniform for a standard normal z.
_SQUASH = 1.7
# A priori, the chance that some failures are random, and the Beta law of their rate.
_FLAKY, _FLAKY_RATE = 0.3, (1.0, 4.0)


class FailureRegions:
    """Posterior samples of the regions where a simulator fails. Calling it gives P(it runs).

    Args:
        successes: The `n x d` points where it ran.
        failures: The `m x d` points where it failed.
        box: The box of the inputs.
        seed: Seeds the sampling.
    """

    def __init__(self, successes: Tensor, failures: Tensor, box: Box, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self._box = box
        good, bad = (_features(box.to_unit(p)).cpu().numpy() for p in (successes, failures))
        regions: list[Array] = []
        while len(bad) and len(regions) < _MAX_REGIONS:
            region, probability = _sample_region(good, bad, rng)
            absent = rng.permutation(NUM_SAMPLES) >= round(probability * NUM_SAMPLES)
            if absent.all():
                break
            coverage = (bad @ region.T > 0).mean(axis=1)
            bad = bad[coverage < min(0.5, coverage.max())]
            region[absent] = 0.0
            regions.append(region)
        self._regions = [torch.from_numpy(region.T).float() for region in regions]

    def __bool__(self) -> bool:
        return bool(self._regions)

    def __call__(self, points: Tensor) -> Tensor:
        """The probability (`...`) that `... x d` points lie outside every region."""
        rows = points.reshape(-1, points.shape[-1])
        # Small pieces stay in the processor's cache.
        failing = torch.cat([self.fails(piece).mean(dim=-1) for piece in rows.split(4096)])
        return (1 - failing).to(points.dtype).reshape(points.shape[:-1])

    def fails(self, points: Tensor) -> Tensor:
        """For `... x d` points, `... x NUM_SAMPLES` ones where a sample has the simulator fail."""
        features = _features(self._box.to_unit(points.detach()).float())
        if not self._regions:
            return features.new_zeros(*points.shape[:-1], NUM_SAMPLES)
        depth = features @ self._regions[0].to(features)
        for region in self._regions[1:]:
            torch.maximum(depth, features @ region.to(features), out=depth)
        return depth.gt_(0)


def _features(unit: Tensor) -> Tensor:
    centred = unit - 0.5
    return torch.cat([centred, centred**2, torch.ones_like(centred[..., :1])], dim=-1)


def _parts(latent: Array) -> tuple[Array, NDArray[np.bool_], Array, Array]:
    """A shape's kind, and for each input whether it is used, its weight and its centre."""
    kind, size = latent[:, :1], latent[:, 1:2]
    order, weight, centre = np.split(latent[:, 2:], 3, axis=1)
    # One input half of the time, two a quarter of the time, and so on; now and then all of them.
    count = np.where(size < -1.5, order.shape[1], 1 - np.log2(expit(_SQUASH * size)))
    return kind, order.argsort(axis=1).argsort(axis=1) + 1 <= count, weight, centre


def _first_draws(bad: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Latent shapes and their log importance weights under the prior.

    The prior alone seldom hits a blob, so half of the draws are blobs between two failures.
    """
    dim = bad.shape[1] // 2
    # A region is the harder to hit, the more inputs it may lie in and the more failures it holds.
    half = int(np.clip(64 * dim**2 * min(len(bad), 8), 2048, 32768))
    middles = bad[rng.integers(len(bad), size=(_NUM_ANCHORS, 2)), :dim].mean(axis=1)
    anchors = np.arctanh(middles.clip(-0.5, 0.5) / _SPAN) * 2 / _SQUASH
    latent = rng.standard_normal((2 * half, 2 + 3 * dim))
    kind, used, _, centre = _parts(latent)
    low, high = ndtr(_BLOB)
    kind[:half] = ndtri(rng.uniform(low, high, (half, 1)))
    near = anchors[np.arange(half) % _NUM_ANCHORS] + _ANCHOR_SD * centre[:half]
    centre[:half] = np.where(used[:half], near, centre[:half])

    own = (used * (centre**2 * (1 - _ANCHOR_SD**-2) / 2 - np.log(_ANCHOR_SD))).sum(axis=1)
    shared = ((used * centre) @ anchors.T - used @ anchors.T**2 / 2) / _ANCHOR_SD**2
    log_ratio = own + logsumexp(shared, axis=1) - np.log(_NUM_ANCHORS * (high - low))
    is_blob = (_BLOB[0] <= kind[:, 0]) & (kind[:, 0] < _BLOB[1])
    return latent, np.log(2) - np.logaddexp(0, np.where(is_blob, log_ratio, -np.inf))


def _shapes(latent: Array) -> Array:
    """Coefficients of the features for standard normal `latent`, which thus defines the prior.

    A shape's score has mean 0 and sd 1 over the box. The region is where it exceeds a threshold.
    """
    kind, used, weight, centre = _parts(latent)
    curvature = np.select([kind < _BLOB[0], kind < _BLOB[1]], [0.0, -1.0], 1.0) * np.exp(weight / 2)
    slope = np.where(
        kind < _BLOB[0], weight, -2 * curvature * _SPAN * np.tanh(_SQUASH * centre / 2)
    )
    slope, curvature = slope * used, curvature * used
    mean = curvature.sum(axis=1, keepdims=True) / 12
    sd = np.sqrt((slope**2 / 12 + curvature**2 / 180).sum(axis=1, keepdims=True))
    return np.hstack([slope, curvature, -mean]) / sd


def _log_chance(num_failures: NDArray[np.int_], num_successes: int) -> Array:
    """The log likelihood of failures that no region explains."""
    a, b = _FLAKY_RATE
    flaky = np.log(_FLAKY) + betaln(a + num_failures, b + num_successes) - betaln(a, b)
    return np.where(num_failures == 0, np.logaddexp(flaky, np.log1p(-_FLAKY)), flaky)


def _thresholds(shapes: Array, good: Array, bad: Array) -> tuple[Array, Array]:
    """Where each shape's threshold may lie, on a scale on which its prior is uniform.

    Returns:
        The ends of intervals, and their log posterior masses. A threshold in the interval `j`
        leaves out every success and the `j` failures with the lowest scores.
    """
    floor = (shapes @ good.T).max(axis=1, keepdims=True, initial=-10.0)
    scores = np.maximum(np.sort(shapes @ bad.T, axis=1), floor)
    ends = expit(_SQUASH * np.hstack([floor, scores]))
    with np.errstate(divide="ignore"):
        return ends, np.log(np.diff(ends, axis=1)) + _log_chance(np.arange(len(bad)), len(good))


def _sample_region(good: Array, bad: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """Samples of one region that holds a failure, and the probability that there is one."""

    def likelihood(latent: Tensor) -> Tensor:
        log_masses = _thresholds(_shapes(latent.numpy()), good, bad)[1]
        fit = torch.from_numpy(np.logaddexp.reduce(log_masses, axis=1))
        return torch.stack([torch.zeros_like(fit), fit], dim=-1)

    latent, log_weights = map(torch.from_numpy, _first_draws(bad, rng))
    values = torch.cat([likelihood(part) for part in latent.tensor_split(32)])
    generator = torch.Generator().manual_seed(int(rng.integers(2**32)))
    population = Population(latent, values, generator, CrankNicolsonProposal())
    log_evidence = population.temper(likelihood, 0.0, log_weights, _NUM_PARTICLES)
    if log_evidence == -np.inf:
        return np.zeros((NUM_SAMPLES, bad.shape[1])), 0.0

    shapes = _shapes(population.scores[:: _NUM_PARTICLES // NUM_SAMPLES].numpy())
    ends, log_masses = _thresholds(shapes, good, bad)
    interval = (log_masses + rng.gumbel(size=log_masses.shape)).argmax(axis=1)
    low, high = (ends[np.arange(NUM_SAMPLES), interval + side] for side in (0, 1))
    # Stratified, so that the median edge lies midway between a success and a failure.
    position = (rng.permutation(NUM_SAMPLES) + 0.5) / NUM_SAMPLES
    shapes[:, -1] -= logit(low + position * (high - low)) / _SQUASH
    return shapes, float(expit(log_evidence - _log_chance(np.array(len(bad)), len(good))))
