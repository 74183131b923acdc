"""Posterior sample paths of each design's margins, at the scenarios whose outcome is in doubt.

Whether a design is reliable depends only on the joint law of its own scenarios, so each design
gets one small covariance matrix. Scenarios with a known outcome enter as a constant. If too many
remain, an importance sample stands for them, corrected so that the mean failure weight is exact.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from botorch_rbi._utils.cholesky import cholesky
from botorch_rbi._utils.sampling import thin
from botorch_rbi.posterior.event import LatentEvent, Margins
from botorch_rbi.posterior.outputs import GaussianOutput, Sites


class OpenScenarios(NamedTuple):
    """For each of `nx` designs, `k` scenarios in doubt, padded at the end with weights of zero."""

    points: Tensor  # nx x k x d
    margins: Tensor  # limits x nx x k, the posterior means
    weights: Tensor  # nx x k
    failure: Tensor  # nx x k, the probability of violating the event
    settled: Tensor  # nx, the failure weight of all other scenarios
    sampled: Tensor  # nx, whether these are only a sample of the scenarios in doubt


def open_scenarios(
    event: LatentEvent,
    points: Tensor,
    margins: Margins,
    weights: Tensor,
    most: int,
    negligible: float,
    offset: float | Tensor,
) -> OpenScenarios:
    """Reduce `nx x ns` points to at most `most` for each design.

    Args:
        event: The posterior.
        points: `nx x ns x d` points.
        margins: Their margins.
        weights: The `ns` or `nx x ns` scenario weights.
        most: The most scenarios to keep.
        negligible: A probability that is rounded to zero.
        offset: The uniform random number of the importance sample.
    """
    failure = event.failure_probability(margins)
    failure = torch.where(
        torch.minimum(failure, 1 - failure) < negligible, failure.round(), failure
    )
    importance = weights * (failure * (1 - failure)).sqrt()
    in_doubt = (importance > 0).sum(-1)
    index, inverse_chance = thin(importance, min(most, max(1, int(in_doubt.max()))), offset)
    kept_weights = weights.expand_as(failure).gather(-1, index) * inverse_chance
    kept_failure = failure.gather(-1, index)
    rows = torch.arange(len(points), device=points.device)[:, None]
    return OpenScenarios(
        points=points[rows, index],
        margins=margins.mean[:, rows, index],
        weights=kept_weights,
        failure=kept_failure,
        settled=(failure * weights).sum(-1) - (kept_weights * kept_failure).sum(-1),
        sampled=in_doubt > most,
    )


def path_factor(output: GaussianOutput, sites: Sites) -> Tensor:
    """`nx x k x k` factors that turn standard normals into centred paths at `nx x k` sites."""
    return cholesky(output.covariance(sites, sites), output.floor + 1e-6 * sites.variance)


def shared_errors(output: GaussianOutput, sites: Sites) -> Tensor:
    """`nx x k x 1` factors of the error that all scenarios of a design share."""
    return output.shared_error * sites.variance.sqrt()[..., None]


def failure_weights(event: LatentEvent, scenarios: OpenScenarios, white: Tensor) -> Tensor:
    """The `nx x paths` weights of the scenarios that violate the event on each sample path.

    `white` holds `outputs x (1 + k) x paths` standard normals, or more.
    """
    residuals = []
    for output, normals in zip(event.outputs, white, strict=True):
        sites = output.sites(scenarios.points)
        factor = torch.cat([shared_errors(output, sites), path_factor(output, sites)], dim=-1)
        residuals.append(factor @ normals[: factor.shape[-1]])
    moves = torch.stack([sign * residuals[k] for k, sign, _ in event.limits])
    violated = (scenarios.margins[..., None] + moves).amin(0) < 0
    return scenarios.settled[:, None] + (scenarios.weights[:, None] @ violated.double())[:, 0]
