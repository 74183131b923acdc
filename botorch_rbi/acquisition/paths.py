"""The fixed paths and fantasies that the Monte Carlo criterion counts on, and its chunks."""

from typing import NamedTuple

import torch
from scipy.special import roots_hermitenorm
from torch import Tensor
from torch.nn.functional import pad

from botorch_rbi._utils.cholesky import cholesky
from botorch_rbi._utils.chunks import chunk_size
from botorch_rbi._utils.sampling import child_seed, normals
from botorch_rbi.acquisition.grid import Grid
from botorch_rbi.acquisition.monte_carlo import (
    expected_reduction,
    recondition,
    reliable_share,
    sample_paths,
)
from botorch_rbi.acquisition.uncertainty import Form
from botorch_rbi.posterior.outputs import Sites
from botorch_rbi.posterior.paths import path_factor, shared_errors


class _Fantasies(NamedTuple):
    values: Tensor  # G x L x 1 x (p + q) x F
    weights: Tensor  # F
    spare: Tensor  # outputs x 1 x q x P normals, for what a design's paths leave open at candidates


class PathCounter:
    """Sample paths on a grid, ready to be reconditioned.

    Args:
        grid: The `nx` designs, with `k` scenarios each.
        sites: For each output, the grid's sites once the pending points are observed.
        pending_slopes: The `outputs x nx x k x p` slopes of the pending points.
        form: The measure of uncertainty.
        num_paths: The number of paths.
        num_fantasies: The number of fantasies, or None for a default by their dimension.
        seed: Fixes paths and fantasies.

    Attributes:
        margins: The `G x L x nx x k x P` margins of paths of the present posterior.
        pending_gain: For each design, the reduction of uncertainty by the pending points alone.
    """

    def __init__(
        self,
        grid: Grid,
        sites: list[Sites],
        pending_slopes: Tensor,
        form: Form,
        num_paths: int,
        num_fantasies: int | None,
        seed: int,
    ) -> None:
        self._grid, self._form, self._seed = grid, form, seed
        self._num_paths, self._num_fantasies = num_paths, num_fantasies
        m, nx, k, p = pending_slopes.shape
        self._num_pending, self._num_used = p, m * (k + p + 1)
        self._fantasies_by_q: dict[int, tuple[_Fantasies, Tensor | None]] = {}

        white = self._normals(num_paths, self._num_used, stream=0)
        white = white.view(num_paths, -1, m).permute(2, 1, 0)[:, None].contiguous()
        self._white, of_pending, of_shared = white.split([k, p, 1], dim=-2)
        # Designs share the normals; flipped signs keep their sampling errors from adding up.
        signs = self._normals(nx, k, stream=1).sign()[:, None]
        pairs = list(zip(grid.outputs, sites, strict=True))
        factors = torch.stack([path_factor(*pair) for pair in pairs]) * signs
        shared = torch.stack([shared_errors(*pair) for pair in pairs])
        identity = torch.eye(k).to(white)
        self._whiteners = torch.linalg.solve_triangular(factors, identity, upper=False).mT
        paths = sample_paths(
            grid.margins,
            grid.by_limit(torch.cat([factors, shared], dim=-1)),
            torch.cat([self._white, of_shared], dim=-2)[grid.owners],
        )
        self.margins = paths + grid.by_limit(pending_slopes @ of_pending)

        # The ramps' width shrinks with more paths.
        sds = torch.stack([part.variance.sqrt() for part in sites])[grid.owners, ..., None]
        self._scales = 1 / (0.6 * (100 / num_paths) ** (1 / 3) * sds)
        self._paths = paths * self._scales + 0.5
        self._pending_slopes = grid.by_limit(pending_slopes) * self._scales
        reliable, unreliable = grid.bearable
        self._weights = grid.weights / (unreliable - reliable)[..., None]
        self._needed = self._weights.sum(-1) - unreliable / (unreliable - reliable)
        self._lengths = (grid.weights > 0).sum(-1).amax(0).clamp_min(1)

        self.pending_gain = torch.zeros_like(grid.volumes)
        fantasies, after = self._fantasies(1)
        if after is not None:
            before = after @ fantasies.weights[:, None]
            self.pending_gain = expected_reduction(form, after, before, fantasies.weights)

    def gains(self, designs: Tensor, slopes: Tensor) -> Tensor:
        """The further reduction of uncertainty, for `n` pairs of a design and a batch.

        Args:
            designs: `n` indices of designs.
            slopes: The `outputs x n x q x k` slopes of each design's scenarios.
        """
        fantasies, pending_only = self._fantasies(slopes.shape[2])
        after = self._shares(designs, slopes, fantasies)
        before = (
            after @ fantasies.weights[:, None] if pending_only is None else pending_only[designs]
        )
        return expected_reduction(self._form, after, before, fantasies.weights)

    def shares_given(self, slopes: Tensor, z: Tensor) -> Tensor:
        """The `b x nx x F` values of p_{n+1}, where each batch has `outputs x b x q x F` values."""
        designs, pairs = all_pairs(slopes)
        values = z[self._grid.owners].repeat(1, 1, slopes.shape[3], 1, 1)
        fantasies = self._fantasies(z.shape[2])[0]._replace(values=values)
        return (
            self._shares(designs, pairs, fantasies).unflatten(0, (-1, z.shape[1])).transpose(0, 1)
        )

    def _shares(self, designs: Tensor, slopes: Tensor, fantasies: _Fantasies) -> Tensor:
        """The `n x F` values of p_{n+1}, in chunks that stay in the processor's cache."""
        grid, k, count = self._grid, slopes.shape[-1], fantasies.values.shape[-1]
        values = fantasies.values.expand(-1, -1, len(designs), -1, -1)
        most = chunk_size(grid.owners.numel() * k * self._num_paths, designs.device)
        step, on_cpu = max(1, most // count), designs.device.type == "cpu"
        # It pays to skip the scenarios that only pad the grid, unless a GPU must wait to be asked.
        lengths = self._lengths[designs].tolist() if on_cpu else [k] * len(designs)
        own = self._own_values(designs, slopes, fantasies.spare)[grid.owners]
        slopes = grid.by_limit(slopes.mT) * self._scales[:, :, designs]
        # The paths are those after the pending points, whose own values are thus zero.
        slopes = torch.cat([self._pending_slopes[:, :, designs], slopes], dim=-1)
        own = pad(own, (0, 0, self._num_pending, 0))
        weights, needed = self._weights[:, designs], self._needed[:, designs]
        # Writing into one array keeps small results from fragmenting the heap.
        shares = slopes.new_empty(len(designs), count)
        for start in range(0, len(designs), step):
            rows = slice(start, start + step)
            k = max(lengths[rows])
            chunk = self._paths[:, :, designs[rows], :k], slopes[:, :, rows, :k], own[:, :, rows]
            for j in range(0, count, most):
                margins = recondition(*chunk, values[:, :, rows, :, j : j + most])
                share = reliable_share(margins, weights[:, rows, :k], needed[:, rows])
                shares[rows, j : j + most] = share
        return shares

    def _own_values(self, designs: Tensor, slopes: Tensor, spare: Tensor) -> Tensor:
        """The `outputs x n x q x P` standardised values of the paths at the candidates."""
        size = chunk_size(self._whiteners[:, 0].numel(), designs.device)
        parts = zip(slopes.split(size, dim=1), designs.split(size), strict=True)
        loadings = torch.cat([b @ self._whiteners[:, x] for b, x in parts], dim=1)
        left = torch.eye(slopes.shape[2]).to(slopes) - loadings @ loadings.mT
        root = left.clamp_min(1e-6).sqrt() if slopes.shape[2] == 1 else cholesky(left, 1e-6)
        both = torch.cat([loadings, root], dim=-1)
        white = torch.cat([self._white, spare], dim=-2)[:, 0]
        return (both.flatten(1, 2) @ white).unflatten(1, both.shape[1:3])

    @torch.no_grad()
    def _fantasies(self, q: int) -> tuple[_Fantasies, Tensor | None]:
        """Those for batches of `q`, and the `nx x F` values of p after the pending points alone."""
        if q not in self._fantasies_by_q:
            m, nx, k, _ = self._whiteners.shape
            device, dim = self._white.device, m * (self._num_pending + q)
            if dim == 1:
                z, weights = _hermite(self._num_fantasies or 10, least_weight=0.1 / self._num_paths)
            else:
                z = _whitened(self._normals(self._num_fantasies or 32, dim, stream=2))
                weights = z.new_full((len(z),), 1 / len(z))
            z = z.to(device).view(len(z), -1, m).permute(2, 1, 0)
            # These continue the paths' Sobol sequence: a second one would correlate with it.
            spare = self._normals(self._num_paths, self._num_used + m * q, stream=0)
            spare = spare[:, self._num_used :].T.reshape(m, 1, q, -1)
            fantasies = _Fantasies(z[self._grid.owners, None], weights.to(device), spare)
            after = None
            if self._num_pending:
                designs = torch.arange(nx, device=device)
                after = self._shares(designs, z.new_zeros(m, nx, q, k), fantasies)
            self._fantasies_by_q[q] = fantasies, after
        return self._fantasies_by_q[q]

    def _normals(self, count: int, dim: int, stream: int) -> Tensor:
        return normals(count, dim, child_seed(self._seed, stream)).to(self._grid.weights.device)


def all_pairs(slopes: Tensor) -> tuple[Tensor, Tensor]:
    """`outputs x b x q x nx x k` slopes as `nx · b` pairs: their designs, and their slopes."""
    _, b, _, nx, _ = slopes.shape
    designs = torch.arange(nx, device=slopes.device).repeat_interleave(b)
    return designs, slopes.movedim(3, 1).flatten(1, 2)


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
