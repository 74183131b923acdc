"""What a model says about the reliable set."""

import inspect
from collections.abc import Callable
from copy import copy
from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import Model
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, as_tensor, check_count, check_share
from botorch_rbi._utils.sampling import child_seed, uniforms
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.reliability import ReliabilityPosterior
from botorch_rbi.problem.problem import Problem

_NUM_DESIGNS = 4096
# τ itself is wanted more precisely than it takes to classify a design far from the boundary.
_SCENARIOS_FOR_TAU = 1024


class SetEstimate:
    """The posterior of the reliable set Γ = {x : τ(x) ≥ α}.

    Methods take `n x dx` designs, as a tensor, array, list, mapping or data frame. The answer for
    a design does not depend on the designs that come with it.

    Args:
        model: A Gaussian model of the outputs at points, in the problem's units.
        problem: The problem.
        posterior_transform: Scalarises the model's outputs into the event's one output.
        seed: Fixes scenarios and sample paths.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem,
        *,
        posterior_transform: PosteriorTransform | None = None,
        seed: int = 0,
    ) -> None:
        self.model, self.problem = model, problem
        self._seed = check_count(seed, "seed", least=0)
        event = LatentEvent(model, problem, posterior_transform)
        self._posterior = ReliabilityPosterior(event, child_seed(seed, 0))
        self._uniforms = uniforms(_NUM_DESIGNS, len(problem.design_box), child_seed(seed, 1))
        self._surveyed = torch.empty(0, dtype=torch.double, device=event.device)

    def probability(self, x: Any) -> Tensor:
        """The posterior probability that each design is reliable."""
        return self._posterior.summarise(self._designs(x)).probability

    def contains(self, x: Any, confidence: float | None = None) -> Tensor:
        """Whether each design is reliable: the best guess, or with probability `confidence`."""
        least = 0.5 if confidence is None else check_share(confidence, "confidence")
        return self.probability(x) >= least

    def reliability(self, x: Any) -> Tensor:
        """The posterior mean of τ(x)."""
        return self._posterior.summarise(self._designs(x), _SCENARIOS_FOR_TAU).mean

    def reliability_interval(self, x: Any, confidence: float = 0.95) -> tuple[Tensor, Tensor]:
        """The ends of a central posterior interval for each τ(x)."""
        summary = self._posterior.summarise(
            self._designs(x), _SCENARIOS_FOR_TAU, check_share(confidence, "confidence")
        )
        return summary.low, summary.high

    def volume(self) -> Tensor:
        """The share of the design box that the best guess of Γ fills."""
        return (self._survey() >= 0.5).double().mean()

    def volume_interval(self, confidence: float = 0.95) -> tuple[Tensor, Tensor]:
        """A cautious interval for the volume of Γ: all designs are taken to err together."""
        tail, p = (1 - check_share(confidence, "confidence")) / 2, self._survey()
        low, high = (p >= 1 - tail).double().mean(), (p > tail).double().mean()
        # The volumes are themselves counted on Sobol designs.
        volume, dim = self.volume(), len(self.problem.design_box)
        count_error = 2 * (volume * (1 - volume) / len(p) ** (1 + 1 / dim)).sqrt() + 1 / len(p)
        return (low - count_error).clamp_min(0), (high + count_error).clamp_max(1)

    def expected_error(self) -> Tensor:
        """The share of the design box that the best guess is expected to misclassify."""
        # A large error shows on few designs: stop at a standard error of about a tenth.
        count = 256
        while True:
            p = self._survey(count)
            errors = torch.minimum(p, 1 - p)
            if errors.sum() >= 20 or count == _NUM_DESIGNS:
                return errors.mean()
            count *= 2

    def minimize(self, cost: Callable[..., Any], confidence: float = 0.95) -> Tensor | None:
        """The cheapest design that is reliable with probability `confidence`, or None if none is.

        Args:
            cost: Takes one design by name, like the simulator: `lambda w, t: w * t`. A function
                of one other argument is given `n x dx` designs, and returns `n` costs.
            confidence: The least posterior probability that the design is reliable.
        """
        least, box = check_share(confidence, "confidence"), self.problem.design_box
        costs = self._batched(cost)
        # The search hugs the boundary, where precision is dear, so only its finalists get that.
        rough = self.coarse()
        unit, p = self._uniforms, rough._survey().cpu()
        price = costs(box.from_uniform(unit))
        radius = 2 * _NUM_DESIGNS ** (-1 / len(box))
        for step in range(12):
            # Search around the cheapest safe designs or, while there are none, the likeliest.
            safe = p >= least
            best = torch.where(safe, price, torch.inf).min()
            ranking = torch.where(safe, price, torch.inf) if safe.any() else -p
            centres = unit[ranking.argsort()[: min(4, int(safe.sum()) or 4)]]
            offsets = 2 * uniforms(128, len(box), child_seed(self._seed, 2, step)) - 1
            trial = (centres[torch.arange(128) % len(centres)] + radius * offsets).clamp(0, 1)
            trial_price = costs(box.from_uniform(trial))
            # The designs that are only just cheaper are the likeliest to be safe.
            cheaper = (trial_price < best).nonzero()[:, 0]
            cheaper = cheaper[trial_price[cheaper].argsort(descending=True)[:48]]
            trial_p = rough.probability(box.from_uniform(trial[cheaper])).cpu()
            unit, p = torch.cat([unit, trial[cheaper]]), torch.cat([p, trial_p])
            price = torch.cat([price, trial_price[cheaper]])
            radius *= 0.9 if (trial_p >= least).any() else 0.6
        finalists = _finalists(price, p, least)
        finalists = finalists[self.contains(box.from_uniform(unit[finalists]), least).cpu()]
        if not len(finalists):
            return None
        # Bisect towards the cheapest design that the coarse estimate does not rule out.
        inside = unit[finalists[price[finalists].argmin()]]
        outside = unit[torch.where(p >= min(0.1, least), price, torch.inf).argmin()]
        for _ in range(5):
            middle = (inside + outside) / 2
            old, new = box.from_uniform(torch.stack([inside, middle])).split(1)
            better = costs(new) < costs(old) and self.contains(new, least)
            inside, outside = (middle, outside) if better else (inside, middle)
        return box.from_uniform(inside)

    def coarse(self) -> "SetEstimate":
        """A copy that spends at most about 1,000 scenarios on a design, as a picture needs.

        The sampling error that remains widens the band of intermediate probabilities.
        """
        twin = copy(self)
        twin._posterior, twin._surveyed = copy(self._posterior), self._surveyed[:0]
        twin._posterior.most_scenarios = _SCENARIOS_FOR_TAU
        return twin

    def _survey(self, count: int = _NUM_DESIGNS) -> Tensor:
        """The probabilities of the first `count` Sobol designs, each computed once."""
        if count > len(self._surveyed):
            fresh = self.problem.design_box.from_uniform(
                self._uniforms[len(self._surveyed) : count]
            )
            designs, repeats = fresh.unique(dim=0, return_inverse=True)
            self._surveyed = torch.cat([self._surveyed, self.probability(designs)[repeats]])
        return self._surveyed[:count]

    def _designs(self, x: Any) -> Tensor:
        return as_rows(x, self.problem.design_names, "x").detach()

    def _batched(self, cost: Callable[..., Any]) -> Callable[[Tensor], Tensor]:
        if not callable(cost):
            raise TypeError(f"`cost` must be a function, not {type(cost).__name__}.")
        try:
            inspect.signature(cost).bind(**dict.fromkeys(self.problem.design_names))
        except TypeError:
            evaluate = cost
        else:

            def evaluate(designs: Tensor) -> list[float]:
                return [float(cost(**self.problem.named(design))) for design in designs]

        def costs(designs: Tensor) -> Tensor:
            values = as_tensor(evaluate(designs), "cost").detach().cpu().flatten()
            if len(values) != len(designs) or values.isnan().any():
                raise ValueError("`cost` must give one number, and not NaN, for each design.")
            return values

        return costs


def _finalists(price: Tensor, p: Tensor, least: float) -> Tensor:
    """The cheapest designs that look safe, the likeliest that are cheaper, and the safest."""
    safe_price = torch.where(p >= least, price, torch.inf)
    cheaper = torch.where(price < safe_price.min(), p, -1.0)
    # Neighbours in rank are nearly the same design, so a verdict on one holds for the next.
    ranks = torch.tensor([0, 2, 8, 32])
    picks = [safe_price.argsort()[ranks], cheaper.argsort(descending=True)[ranks], p.argmax()[None]]
    return torch.cat(picks).unique()
