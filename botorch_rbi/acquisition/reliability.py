"""The stepwise-uncertainty-reduction criterion for reliability-based inversion."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.arrays import check_count
from botorch_rbi._utils.sampling import child_seed
from botorch_rbi.acquisition import aims
from botorch_rbi.acquisition.base import Criterion
from botorch_rbi.acquisition.grid import Grid
from botorch_rbi.acquisition.mixture import Mixture, reliability_updates
from botorch_rbi.acquisition.paths import PathCounter, all_pairs
from botorch_rbi.acquisition.screening import GaussianQuantile, Screening, Shortlist
from botorch_rbi.acquisition.uncertainty import FORMS
from botorch_rbi.problem.cost import Cost
from botorch_rbi.problem.one_design import one_design
from botorch_rbi.problem.problem import Problem

# Scenarios in doubt that a design's paths can hold; an importance sample stands for any more. The
# number grows with `num_paths`, so that both sampling errors vanish together.
_FEWEST_KEPT, _MOST_KEPT = 32, 512
_MOST_ELEMENTS = 10**8


class qReliabilitySUR(Criterion):
    """The expected reduction U_n - E[U_{n+1}] of the uncertainty about the reliable set.

    U_n = ∫ H(p_n(x)) dx over the design box scaled to volume one, where p_n(x) is the posterior
    probability that x is reliable (Ait Abdelmalek-Lomenech et al., arXiv:2211.01008). p_{n+1} is
    the share of reliable paths among posterior sample paths reconditioned on a fantasy.
    With pending points, the value is that of them and the batch together.

    Args:
        model: A Gaussian model of the outputs at points, in the problem's units.
        problem: The problem.
        cost: Aim at the cheapest reliable design: each design counts by what it would save against
            the cheapest sure one. It is given as for `SetEstimate.minimize`.
        design: Aim at this design's failure probability, as for a problem with no design variable.
        design_points: `nx x dx` equally weighted designs. By default, chosen by importance.
        scenarios: `ns x k` equally weighted scenarios. By default, chosen for each design.
        num_paths: The number of sample paths.
        num_fantasies: By default 10 Gauss–Hermite nodes for one new value, and 32 Sobol normals
            for several (batches, pending points or several outputs).
        form: H(p), which is "variance" p(1 - p), "misclassification" min(p, 1 - p), or "entropy"
            in nats.
        screening: Whether a design that a candidate barely affects gets a closed form instead of
            a count of paths. False gives pure Monte Carlo, at several times the cost.
        X_pending: `p x d` points that are being evaluated.
        posterior_transform: Scalarises the model's outputs into the event's one output.
        observation_noise: Whether new observations carry the model's noise.
        seed: Fixes designs, scenarios, paths and fantasies.
    """

    _mixture: Mixture | None = None

    @torch.no_grad()
    def __init__(
        self,
        model: Model,
        problem: Problem,
        *,
        cost: Callable[..., Any] | None = None,
        design: Any = None,
        design_points: Any = None,
        scenarios: Any = None,
        num_paths: int = 100,
        num_fantasies: int | None = None,
        form: str = "variance",
        screening: bool = True,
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
        if not isinstance(screening, bool):
            raise TypeError(f"`screening` must be True or False, not {screening!r}.")
        self.num_fantasies, self.form, self.screening = num_fantasies, form, screening
        aim = self._aim(cost, design, design_points, scenarios)
        grid_of = partial(self._choose_grid, scenarios_given=scenarios is not None)
        self.scale, self._all_volumes = aim.designs.scale, aim.designs.weights
        self._event, self.untested_points = aim.event, aim.untested
        self._grid = grid = grid_of(aim)
        if len(aim.event.members) > 1:
            updates = reliability_updates(
                aim, grid_of, observation_noise, FORMS[form], self.num_paths, seed
            )
            self._mixture = Mixture(aim.event, updates, observation_noise, num_fantasies, seed)
        self._now = [output.sites(grid.points_of(j)) for j, output in enumerate(grid.outputs)]
        self._num_sites = len(self._now) * grid.weights[0].numel()
        self.set_X_pending(X_pending)

    def screen(self, X: Tensor) -> Tensor:
        """A quick closed-form approximation of `forward`, to shortlist candidates."""
        return self._in_chunks(lambda X: self._total(self._shortlist.gains(X)), X)

    @property
    def uncertainty(self) -> float:
        """Roughly ∫ p(1 - p) dx, before any pending point is observed."""
        return float(self._grid.volumes @ self._closed_form.doubt)

    def promising_points(self) -> Tensor:
        """Points at which a search for the maximum should start: those that decide designs."""
        doubt = (self._grid.volumes * self._closed_form.doubt)[:, None] * self._closed_form.deciding
        return self._grid.points.flatten(0, 2)[doubt.flatten().argsort(descending=True)[:256]]

    def _score(self, X: Tensor) -> Tensor:
        if self._mixture:
            return self._mixture.gains(X, self.X_pending, FORMS[self.form]) @ self._all_volumes
        slopes = self._slopes(X)
        return self._total(self._screened.gains(slopes) if self.screening else self._count(slopes))

    def _slopes(self, X: Tensor) -> Tensor:
        """How far observing `X` moves the grid's points: `outputs x b x q x nx x k`."""
        pairs = zip(self._lookaheads, self._sites, strict=True)
        return torch.stack([lookahead.slopes(X, sites) for lookahead, sites in pairs])

    def _count(self, slopes: Tensor) -> Tensor:
        """The `b x nx` gains, with every pair of a batch and a design counted on paths."""
        return self._counter.gains(*all_pairs(slopes)).view(-1, slopes.shape[1]).T

    def _total(self, gains: Tensor) -> Tensor:
        """The integral over the designs."""
        return (gains + self._counter.pending_gain) @ self._grid.volumes

    def _prepare(self) -> None:
        grid, form, lookaheads = self._grid, FORMS[self.form], self._lookaheads
        self._sites = [a.after_pending(s) for a, s in zip(lookaheads, self._now, strict=True)]
        pending = torch.stack(
            [a.pending_slopes(s) for a, s in zip(lookaheads, self._sites, strict=True)]
        )
        self._counter = PathCounter(
            grid,
            self._sites,
            pending,
            form,
            self.num_paths,
            self.num_fantasies,
            child_seed(self.seed, 3),
        )
        self._closed_form = GaussianQuantile(grid, self._counter.margins, pending, form)
        self._shortlist = Shortlist(self._closed_form, lookaheads, self._sites)
        promising = self._slopes(self.promising_points()[:16, None])
        self._screened = Screening(
            self._counter, self._closed_form, grid.volumes, promising, self.num_paths
        )

    def _aim(self, cost: Any, design: Any, design_points: Any, scenarios: Any) -> aims.Target:
        event, problem = self._event, self.problem
        costs = None if cost is None else Cost(cost, problem)
        if design is not None or not problem.design_names:
            if any(given is not None for given in (cost, design_points, scenarios)):
                raise ValueError(
                    "One design's probability takes no `cost`, `design_points` or `scenarios`."
                )
            return aims.one_probability(
                event, one_design(design, problem).to(event.device), self.seed
            )
        pools = None
        if scenarios is not None:
            pools = [self._given_scenarios(scenarios)] * len(event.groups)
            if len(pools[0].values) * problem.tail < 1 - 1e-6:
                raise ValueError(
                    f"{len(pools[0].values)} `scenarios` cannot resolve a probability of "
                    f"{problem.tail:.3g}. Give more, or none to have them chosen."
                )
        if design_points is not None:
            designs = self._given_designs(design_points)
            return aims.given_designs(event, designs, pools, costs, self.seed)
        aim_of = partial(aims.whole_set, pools=pools, seed=self.seed)
        if costs is not None:
            aim_of = partial(aims.cheapest_design, pools=pools, cost=costs, seed=self.seed)
        return aim_of(event) if pools else aims.without_far_limits(aim_of, event, self.seed)

    def _choose_grid(self, aim: aims.Target, scenarios_given: bool) -> Grid:
        count = max(len(pool.values) for pool in aim.pools)
        most = min(max(_FEWEST_KEPT, scenarios_given * count // 3, self.num_paths // 3), _MOST_KEPT)
        kept = min(most, count)
        each = max(10 * count, kept * max(kept, self.num_paths))
        if len(aim.designs.values) * each > _MOST_ELEMENTS:
            raise ValueError(
                "Too many `design_points`, `scenarios` or `num_paths` to hold in memory."
            )
        negligible = min(1e-3, 0.1 / self.num_paths) if aim.pools[0].exact else 1e-5
        return Grid(aim.event, aim.designs, aim.pools, most, negligible, child_seed(self.seed, 2))
