import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from botorch_rbi import Problem, SetEstimate, fit_surrogate
from botorch_rbi._utils.sampling import normals, uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.posterior import membership
from botorch_rbi.posterior.event import CERTAIN, LatentEvent, Margins
from botorch_rbi.posterior.scenarios import ScenarioSampler
from botorch_rbi.posterior.sieve import Sieve
from botorch_rbi.surrogate.success import with_failures
from tests.models import fitted


def margins_of(values):
    return Margins(values[None, None], torch.full_like(values, 1e-4)[None, None])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 12), st.floats(0.1, 5), st.floats(-1, 2), st.integers(0, 1000))
@pytest.mark.parametrize("size", [128, 1024])
def test_hardly_a_scenario_is_settled_on_the_wrong_side(size, dim, frequency, offset, seed):
    directions = normals(dim, 2, seed) / dim**0.5

    def margin(s):
        first, second = (s @ directions).T
        return offset + first + 0.5 * (frequency * second).sin() - 0.3 * first.abs()

    pilot, pool = normals(size, dim, seed + 1), normals(16 * size, dim, seed + 1)
    fails, passes = Sieve(pilot, pool)(margins_of(margin(pilot)))
    # The sampling error of the pool is about 10 scenarios.
    assert (fails[0] & (margin(pool) > 0)).sum() + (passes[0, 0] & (margin(pool) < 0)).sum() <= 1


def test_a_smooth_margin_leaves_few_central_scenarios_open():
    pilot, pool = normals(128, 3, 0), normals(2048, 3, 0)
    fails, passes = Sieve(pilot, pool)(margins_of(1.6 - pilot[:, 0] - (pilot[:, 1] / 9).exp()))
    assert (fails | passes[0])[0, pool.norm(dim=1) < 2].double().mean() > 0.99


def test_a_value_that_the_pilot_never_saw_stays_open():
    pool = torch.cat([normals(2048, 1, 0), torch.zeros(2048, 1)], dim=1)
    pool[-3:, 1] = 1
    _, passes = Sieve(pool[:128], pool)(margins_of(10 + pool[:128, 0]))
    assert passes[0, 0, :-3][pool[:-3, 0].abs() < 2].all()
    assert not passes[0, 0, -3:].any()


def assert_the_sieve_changes_nothing(model, problem, monkeypatch):
    designs = problem.design_box.from_uniform(uniforms(24, len(problem.design_box), seed=5))
    event = LatentEvent(model, problem).groups[0]
    sampler = ScenarioSampler(event, seed=0)
    sampler.adapt(designs)
    points = problem.points(designs, sampler.draw(2048).values)
    crashes = event.success(points) < 0.5 if event.success else None

    def tau():
        seen, _ = membership._Group(event, sampler, seed=0).evaluate(designs, 2048, crashes)
        return 1 - seen.total(event.failure_probability(seen.margins))

    sieved = tau()
    monkeypatch.setattr(membership, "_PILOT_RATIO", 1)
    plain = tau()
    assert (plain < 0.999).sum() > 0
    torch.testing.assert_close(sieved, plain, rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["cantilever_two_limits", "cantilever_1e-3", "kink", "ten_inputs"])
def test_tau_is_that_of_asking_the_model_at_every_scenario(name, monkeypatch):
    known = PROBLEMS[name]
    assert_the_sieve_changes_nothing(fitted(known, 60), known.problem, monkeypatch)


def test_so_it_is_with_heavy_tails_a_rare_level_and_a_failing_region(monkeypatch):
    uncertain = {"s": stats.cauchy(), "shock": stats.bernoulli(0.004)}
    problem = Problem({"x": (0, 1)}, uncertain, {"f": (0, None)}, 0.9)
    X = problem.box.from_uniform(uniforms(40, 3, seed=0))
    model = fit_surrogate(X, 2 + 3 * X[:, 0] - X[:, 1].asinh() - 9 * X[:, 2], problem)
    restricted = with_failures(model, lambda points: (points[..., 1] > -100).double())
    assert_the_sieve_changes_nothing(restricted, problem, monkeypatch)


def test_a_standard_deviation_is_overstated_only_where_the_margin_stays_certain():
    known = PROBLEMS["cantilever"]
    event = LatentEvent(fitted(known, 150), known.problem)
    points = known.problem.box.from_uniform(uniforms(4096, 5, seed=3)).view(64, 64, 5)
    exact, quick = event.modelled_margins(points), event.modelled_margins(points, exact=False)
    torch.testing.assert_close(quick.mean, exact.mean)
    overstated = quick.sd > 1.01 * exact.sd
    assert overstated.any()
    assert (quick.sd > 0.99 * exact.sd).all()
    assert (quick.mean.abs() >= CERTAIN * quick.sd)[overstated].all()


def test_the_designs_that_a_few_scenarios_rule_out_would_get_no_chance_from_all(monkeypatch):
    known = PROBLEMS["cantilever_1e-3"]
    estimate, designs = SetEstimate(fitted(known, 24), known.problem), known.designs[:256]
    quick = estimate.probability(designs)
    monkeypatch.setattr(membership, "_NUM_LIKELIEST", 0)
    assert torch.equal(estimate.probability(designs), quick)
    assert 0 < (quick == 0).sum() < len(designs)
