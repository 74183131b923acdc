"""Every kind of model is read as its own posterior says."""

import pytest
import torch
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.models import MixedSingleTaskGP, ModelListGP, MultiTaskGP, SingleTaskGP
from botorch.models.transforms import Log, Normalize
from botorch.models.transforms.input import InteractionFeatures
from gpytorch.kernels import InducingPointKernel, MaternKernel, RBFKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from scipy import stats

from botorch_rbi import (
    Problem,
    SetEstimate,
    Straddle,
    fit_surrogate,
    qExcursionSUR,
    qReliabilitySUR,
)
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.posterior.models import read_model
from botorch_rbi.posterior.outputs import ExactOutput
from tests.models import slope, unit_problem, wave

X, POINTS = uniforms(14, 2, seed=0), uniforms(9, 2, seed=1)
BOTH = torch.cat([wave(X), slope(X)], dim=1)
TWO = torch.Size([2])


def sparse():
    likelihood = GaussianLikelihood().double()
    likelihood.noise = 0.01
    kernel = InducingPointKernel(ScaleKernel(MaternKernel()).double(), X[:6].clone(), likelihood)
    return SingleTaskGP(X, wave(X), likelihood=likelihood, covar_module=kernel)


def multitask(task_feature):
    tasks = (torch.arange(len(X)) % 2).double()[:, None]
    inputs = torch.cat([tasks, X] if task_feature == 0 else [X, tasks], dim=1)
    return MultiTaskGP(inputs, wave(X) + tasks / 5, task_feature, output_tasks=[1])


class Shifted(SingleTaskGP):
    """Its kernel and mean do not tell all."""

    def __call__(self, *inputs, **options):
        return super().__call__(*inputs, **options) + 0.3


MODELS = {
    "active dimensions": lambda: SingleTaskGP(
        X,
        BOTH,
        covar_module=RBFKernel(active_dims=[1], batch_shape=TWO)
        + MaternKernel(active_dims=[1, 0], ard_num_dims=2, batch_shape=TWO),
    ),
    "mixed": lambda: MixedSingleTaskGP(torch.cat([X[:, :1], X[:, 1:].round()], 1), BOTH, [1]),
    "task first": lambda: multitask(0),
    "task last": lambda: multitask(-1),
    "inducing points": sparse,
    "interactions": lambda: SingleTaskGP(
        X, wave(X), covar_module=MaternKernel(), input_transform=InteractionFeatures()
    ),
    "a subclass": lambda: Shifted(X, BOTH),
}


def scores(model, problem, transform=None):
    """How many standard deviations each output lies above its lower and its upper limit."""
    outputs, levels, _ = read_model(model, problem, transform)
    sites = [output.sites(POINTS) for output in outputs]
    mean, variance = (torch.stack([getattr(s, m) for s in sites], 1) for m in ("mean", "variance"))
    return (mean - levels[:, None]) / variance.sqrt()


def run_everything(model, problem, **options):
    for build in (qReliabilitySUR, qExcursionSUR, Straddle):
        candidates = POINTS[:3, None].clone().requires_grad_()
        values = build(model, problem, **options)(candidates)
        assert values.isfinite().all()
        assert torch.autograd.grad(values.sum(), candidates)[0].isfinite().all()


@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_of_model_is_read_as_its_posterior(kind):
    model = MODELS[kind]()
    problem = unit_problem(dict.fromkeys("fg"[: model.num_outputs], (0.2, None)))
    found = scores(model, problem)[0]
    posterior = model.posterior(POINTS)
    expected = (posterior.mean - 0.2) / posterior.variance.sqrt()
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-5)
    run_everything(model, problem)


