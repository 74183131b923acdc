import numpy as np
import pandas as pd
import pytest
import torch
from botorch.models import ModelListGP
from scipy import stats
from torch.special import ndtr

from botorch_rbi import Problem, SetEstimate
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.surrogate.success import with_failures
from tests.models import fitted, grid, slope, stock_gp, unit_problem, wave
from tests.reference import points_of

SAFE = {"f": (0, None)}


def assert_matches(estimate, designs, tau, atol=0.01):
    torch.testing.assert_close(estimate.reliability(designs), tau, rtol=0, atol=atol)
    clear = (tau - estimate.problem.alpha).abs() > 0.003
    assert torch.equal(estimate.contains(designs)[clear], (tau >= estimate.problem.alpha)[clear])


@pytest.mark.parametrize("event", [{"f": (-0.4, None)}, {"f": (-0.8, 1.0), "g": (None, 1.6)}])
def test_the_posterior_of_tau_matches_brute_force_sampling(event):
    models, problem = [stock_gp(wave, n=8), stock_gp(slope, n=8)][: len(event)], unit_problem(event)
    generator, designs, taus = torch.Generator().manual_seed(0), grid(12), []
    for design in designs:
        holds = True
        for model, (lower, upper) in zip(models, problem.limits.T, strict=True):
            posterior = model.posterior(points_of(design, grid(101))).distribution
            paths = posterior.rsample(
                base_samples=torch.randn(4000, 101, generator=generator).double()
            )
            holds = holds & (lower <= paths) & (paths <= upper)
        taus.append(holds.double().mean(1))
    tau, estimate = torch.stack(taus), SetEstimate(ModelListGP(*models), problem)

    torch.testing.assert_close(
        estimate.probability(designs), (tau >= 0.7).double().mean(1), rtol=0, atol=0.05
    )
    torch.testing.assert_close(estimate.reliability(designs), tau.mean(1), rtol=0, atol=0.015)
    low, high = estimate.reliability_interval(designs, confidence=0.8)
    torch.testing.assert_close(
        torch.stack([low, high]),
        tau.quantile(torch.tensor([0.1, 0.9]).double(), dim=1),
        rtol=0,
        atol=0.08,
    )


@pytest.mark.parametrize("alpha", [1e-4, 0.5, 0.95, 0.999, 1 - 1e-6])
def test_scenario_sampling_does_not_limit_the_boundary(well_learned, alpha):
    problem = Problem({"x": (-7, 7)}, dict.fromkeys("abcd", stats.norm()), SAFE, alpha)
    estimate = well_learned(problem, lambda x, a, b, c, d: x - (a + b - c + d) / 2, n=60)
    offsets = torch.tensor([-3, -0.1, -0.015, 0.015, 0.1, 3], dtype=torch.double)
    assert torch.equal(estimate.contains(stats.norm.ppf(alpha) + offsets), offsets > 0)


def test_two_separate_failure_regions_both_count():
    known = PROBLEMS["two_regions"]
    estimate = SetEstimate(fitted(known, 100), known.problem)
    # Each region alone leaves (4.82, 4.82) reliable.
    designs = torch.tensor(
        [[4.82, 4.82], [4.82, 5.8], [5.8, 4.82], [4.96, 4.96]], dtype=torch.double
    )
    assert estimate.contains(designs).tolist() == [False, True, True, True]
    assert (known.reliability(designs) >= known.problem.alpha).tolist() == [False, True, True, True]


COVARIANCE = np.array([[1.0, 1.0], [1.0, 4.0]])


@pytest.mark.parametrize(
    ("uncertain", "correlation"),
    [
        ({"a": stats.norm(0, 1), "b": stats.norm(0, 2)}, {("a", "b"): 0.5}),
        ({("a", "b"): stats.multivariate_normal(cov=COVARIANCE)}, None),
        (
            {
                ("a", "b"): torch.distributions.MultivariateNormal(
                    torch.zeros(2).double(), torch.tensor(COVARIANCE)
                )
            },
            None,
        ),
    ],
)
def test_dependent_normal_inputs_give_the_exact_answer(well_learned, uncertain, correlation):
    problem = Problem({"x": (0, 8)}, uncertain, SAFE, 0.95, correlation)
    x = 8 * grid(40)
    assert_matches(well_learned(problem, lambda x, a, b: x - a - b), x, ndtr(x[:, 0] / 7**0.5))


