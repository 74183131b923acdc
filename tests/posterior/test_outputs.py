from functools import partial

import pytest
import torch
from botorch.models import SingleTaskGP, SingleTaskVariationalGP
from gpytorch.kernels import MaternKernel, RBFKernel, ScaleKernel

from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.posterior.outputs import ExactOutput, PosteriorOutput
from tests.models import wave

X, POINTS = uniforms(12, 2, seed=0), uniforms(15, 2, seed=1)
TWO = {"batch_shape": torch.Size([2])}
pytestmark = pytest.mark.filterwarnings("ignore:Data .outcome observations. is not standardized")


def distribution(model, points, noisy):
    return model.posterior(points, observation_noise=noisy).distribution


def exact(model):
    return ExactOutput(model.eval(), 0)


def through_posterior(model):
    return PosteriorOutput(partial(distribution, model), POINTS)


@pytest.mark.parametrize("read", [exact, through_posterior])
def test_means_are_the_models_on_grids_and_on_lists(read, monkeypatch):
    monkeypatch.setattr("botorch_rbi.posterior.outputs.chunk_size", lambda *_: 4)
    model = SingleTaskGP(X, wave(X), outcome_transform=None)
    output = read(model)
    expected = model.posterior(POINTS).mean[:, 0].detach() / output.unit
    torch.testing.assert_close(output.means(POINTS), expected)
    torch.testing.assert_close(output.means(POINTS.view(3, 5, 2)), expected.view(3, 5))


@pytest.mark.parametrize(
    "kernel",
    [
        RBFKernel(active_dims=[1], **TWO),
        ScaleKernel(RBFKernel(active_dims=[1, 0], ard_num_dims=2, **TWO), **TWO),
        RBFKernel(active_dims=[0], **TWO) + MaternKernel(active_dims=[0, 1], **TWO),
    ],
)
def test_each_of_several_outputs_keeps_the_kernels_active_dimensions(kernel):
    Y = torch.cat([wave(X), X[:, :1]], dim=-1)
    model = SingleTaskGP(X, Y, covar_module=kernel, outcome_transform=None).eval()
    for index in range(2):
        output = ExactOutput(model, index)
        sites, expected = output.sites(POINTS), model.posterior(POINTS)
        torch.testing.assert_close(sites.mean * output.unit, expected.mean[:, index])
        torch.testing.assert_close(sites.variance * output.unit**2, expected.variance[:, index])


@pytest.mark.parametrize(
    ("kind", "read"),
    [
        (SingleTaskGP, exact),
        (SingleTaskGP, through_posterior),
        (SingleTaskVariationalGP, through_posterior),
    ],
)
def test_refitting_a_model_leaves_an_output_as_it_was(kind, read):
    model = kind(X, wave(X), outcome_transform=None)
    model.posterior(POINTS)
    output = read(model)
    before = output.sites(POINTS)
    for parameter in model.train().parameters():
        parameter.data.add_(0.5)
    torch.testing.assert_close(output.sites(POINTS), before)
