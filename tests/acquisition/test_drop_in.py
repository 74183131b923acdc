"""What all three criteria promise to a BoTorch loop."""

import pytest
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf, optimize_acqf_discrete, optimize_acqf_mixed
from gpytorch.mlls import ExactMarginalLogLikelihood
from scipy import stats

from botorch_rbi import Problem, Straddle, qExcursionSUR, qReliabilitySUR
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS
from tests.models import fitted, stock_gp, unit_problem, wave

pytestmark = pytest.mark.parametrize("build", [qReliabilitySUR, qExcursionSUR, Straddle])
CANDIDATES = uniforms(24, 2, seed=1)[:, None]


@pytest.fixture(scope="module")
def model():
    X = uniforms(12, 2, seed=0)
    model = SingleTaskGP(X, wave(X))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


@pytest.fixture(autouse=True)
def seeded_optimisers():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


# The straddle peaks on a kink, where an older scipy's line search gives up and BoTorch tries again.
@pytest.mark.filterwarnings("ignore:Optimization failed:RuntimeWarning")
def test_optimize_acqf_matches_the_best_of_many_random_candidates(build, model):
    problem = unit_problem()
    criterion = build(model, problem)
    _, value = optimize_acqf(criterion, problem.bounds, q=1, num_restarts=8, raw_samples=256)
    with torch.no_grad():
        assert value >= criterion(torch.rand(1000, 1, 2, dtype=torch.double)).max() - 1e-6


@pytest.mark.filterwarnings("ignore:Optimization failed:RuntimeWarning")
@pytest.mark.parametrize("sequential", [False, True])
def test_batches_come_out_as_distinct_points(build, model, sequential):
    problem = unit_problem()
    X, _ = optimize_acqf(
        # Under this model's noise a second call at one point is worth 40% of the first.
        build(model, problem, observation_noise=False),
        problem.bounds,
        q=3,
        num_restarts=2,
        raw_samples=32,
        sequential=sequential,
    )
    assert X.shape == (3, 2)
    assert torch.pdist(X).min() > 0.01


def test_the_discrete_and_mixed_optimisers_work(build, model):
    problem = unit_problem()
    criterion = build(model, problem)
    X, _ = optimize_acqf_discrete(criterion, q=2, choices=CANDIDATES[:, 0])
    assert torch.equal(X[0], CANDIDATES[criterion(CANDIDATES).argmax(), 0])
    assert criterion.X_pending is None
    levels = [{0: 0.2}, {0: 0.6}]
    X, _ = optimize_acqf_mixed(criterion, problem.bounds, 2, 2, levels, raw_samples=16)
    assert set(X[:, 0].tolist()) <= {0.2, 0.6}


@pytest.mark.parametrize(("q", "pending"), [(1, 0), (2, 0), (1, 2)])
def test_gradients_agree_with_finite_differences(build, model, q, pending):
    criterion = build(model, unit_problem(), X_pending=CANDIDATES[20 : 20 + pending, 0])
    X = CANDIDATES[:6].view(-1, q, 2).clone().requires_grad_()
    assert torch.autograd.gradcheck(criterion, X, eps=1e-7, atol=1e-6, rtol=1e-3)


def test_gradients_flow_through_the_default_surrogate(build):
    known = PROBLEMS["branin"]
    criterion = build(fitted(known, 24), known.problem)
    X = known.problem.box.from_unit(CANDIDATES[:6]).requires_grad_()
    assert torch.autograd.gradcheck(criterion, X, eps=1e-6, atol=1e-6, rtol=1e-2)


def test_values_depend_on_the_seed_alone_and_not_on_the_batch(build, model):
    state = torch.get_rng_state()
    values = build(model, unit_problem(), seed=7)(CANDIDATES)
    again = build(model, unit_problem(), seed=7)
    assert torch.equal(values, again(CANDIDATES))
    torch.testing.assert_close(
        torch.cat([again(X) for X in CANDIDATES]), values, rtol=1e-8, atol=1e-12
    )
    assert again(CANDIDATES.view(4, 6, 1, 2)).shape == (4, 6)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0.0), (1e6, 0.0), (1.0, 1e6)])
def test_units_change_nothing(build, scale, shift):
    event = {"f": (shift - 0.4 * scale, None)}
    problem = Problem({"x": (shift, shift + scale)}, {"s": stats.uniform(shift, scale)}, event, 0.7)
    model = stock_gp(
        lambda X: shift + scale * wave(X),
        lower=shift,
        width=scale,
        input_transform=Normalize(2, bounds=problem.bounds),
    )
    expected = build(stock_gp(), unit_problem())(CANDIDATES)
    values = build(model, problem)(shift + scale * CANDIDATES)
    torch.testing.assert_close(values, expected, rtol=0, atol=0.02 * float(expected.abs().max()))


def test_training_points_and_repeats_have_finite_values_and_gradients(build):
    known = PROBLEMS["branin"]
    model = fitted(known, 20)
    X = model._original_train_inputs[:4, None].repeat(1, 2, 1).requires_grad_()
    criterion = build(model, known.problem, X_pending=X[0].detach())
    values = criterion(X)
    assert values.isfinite().all()
    assert torch.autograd.grad(values.sum(), X)[0].isfinite().all()


@pytest.mark.parametrize("level", [-100.0, 100.0])
def test_an_empty_or_full_set_gives_finite_values(build, level):
    assert build(stock_gp(), unit_problem({"f": (level, None)}))(CANDIDATES).isfinite().all()


def test_single_precision_models_give_the_same_values(build):
    expected = build(stock_gp(), unit_problem())(CANDIDATES)
    values = build(stock_gp().float(), unit_problem())(CANDIDATES.float())
    assert values.dtype == torch.float32
    torch.testing.assert_close(
        values.double(), expected, rtol=0, atol=0.02 * float(expected.abs().max())
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_values_of_the_cpu(build):
    expected = build(stock_gp(), unit_problem())(CANDIDATES)
    values = build(stock_gp().cuda(), unit_problem())(CANDIDATES.cuda())
    assert values.is_cuda
    torch.testing.assert_close(
        values.cpu(), expected, rtol=0, atol=0.01 * float(expected.abs().max())
    )