def test_a_joint_law_that_can_only_be_sampled_gives_the_exact_answer(well_learned):
    problem = Problem(
        {"x": (0, 8)}, {("a", "b"): stats.multivariate_t(shape=COVARIANCE, df=6)}, SAFE, 0.9
    )
    x = 8 * grid(40)
    tau = torch.tensor(stats.t.cdf(x[:, 0] / 7**0.5, 6))
    assert_matches(well_learned(problem, lambda x, a, b: x - a - b), x, tau, atol=0.02)


def test_a_table_is_used_exactly_and_a_tie_counts_as_reliable(well_learned):
    table = pd.DataFrame({"b": np.arange(20.0) % 7 / 100, "a": np.arange(20.0)})
    problem = Problem({"x": (0, 20)}, {("a", "b"): table}, SAFE, 0.9)
    estimate = well_learned(problem, lambda x, a, b: x - a - b)
    assert estimate.reliability([16.5, 17.5]).tolist() == pytest.approx([0.85, 0.9])
    assert estimate.contains([16.5, 17.5]).tolist() == [False, True]


def test_scatter_and_integer_designs_give_the_exact_answer(well_learned):
    problem = Problem(
        {"t": (1, 3), "n": range(2, 6)}, {}, SAFE, 0.95, scatter={"t": stats.norm(0, 0.1)}
    )
    estimate = well_learned(problem, lambda t, n: n * t - 6)
    designs = problem.design_box.from_uniform(uniforms(64, 2, seed=1))
    assert_matches(estimate, designs, ndtr((designs[:, 0] - 6 / designs[:, 1]) / 0.1))
    volume = np.mean([np.clip((3 - 6 / n - 0.1645) / 2, 0, 1) for n in range(2, 6)])
    assert float(estimate.volume()) == pytest.approx(volume, abs=0.003)
    low, high = estimate.volume_interval()
    assert low <= volume <= high < low + 0.02
    assert estimate.minimize(lambda t, n: n * t).tolist() == pytest.approx([2.1645, 3], abs=0.01)


def test_minimize_takes_a_batched_cost_and_says_when_no_design_is_safe(well_learned):
    def estimate(span):
        problem = Problem({"u": span, "v": span}, {"s": stats.norm()}, SAFE, 0.9)
        return well_learned(problem, lambda u, v, s: u * v - 3 - s / 1.2816)

    assert float(estimate((1, 4)).minimize(lambda x: x.sum(-1)).sum()) == pytest.approx(
        4, rel=0.005
    )
    assert estimate((1, 1.5)).minimize(lambda x: x.sum(-1)) is None


def test_the_cautious_set_lies_within_the_best_guess_and_the_error_is_expected():
    estimate, x = SetEstimate(stock_gp(), unit_problem()), grid(200)
    p = estimate.probability(x)
    assert torch.equal(estimate.contains(x, confidence=0.95), p >= 0.95)
    assert 0 < (p >= 0.95).sum() < estimate.contains(x).sum()
    assert float(estimate.expected_error()) == pytest.approx(
        float(torch.minimum(p, 1 - p).mean()), abs=0.003
    )
    torch.testing.assert_close(torch.cat([estimate.probability(part) for part in x.split(37)]), p)
    assert estimate.probability(torch.empty(0, 1)).shape == (0,)


def test_designs_are_unreliable_where_the_simulator_fails():
    model = with_failures(stock_gp(), lambda X: ndtr((0.6 - X[..., 0]) / 0.05))
    p = SetEstimate(model, unit_problem({"f": (-100, None)})).probability([0.1, 0.55, 0.7])
    assert p.tolist() == pytest.approx([1, 0.841, 0], abs=0.001)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda e: e.contains([[0.1, 0.2]]), "`x`"),
        (lambda e: e.contains([np.nan]), "`x`"),
        (lambda e: e.contains({"y": [0.1]}), "`x`"),
        (lambda e: e.contains([0.1], confidence=95), "`confidence`"),
        (lambda e: e.minimize(3), "`cost`"),
    ],
)
def test_a_bad_argument_is_named(call, named):
    with pytest.raises((TypeError, ValueError), match=named):
        call(SetEstimate(stock_gp(), unit_problem()))
