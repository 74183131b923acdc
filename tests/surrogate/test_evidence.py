import pytest
import torch
from gpytorch.kernels import MaternKernel, RBFKernel
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.surrogate.data import Data
from botorch_rbi.surrogate.kernel import MEAN_VARIANCE, SumKernel, joint_maps
from botorch_rbi.surrogate.likelihood import Likelihood, Structure
from botorch_rbi.surrogate.priors import Prior
from botorch_rbi.surrogate.warp import Warp

FAMILIES = {
    "rbf": RBFKernel,
    "matern52": lambda **k: MaternKernel(2.5, **k),
    "matern32": lambda **k: MaternKernel(1.5, **k),
}
STRUCTURES = st.builds(
    Structure,
    st.sampled_from(list(FAMILIES)),
    st.booleans(),
    st.sampled_from(["none", "floor", "ceiling"]),
    st.booleans(),
    st.booleans(),
    st.integers(1, 2),
    st.booleans(),
)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_kernel_is_a_sum_of_gpytorchs_on_grids_and_on_lists(family):
    lengths, main = uniforms(2, 3, seed=0) + 0.2, uniforms(2, 3, seed=1) + 0.2
    variances = torch.tensor([2.0, 0.5]).double()
    kernel = SumKernel(family, joint_maps(lengths, lengths[:0]), variances, main[0], main[1], 3.0)
    a, b = uniforms(20, 3, seed=2).view(4, 5, 3), uniforms(6, 3, seed=3)
    a[..., 0], a[..., 2] = a[:, :1, 0].clone(), a[:1, :, 2].clone()

    def term(length, dims):
        reference = FAMILIES[family](ard_num_dims=len(dims), active_dims=dims).double()
        reference.lengthscale = length
        return reference(a, b).to_dense().detach()

    expected = MEAN_VARIANCE + 2 * term(lengths[0], [0, 1, 2]) + 0.5 * term(lengths[1], [0, 1, 2])
    expected += sum(main[1, j] * term(main[0, j], [j]) for j in range(3)) + 3 * a @ b.T
    torch.testing.assert_close(kernel(a, b).to_dense(), expected)
    torch.testing.assert_close(kernel(a.flatten(0, 1), b).to_dense(), expected.flatten(0, 1))
    torch.testing.assert_close(kernel(b, diag=True), kernel(b).to_dense().diagonal())


@given(STRUCTURES)
def test_the_gradient_of_the_likelihood_matches_finite_differences(structure):
    unit = uniforms(12, 2, seed=0)
    y = (3 * unit.prod(-1)).exp()
    unknown = torch.arange(12) > 3
    data = Data(unit, y, 0.01 * (~unknown).double(), unknown, float(y.min()), float(y.max()))
    prior = Prior(structure, 2)
    theta = prior.mean + uniforms(1, len(prior.mean), seed=1)[0] - 0.8

    def value(theta):
        return Likelihood(structure, data, prior.named(theta)).value

    steps = 1e-5 * torch.eye(len(theta), dtype=torch.double)
    expected = torch.tensor([(value(theta + h) - value(theta - h)) / 2e-5 for h in steps]).double()
    gradient, _ = Likelihood(structure, data, prior.named(theta)).derivatives()
    torch.testing.assert_close(gradient, expected, rtol=1e-3, atol=1e-3)


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3), st.booleans())
def test_a_warp_is_an_increasing_bijection_of_the_real_line(centre, width, curved):
    warp = Warp(centre, width, shift=0.3, scale=2.0, curved=curved)
    y = torch.tensor(
        [-1e12, -1e4, -1.0, 0.0, 1.0, 1e4, 1e12], dtype=torch.double, requires_grad=True
    )
    z = warp(y)[0]
    assert (z.diff() > 0).all()
    torch.testing.assert_close(warp.untransform(z)[0], y)
    torch.testing.assert_close(warp.slope(z), torch.autograd.grad(z.sum(), y)[0])
