"""The Monte Carlo core: recondition sample paths on fantasies, and count the reliable ones.

A path ξ, drawn jointly with its own innovations ζ at the candidates, becomes a path of the
posterior after a fantasy z by ξ' = ξ + slopes · (z - ζ). Both indicators (a scenario passes, and
few enough fail) are ramps, so that the count has a gradient. Their width shrinks with more paths.
"""

import torch
from scipy.special import roots_hermitenorm
from torch import Tensor

from botorch_rbi._utils.chunks import chunk_size
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.acquisition.uncertainty import Form
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.posterior.outputs import Sites, cholesky
from botorch_rbi.posterior.paths import OpenScenarios, path_factor, path_margins


class PathCounter:
    """Sample paths of `nx` designs at `k` scenarios each, ready to be reconditioned.

    Args:
        event: The posterior.
        scenarios: The scenarios in doubt.
        sites: For each output, their sites once the pending points are observed.
        pending_slopes: For each output, the `nx x k x p` slopes of the pending points.
        thresholds: `2 x nx` failure weights, up to which a path is reliable and from which not.
        form: The measure of uncertainty.
        num_paths: The number of paths.
        num_fantasies: The number of fantasies, or None for a default by their dimension.
        seed: Fixes paths and fantasies.

    Attributes:
        margins: The `limits x nx x k x paths` margins of paths of the present posterior.
        pending_gain: For each design, the reduction of uncertainty by the pending points alone.
    """

    def __init__(
        self,
        event: LatentEvent,
        scenarios: OpenScenarios,
        sites: list[Sites],
        pending_slopes: list[Tensor],
        thresholds: Tensor,
        form: Form,
        num_paths: int,
        num_fantasies: int | None,
        seed: int,
    ) -> None:
        self._event, self._form, self._seed = event, form, seed
        self._num_paths, self._num_fantasies = num_paths, num_fantasies
        self._pending_slopes = pending_slopes
        nx, k, self._num_pending = pending_slopes[0].shape
        self._draws: dict[int, tuple[Tensor, Tensor, Tensor, Tensor | None]] = {}

        white = self._normals(num_paths, len(sites) * (k + self._num_pending), stream=0)
        white = white.view(num_paths, -1, len(sites)).permute(2, 1, 0).contiguous()
        self._white = white[:, :k]
        # Designs share the normals; flipped signs keep their sampling errors from adding up.
        signs = self._normals(nx, k, stream=1).sign()[:, None]
        factors = [path_factor(out, s) * signs for out, s in zip(event.outputs, sites, strict=True)]
        identity = torch.eye(k).to(white)
        self._whiteners = [torch.linalg.solve_triangular(f, identity, upper=False) for f in factors]
        residuals = [factor @ w for factor, w in zip(factors, self._white, strict=True)]
        self.margins = after = path_margins(event, scenarios.margins, residuals)
        if self._num_pending:
            moves = [slopes @ w[k:] for slopes, w in zip(pending_slopes, white, strict=True)]
            self.margins = after + path_margins(event, 0 * scenarios.margins, moves)

        # On this scale a scenario fails below 0 and passes above 1.
        ramp = 0.6 * (100 / num_paths) ** (1 / 3)
        self._scales = torch.stack(
            [1 / (ramp * sites[i].variance.sqrt()) for i, _, _ in event.limits]
        )
        self._passing = after * self._scales[..., None] + 0.5
        # And on this one a path is unreliable below 0 and reliable above 1.
        reliable, unreliable = thresholds
        self._weights = scenarios.weights / (unreliable - reliable)[:, None]
        self._needed = self._weights.sum(-1) - (unreliable - scenarios.settled) / (
            unreliable - reliable
        )
        self._lengths = (scenarios.weights > 0).sum(-1).clamp_min(1).tolist()

        self.pending_gain = torch.zeros_like(reliable)
        if self._num_pending:
            _, weights, _, p = self._fantasies(1)
            assert p is not None
            self.pending_gain = form.divergence(p, p @ weights[:, None]) @ weights

    def gains(self, designs: Tensor, slopes: list[Tensor]) -> Tensor:
        """The further reduction of uncertainty, for pairs of a design and a batch of candidates.

        Args:
            designs: `pairs` indices of designs, in ascending order.
            slopes: For each output, the `pairs x q x k` slopes of the design's scenarios.
        """
        fantasies, weights, extra, before = self._fantasies(slopes[0].shape[1])
        innovations = [self._innovations(i, designs, b, extra[i]) for i, b in enumerate(slopes)]
        p = self._reliable_share(designs, fantasies, slopes, innovations)
        before = p @ weights[:, None] if before is None else before[designs]
        return self._form.divergence(p, before) @ weights

    def _innovations(self, output: int, designs: Tensor, slopes: Tensor, extra: Tensor) -> Tensor:
        """The `pairs x q x paths` innovations at the candidates that go with the paths."""
        whiteners = self._whiteners[output]
        loadings = torch.cat([slopes[rows] @ whiteners[x].T for x, rows in _runs(designs)])
        # What the design's own scenarios leave unexplained is drawn afresh.
        left = torch.eye(len(extra)).to(extra) - loadings @ loadings.mT
        fresh = (
            left.clamp_min(1e-6).sqrt() * extra if len(extra) == 1 else cholesky(left, 1e-6) @ extra
        )
        return loadings @ self._white[output] + fresh

    def _reliable_share(
        self, designs: Tensor, fantasies: Tensor, slopes: list[Tensor], innovations: list[Tensor]
    ) -> Tensor:
        """The `pairs x fantasies` share of reconditioned paths that are reliable."""
        limits = []
        for scale, passing, (i, sign, _) in zip(
            self._scales, self._passing, self._event.limits, strict=True
        ):
            both = torch.cat([self._pending_slopes[i][designs], slopes[i].mT], dim=-1)
            both = (both * (sign * scale[designs, :, None])).transpose(0, 1).contiguous()
            limits.append(
                (passing, both[..., self._num_pending :], innovations[i], both @ fantasies[i])
            )

        num_fantasies = fantasies.shape[-1]
        # Writing into one array keeps small results from fragmenting the heap.
        shares = fantasies.new_empty(len(designs), num_fantasies)
        for x, run in _runs(designs):
            k = self._lengths[x]
            most = chunk_size(k * self._num_paths, designs.device)
            step = max(1, most // num_fantasies)
            for start in range(run.start, run.stop, step):
                rows, parts = slice(start, min(start + step, run.stop)), []
                for passing, b, zeta, moves in limits:
                    paths = passing[x, :k, None]
                    for j in range(b.shape[-1]):
                        paths = paths.addcmul(b[:k, rows, j, None], zeta[rows, j], value=-1)
                    parts.append((paths, moves[:k, rows]))
                for j in range(0, num_fantasies, most):
                    shares[rows, j : j + most] = self._count(x, parts, slice(j, j + most))
        return shares

    def _count(self, x: int, parts: list[tuple[Tensor, Tensor]], columns: slice) -> Tensor:
        """The reliable share, from each limit's `k x pairs x paths` paths and their moves."""
        passes, *others = (
            (paths[:, :, None] + moves[:, :, columns, None]).clamp_(0, 1) for paths, moves in parts
        )
        for other in others:
            passes = passes * other
        passed = self._weights[x, : len(passes)] @ passes.flatten(1)
        return (passed - self._needed[x]).clamp_(0, 1).view(passes.shape[1:]).mean(-1)

    @torch.no_grad()
    def _fantasies(self, q: int) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
        """The fixed random numbers for batches of `q`.

        Returns:
            The `outputs x (p + q) x fantasies` fantasies and their weights; `outputs x q x paths`
            spare normals; and, if points are pending, the `nx x fantasies` probabilities that
            designs are reliable once only those have been observed.
        """
        if q not in self._draws:
            m, device = len(self._event.outputs), self._event.device
            dim = m * (self._num_pending + q)
            if dim == 1:
                z, weights = _hermite(self._num_fantasies or 10, least_weight=0.1 / self._num_paths)
            else:
                z = _whitened(self._normals(self._num_fantasies or 32, dim, stream=2))
                weights = z.new_full((len(z),), 1 / len(z))
            z = z.to(device).view(len(z), -1, m).permute(2, 1, 0).contiguous()
            # These continue the paths' Sobol sequence: a second one would correlate with it.
            used = m * (self._white.shape[1] + self._num_pending)
            extra = self._normals(self._num_paths, used + m * q, stream=0)[:, used:]
            extra = extra.T.reshape(m, q, -1)
            before = None
            if self._num_pending:
                nx, k = self._weights.shape
                idle = [z.new_zeros(nx, q, k)] * m, [z.new_zeros(nx, q, self._num_paths)] * m
                before = self._reliable_share(torch.arange(nx, device=device), z, *idle)
            self._draws[q] = z, weights.to(device), extra, before
        return self._draws[q]

    def _normals(self, count: int, dim: int, stream: int) -> Tensor:
        return normals(count, dim, child_seed(self._seed, stream)).to(self._event.device)


def _runs(designs: Tensor) -> list[tuple[int, slice]]:
    """Each design among sorted pairs, with the rows that it occupies."""
    values, counts = designs.unique_consecutive(return_counts=True)
    ends = [0, *counts.cumsum(0).tolist()]
    return [(x, slice(ends[i], ends[i + 1])) for i, x in enumerate(values.tolist())]


def _hermite(count: int, least_weight: float) -> tuple[Tensor, Tensor]:
    """Gauss–Hermite nodes and weights, without those that matter far less than one path."""
    nodes, weights = map(torch.from_numpy, roots_hermitenorm(count))
    kept = weights >= min(least_weight, 1e-3) * weights.sum()
    return nodes[kept], weights[kept] / weights[kept].sum()


def _whitened(z: Tensor) -> Tensor:
    """`z` with exactly zero mean and unit variance, and no correlation if there are rows enough."""
    z = z - z.mean(0)
    if len(z) < 2 * z.shape[1]:
        return z / z.std(0, correction=0)
    factor = torch.linalg.cholesky(z.T @ z / len(z))
    return torch.linalg.solve_triangular(factor.T, z, upper=True, left=False).contiguous()
