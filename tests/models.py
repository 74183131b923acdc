"""Small real models and problems that several test modules share."""

import torch
from botorch.models import SingleTaskGP
from gpytorch.kernels import MaternKernel
from scipy import stats

from botorch_rbi import Problem, fit_surrogate
from botorch_rbi._utils.sampling import uniforms


def wave(X):
    return (torch.sin(5 * X[..., 0] + 2 * X[..., 1]) + 0.6 * torch.cos(4 * X[..., 1]))[..., None]


def slope(X):
    return (X[..., 0] + torch.sin(3 * X[..., 1]))[..., None]


def unit_problem(event=None, alpha=0.7):
    return Problem({"x": (0, 1)}, {"s": stats.uniform()}, event or {"f": (-0.4, None)}, alpha)


def stock_gp(function=wave, n=10, noise=1e-5, lower=0.0, width=1.0, **options):
    """A SingleTaskGP with fixed hyperparameters, on the box from `lower` to `lower + width`."""
    unit = uniforms(n, 2, seed=3)
    Y = function(unit)
    batch = torch.Size([Y.shape[1]] if Y.shape[1] > 1 else [])
    kernel = MaternKernel(ard_num_dims=2, batch_shape=batch).double()
    kernel.lengthscale = 0.4
    Yvar = noise * Y.var(0).expand_as(Y)
    return SingleTaskGP(lower + width * unit, Y, Yvar, covar_module=kernel, **options).eval()


def grid(count):
    return ((torch.arange(count, dtype=torch.double) + 0.5) / count)[:, None]


def fitted(known, n, seed=0, **options):
    """The default surrogate of `n` Sobol points of a problem with a known answer."""
    X = known.problem.box.from_uniform(uniforms(n, len(known.problem.box), seed))
    return fit_surrogate(X, known.evaluate(X), known.problem, **options)