def test_a_model_that_differs_from_its_kernel_keeps_its_outcome_transform():
    model = Shifted(X, (wave(X) - wave(X).mean()).div(wave(X).std()).exp(), outcome_transform=Log())
    median = model.posterior(POINTS).rsample_from_base_samples(
        torch.Size([1]), torch.zeros(1, len(POINTS), dtype=torch.double)
    )
    for index, level in enumerate(median.flatten().tolist()[:3]):
        found = scores(model, unit_problem({"f": (level, None)}))[0, index]
        assert found.item() == pytest.approx(0, abs=1e-6)


@pytest.fixture(scope="module")
def surrogate():
    problem = unit_problem({"f": (0, None), "g": (0, None)})
    return fit_surrogate(X, torch.cat([(3 * wave(X)).exp(), slope(X)], dim=1), problem)


def test_our_own_surrogate_and_stock_models_are_read_directly(surrogate):
    problem = unit_problem({"f": (0, None), "g": (0, None)})
    for model in (surrogate, MODELS["mixed"](), SingleTaskGP(X, BOTH).float()):
        assert {*map(type, read_model(model, problem, None).outputs)} == {ExactOutput}


@pytest.mark.parametrize("weight", [2.0, -2.0])
def test_a_multiple_of_one_output_of_our_surrogate_is_exact(surrogate, weight):
    transform = ScalarizedPosteriorTransform(torch.tensor([weight, 0.0]).double(), offset=1.0)
    problem = unit_problem({"f": sorted([1 + weight * 0.5, 1 + weight * 3])})
    expected = scores(surrogate.models[0], unit_problem({"f": (0.5, 3)}))
    expected = expected if weight > 0 else -expected.flip(0)
    torch.testing.assert_close(scores(surrogate, problem, transform), expected)
    volume = SetEstimate(surrogate, problem, posterior_transform=transform).volume()
    plain = SetEstimate(surrogate.models[0], unit_problem({"f": (0.5, 3)})).volume()
    assert abs(volume - plain) < 0.01
    run_everything(surrogate, problem, posterior_transform=transform)


@pytest.mark.parametrize("mixed", [False, True])
def test_a_weighted_sum_of_our_surrogates_agrees_with_their_samples(mixed):
    dense, problem = uniforms(40, 2, seed=2), unit_problem({"f": (0, None), "g": (0, None)})
    model = fit_surrogate(dense, torch.cat([wave(dense).exp(), slope(dense)], dim=1), problem)
    if mixed:
        model = ModelListGP(model.models[0], SingleTaskGP(X, slope(X)))
    transform = ScalarizedPosteriorTransform(torch.tensor([1.5, -1.0]).double(), offset=0.3)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = [part.posterior(POINTS).rsample(torch.Size([20000])) for part in model.models]
    sums = transform.evaluate(torch.cat(draws, dim=-1)).detach()
    [output], levels, _ = read_model(model, unit_problem({"f": (1.3, None)}), transform)
    sites = output.sites(POINTS)
    gap = (sites.mean - levels[0]) * output.unit - (sums.mean(0) - 1.3)
    assert (gap.abs() < 0.05 * sums.std(0)).all()
    torch.testing.assert_close(sites.variance.sqrt() * output.unit, sums.std(0), rtol=0.05, atol=0)
    run_everything(model, unit_problem({"f": (1.3, None)}), posterior_transform=transform)


@pytest.mark.parametrize("reach", [0.9, 1.2])
def test_points_in_a_corner_of_the_box_are_not_taken_for_normalised_ones(reach):
    problem = Problem({"x": (0, 3)}, {"s": stats.uniform(0, 3)}, {"f": (0, None)}, 0.9)
    models = [
        fit_surrogate(reach * X, wave(X), problem),
        SingleTaskGP(reach * X, wave(X), input_transform=Normalize(2, bounds=problem.bounds)),
    ]
    if reach > 1:
        models.append(SingleTaskGP(reach * X, wave(X), input_transform=Normalize(2)))
    for model in models:
        assert len(read_model(model, problem, None).outputs) == 1
    with pytest.raises(ValueError, match="normalized"):
        read_model(fit_surrogate(X, wave(X), problem.normalized()), problem, None)
