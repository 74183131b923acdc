"""Outputs for the rows at which a simulation failed.

A failed solve does not make the specimen impossible. To leave it out would cut off the very tail in
which solvers fail, so its outputs are extrapolated from the rows that succeeded.
"""

import torch
from torch import Tensor

from botorch_rbi._utils.chunks import in_chunks


def filled_in(outputs: Tensor, failed: Tensor, u: Tensor, weights: Tensor, degree: int) -> Tensor:
    """Each failed row becomes its nearest success, moved along a polynomial in the normal scores.

    Args:
        outputs: `B x M x m` values.
        failed: Whether each of the `B x M` rows failed.
        u: Their `B x M x k` uniforms.
        weights: Their `B x M` probabilities.
        degree: That of the polynomial in each score.
    """
    z, known = torch.special.ndtri(u), outputs.where(~failed.unsqueeze(-1), 0.0)
    powers = torch.cat([z[..., :1] ** 0, *(z**power for power in range(1, degree + 1))], dim=-1)
    weighted = powers.mT * (weights * ~failed).unsqueeze(-2)
    gram = weighted @ powers + 1e-10 * torch.eye(powers.shape[-1]).to(z)
    trend = powers @ torch.linalg.solve(gram, weighted @ known)

    lost = failed.byte().topk(int(failed.sum(-1).max())).indices.unsqueeze(-1)
    places, lost_places = z.float(), z.take_along_dim(lost, -2).float()
    successes = places.where(~failed.unsqueeze(-1), 1e6)
    first, second = (
        torch.cat([_two_nearest(part, successes) for part in lost_places.split(64, dim=1)], dim=1)
    ).split(1, dim=-1)
    nearest = known.take_along_dim(first, -2)
    shift = trend.take_along_dim(lost, -2) - trend.take_along_dim(first, -2)
    # Among equal neighbours, such as run-outs, there is no trend to follow.
    guesses = nearest + shift * (nearest != known.take_along_dim(second, -2))
    return outputs.where(~failed.unsqueeze(-1), known.scatter(-2, lost.expand_as(guesses), guesses))


def _two_nearest(points: Tensor, others: Tensor) -> Tensor:
    return in_chunks(lambda a, b: torch.cdist(a, b).topk(2, largest=False).indices, points, others)
