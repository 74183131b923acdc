"""The check of fit: could the model, at its best parameters, have made the observations?

Each row becomes normal scores, by its rank among simulations at its own condition. Statistics of
those scores are ranked among the statistics of data sets that the model made.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.special import ndtri

from botorch_rbi._utils.chunks import chunk_size, in_chunks
from botorch_rbi.calibration.axes import inverse_root
from botorch_rbi.calibration.distances import AlongAxes
from botorch_rbi.calibration.draws import Draws, even_draws
from botorch_rbi.calibration.likelihood import RowLikelihood
from botorch_rbi.calibration.observations import Observations
from botorch_rbi.calibration.run import Run

# A fit whose p-value lies below this is flagged.
SIGNIFICANCE = 0.05
NUM_DATA_SETS, NUM_DISTANCES, MOST_ROWS = 1999, 199, 2**19
# Each test's p-value is divided by its share of the false alarms. Tests of what was fitted to the
# observations use far less than their share, which is why the shares add up to more than one.
SHAPE_SHARE, ROW_SHARE, TREND_SHARE = 0.8, 0.1, 0.2


class Fit(NamedTuple):
    """The p-value of the check, and the positions of the rows that the model cannot produce."""

    p_value: float = float("nan")
    outliers: tuple[int, ...] = ()


def check_fit(run: Run, likelihood: RowLikelihood, best: Tensor, count: int) -> Fit:
    """The check at the first of some ranked parameter sets, with `count` rows per simulation."""
    data = run.data
    rows = max(count, min(16 * count, MOST_ROWS // len(data.distinct)))
    draws, fresh = run.draws(rows), run.draws(rows)
    for scores in best.split(1):
        pool, others = (run.simulations(scores, own)[0] for own in (draws, fresh))
        if not (pool + others).isnan().any():
            break
    else:
        raise RuntimeError(
            "Where the model fits best, too many simulated rows are NaN or infinite."
        )
    ranks = _Ranks(likelihood, pool, draws)
    observed = data.ungrouped(ranks(data.grouped(data.values), likelihood.table))
    others = likelihood.rounded(others)
    simulated = ranks(others, likelihood.blurred(others, fresh.spare.mT)).mT

    def statistics(scores: Tensor) -> list[Tensor]:
        scores = scores.where(~observed.T.isnan(), torch.nan)
        outputs, uncorrelated = scores[:, :-1].chunk(2, dim=1)
        shapes = outputs if data.values.isnan().any() else uncorrelated
        return [_non_normality(shapes), _extremeness(scores), _trends(outputs, data)]

    sizes = torch.arange(NUM_DATA_SETS).split(chunk_size(observed.numel(), observed.device))
    sets = (_resample(simulated, fresh, data.group, len(size), run.generator).mT for size in sizes)
    chunks = [statistics(observed.T[None]), *map(statistics, sets)]
    own = chunks[0][1][0]
    shape, trends = (torch.cat([chunk[i] for chunk in chunks]) for i in (0, 2))
    extremes = torch.cat([chunk[1].amax(-1) for chunk in chunks])
    row_p = (1 + (extremes[1:] >= own[:, None]).sum(-1)) / len(extremes) / ROW_SHARE
    p_values = [_p_value(shape) / SHAPE_SHARE, _p_value(trends) / TREND_SHARE, float(row_p.min())]
    if len(data.distinct) == 1:
        p_values.append(_distance_p_value(run, likelihood, best, others, fresh, count))
    return Fit(min(1.0, *p_values), tuple((row_p < SIGNIFICANCE).nonzero()[:, 0].tolist()))


class _Ranks:
    """Maps `G x m x R` tables to `G x r x R` normal scores.

    The axes are the outputs, the nearest uncorrelated axes, and last the density, which shows a
    row that lies between two modes or off a surface.
    """

    def __init__(self, likelihood: RowLikelihood, pool: Tensor, draws: Draws) -> None:
        self.density, self.pool, self.draws = likelihood.density, pool, draws
        rounded = likelihood.rounded(pool)
        self.outputs = _NormalScores(rounded, draws.weights)
        usual = self.outputs(rounded[..., : max(64, 2048 // len(pool))]).mT.flatten(0, 1)
        self.whitening = inverse_root(usual.T.cov().view(usual.shape[-1], -1), floor=1e-6)
        joint = self._joint(self.outputs(rounded), likelihood.blurred(rounded, draws.spare.mT))
        self.joint = _NormalScores(joint, draws.weights)

    def __call__(self, table: Tensor, blurred: Tensor) -> Tensor:
        outputs = self.outputs(table)
        joint = self.joint(self._joint(outputs, blurred))
        return torch.cat([outputs, joint.where(~table.isnan().any(-2, True), torch.nan)], dim=-2)

    def _joint(self, outputs: Tensor, blurred: Tensor) -> Tensor:
        patterns = self.density.atoms.patterns(blurred)
        surprise = -self.density(self.pool[None], self.draws, blurred, patterns)[0].unsqueeze(-2)
        return torch.cat([self.whitening @ outputs, surprise], dim=-2)


class _NormalScores:
    """Mid-ranks among `G x r x M` values with `G x M` weights, as normal scores."""

    def __init__(self, values: Tensor, weights: Tensor) -> None:
        self.ordered, order = values.contiguous().sort()
        shares = weights.unsqueeze(-2).expand_as(values).gather(-1, order).cumsum(-1)
        self.shares = torch.nn.functional.pad(shares, (1, 0))

    def __call__(self, values: Tensor) -> Tensor:
        below, above = (
            torch.searchsorted(self.ordered, values.contiguous(), right=r) for r in (False, True)
        )
        shares = (self.shares.gather(-1, below) + self.shares.gather(-1, above)) / 2
        return ndtri(shares.clamp(1e-13, 1 - 1e-13)).where(~values.isnan(), torch.nan)


def _non_normality(scores: Tensor) -> Tensor:
    """Zhang and Wu's Z_A for each row of `... x n` scores, which may hold NaN.

    It weighs the gaps between the empirical and the normal distribution function most in the tails.
    """
    ordered = scores.float().sort().values
    centred = ordered - ordered.nanmean(-1, keepdim=True)
    z = centred / centred.square().nanmean(-1, keepdim=True).sqrt().clamp_min(1e-3)
    below = torch.arange(z.shape[-1]).to(z) + 0.5
    above = (~z.isnan()).sum(-1, keepdim=True) - below
    terms = torch.special.log_ndtr(z) / above + torch.special.log_ndtr(-z) / below
    return -terms.double().nansum(-1)


def _extremeness(scores: Tensor) -> Tensor:
    """How far out each row lies on any of `... x r x n` axes. A high density is not extreme."""
    scores = scores.nan_to_num(0)
    return scores[..., :-1, :].abs().amax(-2).maximum(scores[..., -1, :])


def _trends(scores: Tensor, data: Observations) -> Tensor:
    """How the level and the spread of `b x m x n` scores deviate, overall and along conditions."""
    level, spread = scores.nan_to_num(0), (scores.abs() - (2 / torch.pi) ** 0.5).nan_to_num(0)
    terms = [level.sum(-1).abs(), spread.sum(-1).abs()]
    for condition in data.conditions.T:
        order = condition.argsort(stable=True)
        angles = torch.pi * (order.argsort().to(scores) + 0.5) / len(order)
        waves = (angles[:, None] * torch.arange(1, 4).to(scores)).cos()
        neighbours = level[..., order[1:]] * level[..., order[:-1]]
        terms += [(level @ waves).norm(dim=-1), (spread @ waves[:, 0]).abs(), neighbours.sum(-1)]
    return torch.cat(terms, dim=-1)


def _p_value(statistics: Tensor) -> float:
    """The rank of the first data set among all, each judged by its worst standardised statistic."""
    centred = statistics - statistics[1:].mean(0)
    worst = (centred / centred[1:].std(0).clamp_min(1e-6)).amax(-1)
    return float((worst >= worst[0] - 1e-6).double().mean())


def _distance_p_value(
    run: Run, likelihood: RowLikelihood, best: Tensor, pool: Tensor, draws: Draws, count: int
) -> float:
    """The rank of the least Bhattacharyya distance from any well-fitting parameter set.

    The axes are the observations' independent components, which expose a hidden input's shape.
    """
    complete = ~run.observed.isnan().any(-1)
    candidates = run.simulations(best, even_draws(run.model.uniforms(count, run.next_seed())))
    candidates = likelihood.rounded(candidates[~candidates[:, 0, 0, 0].isnan()])[:, 0].mT
    if complete.sum() < 3 or not len(candidates):
        return 1.0
    distance_from = partial(AlongAxes, independent=True, quick=True)
    least = in_chunks(distance_from(run.observed[complete]), candidates).min()
    data_sets = _resample(pool.mT, draws, run.data.group[complete], NUM_DISTANCES, run.generator)
    distances = in_chunks(
        lambda sets, simulated: distance_from(sets)(simulated[0]),
        data_sets,
        candidates[:1].expand(NUM_DISTANCES, -1, -1),
    )
    return (1 + int((distances >= least).sum())) / (1 + NUM_DISTANCES)


def _resample(
    pool: Tensor, draws: Draws, group: Tensor, count: int, generator: torch.Generator
) -> Tensor:
    """`count x n x r` data sets from a `G x M x r` pool, with their rows in these groups."""
    marks = torch.rand(count, len(group), generator=generator, dtype=torch.double).to(pool) + group
    rows = torch.searchsorted(draws.weights.flatten().cumsum(0), marks)
    return pool.flatten(0, 1)[rows.clamp_max(draws.weights.numel() - 1)]
