"""The stepwise-uncertainty-reduction criterion for reliability-based inversion."""

from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.arrays import check_count
from botorch_rbi._utils.sampling import child_seed, uniforms
from botorch_rbi.acquisition.base import Criterion
from botorch_rbi.acquisition.designs import choose_designs, quantile_moments
from botorch_rbi.acquisition.reconditioning import PathCounter
from botorch_rbi.acquisition.screening import GaussianQuantile
from botorch_rbi.acquisition.uncertainty import FORMS
from botorch_rbi.posterior.event import Margins
from botorch_rbi.posterior.paths import OpenScenarios, open_scenarios
from botorch_rbi.posterior.scenarios import Scenarios, ScenarioSampler
from botorch_rbi.problem.problem import Problem

_NUM_DESIGNS, _NUM_SCENARIOS = 48, 512
# Scenarios in doubt that a design's paths can hold; an importance sample stands for any more. The
# number grows with `num_paths`, so that both sampling errors vanish together.
_FEWEST_KEPT, _MOST_KEPT = 32, 512
_MOST_ELEMENTS = 10**8


class qReliabilitySUR(Criterion):
    """The expected reduction U_n - E[U_{n+1}] of the uncertainty about the reliable set.

    U_n = ∫ H(p_n(x)) dx over the design box scaled to volume one, where p_n(x) is the posterior
    probability that x is reliable (Ait Abdelmalek-Lomenech et al., arXiv:2211.01008). p_{n+1} is
    the share of reliable paths among posterior sample paths reconditioned on a fantasy. A design
    that a candidate barely affects gets a closed form instead; fewer do as `num_paths` grows.
    With pending points, the value is that of them and the batch together.

    Args:
        model: A Gaussian model of the outputs at points, in the problem's units.
        problem: The problem.
        design_points: `nx x dx` equally weighted designs. By default, chosen by importance.
        scenarios: `ns x k` equally weighted scenarios. By default, chosen for each design.
        num_paths: The number of sample paths.
        num_fantasies: By default 10 Gauss–Hermite nodes for one new value, and 32 Sobol normals
            for several (batches, pending points or several outputs).
        form: H(p), which is "variance" p(1 - p), "misclassification" min(p, 1 - p), or "entropy"
            in nats.
        X_pending: `p x d` points that are being evaluated.
        posterior_transform: Scalarises the model's outputs into the event's one output.
        observation_noise: Whether new observations carry the model's noise.
        seed: Fixes designs, scenarios, paths and fantasies.
    """

    @torch.no_grad()
    def __init__(
        self,
        model: Model,
        problem: Problem,
        *,
        design_points: Any = None,
        scenarios: Any = None,
        num_paths: int = 100,
        num_fantasies: int | None = None,
        form: str = "variance",
        X_pending: Any = None,
        posterior_transform: PosteriorTransform | None = None,
        observation_noise: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(model, problem, posterior_transform, observation_noise, seed)
        self.num_paths = check_count(num_paths, "num_paths", least=2)
        if num_fantasies is not None:
            check_count(num_fantasies, "num_fantasies", least=2)
        if form not in FORMS:
            raise ValueError(f"`form` must be one of {list(FORMS)}, not {form!r}.")
        self.num_fantasies, self.form = num_fantasies, form
        self._choose_grid(design_points, scenarios)
        self._now = [output.sites(self._open.points) for output in self._event.outputs]
        self._num_sites = self._open.weights.numel()
        self.set_X_pending(X_pending)

    def screen(self, X: Tensor) -> Tensor:
        """A quick closed-form approximation of `forward`, to shortlist candidates."""

        def approximate(X: Tensor) -> Tensor:
            return self._total(self._stand_in.gains(self._slopes(X)))

        return self._in_chunks(approximate, X)

    @property
    def uncertainty(self) -> float:
        """Roughly ∫ p(1 - p) dx, before any pending point is observed."""
        return float(self._weights @ self._stand_in.doubt)

    def promising_points(self) -> Tensor:
        """Points at which a search for the maximum should start: those that decide designs."""
        stake = (self._weights * self._stand_in.doubt)[:, None] * self._stand_in.deciding
        return self._open.points.flatten(0, 1)[stake.flatten().argsort(descending=True)[:256]]

    def _choose_grid(self, design_points: Any, scenarios: Any) -> None:
        event, problem = self._event, self.problem
        if scenarios is None:
            sampler = ScenarioSampler(event, child_seed(self.seed, 0))
            coarse, fine = (
                sampler.draw(sampler.fewest),
                sampler.draw(max(_NUM_SCENARIOS, sampler.fewest)),
            )
        else:
            coarse = fine = self._given_scenarios(scenarios)
            if len(fine.values) * problem.tail < 1 - 1e-6:
                raise ValueError(
                    f"{len(fine.values)} `scenarios` cannot resolve alpha = {problem.alpha:.12g}. "
                    "Give more, or none to have them chosen."
                )
        if design_points is None:
            designs, weights, targets = choose_designs(
                event, coarse, _NUM_DESIGNS, child_seed(self.seed, 1)
            )
        else:
            designs, targets = self._given_designs(design_points), None
            weights = designs.new_full((len(designs),), 1 / len(designs))
        given = 0 if scenarios is None else len(fine.values)
        most = min(max(_FEWEST_KEPT, given // 3, self.num_paths // 3), _MOST_KEPT)
        kept = min(most, len(fine.values))
        if (
            len(designs) * max(10 * len(fine.values), kept * max(kept, self.num_paths))
            > _MOST_ELEMENTS
        ):
            raise ValueError(
                "Too many `design_points`, `scenarios` or `num_paths` to hold in memory."
            )

        points = problem.points(designs, fine.values)
        margins = event.margins(points)
        if targets is not None:
            shift = targets - quantile_moments(margins, fine, problem.allowed_failure)[0]
            margins = Margins(margins.mean + shift.clamp(-1e3, 1e3)[:, None], margins.sd)
        offsets = uniforms(len(designs), 1, child_seed(self.seed, 2)).to(points)
        negligible = min(1e-3, 0.1 / self.num_paths) if fine.exact else 1e-5
        in_doubt = open_scenarios(event, points, margins, fine.weights, most, negligible, offsets)
        thresholds = _thresholds(in_doubt, fine, problem.allowed_failure)
        allowed = thresholds.mean(0) - in_doubt.settled
        undecided = (allowed > 0) & (allowed < in_doubt.weights.sum(-1))
        # One design always stays, if with no weight, so that shapes need no special case.
        rows = undecided.nonzero()[:, 0] if undecided.any() else undecided.long()[:1]
        self._open, self._thresholds, self._allowed = (
            in_doubt.of(rows),
            thresholds[:, rows],
            allowed[rows],
        )
        self._weights = (weights * undecided)[rows]

    def _prepare(self) -> None:
        event, form = self._event, FORMS[self.form]
        self._sites = [a.after_pending(s) for a, s in zip(self._lookaheads, self._now, strict=True)]
        pending = [a.pending_slopes(s) for a, s in zip(self._lookaheads, self._sites, strict=True)]
        self._counter = PathCounter(
            event,
            self._open,
            self._sites,
            pending,
            self._thresholds,
            form,
            self.num_paths,
            self.num_fantasies,
            child_seed(self.seed, 3),
        )
        margins = self._counter.margins
        self._stand_in = GaussianQuantile(event, self._open, margins, self._allowed, pending, form)
        # Paths cannot resolve a probability much below one in `num_paths`.
        self._resolved = _smooth_step(self._stand_in.doubt * self.num_paths * 10)
        likely_best = self._slopes(self.promising_points()[:16, None])
        self._best_stake = (self._stand_in.reach(likely_best) @ self._weights).max() + 1e-100

    def _slopes(self, X: Tensor) -> list[Tensor]:
        return [a.slopes(X, sites) for a, sites in zip(self._lookaheads, self._sites, strict=True)]

    def _total(self, gains: Tensor) -> Tensor:
        return (gains + self._counter.pending_gain) @ self._weights

    def _score(self, X: Tensor) -> Tensor:
        slopes = self._slopes(X)
        gains = self._stand_in.gains(slopes)
        # Paths are counted for a candidate of some promise, at the designs that carry its gain.
        # The rule fades in and sees no other candidate: values are smooth and batch-independent.
        stake = self._stand_in.reach(slopes) * self._weights + 1e-100
        total, care = stake.sum(-1, keepdim=True), max(1, self.num_paths / 100)
        typical = stake.square().sum(-1, keepdim=True) / total
        promise = _smooth_step(4 * care * total / self._best_stake - 1)
        counted = self._resolved * promise * _smooth_step(2 * care * stake / typical - 1)
        design, batch = counted.T.nonzero(as_tuple=True)
        if len(batch):
            exact = self._counter.gains(design, [b[batch, :, design] for b in slopes])
            blend = torch.lerp(gains[batch, design], exact, counted[batch, design])
            gains = gains.index_put((batch, design), blend)
        return self._total(gains)


def _smooth_step(t: Tensor) -> Tensor:
    t = t.clamp(0, 1)
    return t * t * (3 - 2 * t)


def _thresholds(in_doubt: OpenScenarios, pool: Scenarios, allowed: float) -> Tensor:
    """`2 x nx` failure weights: up to the first a path is reliable, and from the second not."""
    stake = in_doubt.weights * in_doubt.failure * (1 - in_doubt.failure)
    step = ((stake * in_doubt.weights).sum(-1) / stake.sum(-1)).nan_to_num(float(pool.weights[0]))
    start = allowed - step / 2
    if pool.exact:
        # Failure weights then take few values, and none of those may lie on the ramp.
        if (pool.weights == pool.weights[0]).all():
            exact_start, exact_step = (allowed / step).floor() * step, step
        else:
            exact_start, exact_step = torch.full_like(step, allowed), step / 20
        start = torch.where(in_doubt.sampled, start, exact_start)
        step = torch.where(in_doubt.sampled, step, exact_step)
    return torch.stack([start, start + step])
