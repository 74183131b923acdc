import json

import pytest
import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.sampling import SobolQMCNormalSampler
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from botorch_rbi import Problem, fit_surrogate
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.inversion import plain_surrogate
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.posterior.event import LatentEvent
from botorch_rbi.surrogate import fit
from botorch_rbi.surrogate.fit import warm_start_of
from botorch_rbi.surrogate.search import rivals_due, search
from tests.models import fitted, unit_problem, wave

X, TEST = uniforms(40, 2, seed=0), uniforms(64, 2, seed=1)
NOISE = torch.randn(64, 1, dtype=torch.double, generator=torch.Generator().manual_seed(0))


def chosen(model):
    return model.warm_start["structures"][0]


@pytest.mark.parametrize("name", ["branin", "hartmann4", "cantilever", "kink", "decades"])
def test_it_interpolates_a_deterministic_simulator(name):
    known = PROBLEMS[name]
    model = fitted(known, 30)
    points = model._original_train_inputs
    Y, posterior = known.evaluate(points), model.posterior(points)
    assert (posterior.mean - Y).abs().max() < 1e-3 * Y.std()
    assert posterior.variance.sqrt().max() < 2e-3 * Y.std()


def test_the_data_choose_main_effects_warp_and_family():
    def structure(y):
        return chosen(fit_surrogate(X, y, unit_problem({"f": (2, None)})))

    assert structure((14 * X).sin().sum(-1) + 2)["main_effects"]
    assert structure((4 * wave(X)).exp())["warp"] == "floor"
    assert structure(3 - (4 * wave(X)).exp())["warp"] == "ceiling"
    assert structure(wave(X) + 2)["family"] == "rbf"


def test_a_well_sampled_kink_gets_a_rough_kernel_and_no_noise():
    points = uniforms(80, 2, seed=0)
    structure = chosen(fit_surrogate(points, (points[:, 0] - points[:, 1]).abs(), unit_problem()))
    assert (structure["family"], structure["noisy"]) == ("matern32", False)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0.0), (1e6, 0.0), (1.0, 1e6)])
def test_units_change_nothing(scale, shift):
    span = (shift, shift + scale)
    problem = Problem(
        {"x": span}, {"s": stats.uniform(shift, scale)}, {"f": (shift + scale, None)}, 0.7
    )
    Y = wave(X[:20]).exp()
    expected = fit_surrogate(X[:20], Y, unit_problem({"f": (1, None)})).posterior(TEST)
    posterior = fit_surrogate(shift + scale * X[:20], shift + scale * Y, problem).posterior(
        shift + scale * TEST
    )
    torch.testing.assert_close((posterior.mean - shift) / scale, expected.mean, rtol=0, atol=1e-3)
    torch.testing.assert_close(
        posterior.variance / scale**2, expected.variance, rtol=0.02, atol=1e-8
    )


def test_known_noise_is_smoothed_away():
    Y = wave(TEST) + 0.1 * NOISE
    model = fit_surrogate(TEST, Y, unit_problem(), Yvar=torch.full_like(Y, 0.01))
    assert model.noise_variance**0.5 == pytest.approx(0.1, rel=0.3)
    assert (model.posterior(TEST).mean - wave(TEST)).std() < 0.8 * (Y - wave(TEST)).std()


@pytest.mark.parametrize(
    ("points", "Y"),
    [
        (X[:10].repeat(3, 1), wave(X[:10]).repeat(3, 1)),
        (X[:10].repeat(2, 1), wave(X[:10]).repeat(2, 1) + 0.01 * NOISE[:20]),
        (X, wave(X).round(decimals=3)),
        (X.float(), wave(X).float()),
        (X, torch.full((40,), 0.1, dtype=torch.double)),
        (X, wave(X).clamp_min(0)),
        (X[:1], wave(X[:1])),
        (3 * X - 1, X.sum(-1)),
    ],
    ids=["repeats", "replicates", "rounded", "float32", "constant", "plateau", "one", "outside"],
)
def test_awkward_data_are_reproduced(points, Y):
    model = fit_surrogate(points, Y, unit_problem())
    torch.testing.assert_close(
        model.posterior(points).mean.flatten(), Y.double().flatten(), rtol=0, atol=0.1
    )
    assert model.posterior(TEST).variance.isfinite().all()


def test_the_posterior_has_the_moments_of_its_samples_and_is_the_warp_of_the_latent():
    model = fit_surrogate(X[:14], (2 * wave(X[:14])).exp(), unit_problem({"f": (1, None)}))
    assert model.outcome_transform.curved
    posterior = model.posterior(TEST[:4])
    samples = SobolQMCNormalSampler(torch.Size([2**15]), seed=0)(posterior)
    torch.testing.assert_close(samples.mean(0), posterior.mean, rtol=0.01, atol=0)
    torch.testing.assert_close(samples.var(0), posterior.variance, rtol=0.1, atol=0)
    torch.testing.assert_close(
        model.to_latent(samples).mean(0), model.latent_posterior(TEST[:4]).mean, rtol=0, atol=1e-3
    )


@pytest.mark.parametrize("value", [5.0, -100.0])
def test_conditioning_takes_physical_values_even_far_outside_the_data(value):
    model = fit_surrogate(X[:14], (2 * wave(X[:14])).exp(), unit_problem({"f": (1, None)}))
    Y = torch.tensor([[value]], dtype=torch.double)
    torch.testing.assert_close(
        model.condition_on_observations(TEST[:1], Y).posterior(TEST[:1]).mean, Y, rtol=1e-3, atol=0
    )
    vague = model.condition_on_observations(TEST[:1], Y, noise=torch.full_like(Y, 1e12))
    torch.testing.assert_close(
        vague.posterior(TEST).mean, model.posterior(TEST).mean, rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize("as_list", [False, True])
def test_conditioning_reaches_each_of_several_outputs(as_list):
    Y = torch.cat([(2 * wave(X[:14])).exp(), 1e3 * X[:14].prod(-1, keepdim=True).sin()], dim=-1)
    model = fit_surrogate(X[:14], Y, unit_problem({"f": (1, None), "g": (0, None)}))
    before = model.posterior(TEST[:2])
    new = (before.mean + 2 * before.variance.sqrt()).detach()
    after = model.condition_on_observations([TEST[:2]] * 2 if as_list else TEST[:2], new)
    assert ((after.posterior(TEST[:2]).mean - new).abs() < 0.1 * before.variance.sqrt()).all()
    vague = model.condition_on_observations(TEST[:2], new, noise=torch.full_like(new, 1e12))
    torch.testing.assert_close(vague.posterior(TEST[:2]).mean, before.mean, rtol=1e-4, atol=0)


def test_predict_and_covariance_agree_with_samples():
    model = fit_surrogate(X[:20], (2 * wave(X[:20])).exp(), unit_problem({"f": (1, None)}))
    sampler = SobolQMCNormalSampler(torch.Size([2**13]), seed=0)
    samples = sampler(model.posterior(TEST[:4]))[..., 0].detach()
    torch.testing.assert_close(model.predict(TEST[:4]), samples.median(0).values, rtol=1e-3, atol=0)
    expected = samples.T.cov()
    torch.testing.assert_close(
        model.covariance(TEST[:4]), expected, rtol=0.1, atol=0.01 * float(expected.max())
    )


def test_it_serves_botorchs_own_fantasies_and_acquisitions():
    model = fit_surrogate(X[:14], wave(X[:14]), unit_problem())
    fantasy = model.fantasize(TEST[:2], SobolQMCNormalSampler(torch.Size([3]), seed=0))
    assert fantasy.posterior(TEST[:2]).variance.max() < 1e-6
    assert qLogExpectedImprovement(model, best_f=1.0)(TEST[:, None]).isfinite().all()


def test_points_left_out_of_the_fit_widen_a_model_that_they_contradict(monkeypatch):
    monkeypatch.setattr("botorch_rbi.surrogate.search._FIT_WORK", 2 * 15**2)
    points = uniforms(120, 2, seed=0)

    def rippled(X):
        return wave(X) + 0.03 * (25 * X.sum(-1, keepdim=True)).sin()

    posterior = fit_surrogate(points, rippled(points), unit_problem()).posterior(TEST)
    assert ((posterior.mean - rippled(TEST)) / posterior.variance.sqrt()).std() < 2


def test_a_warm_start_is_json_and_restores_the_model_or_continues_from_it():
    problem, Y = unit_problem(), wave(X)
    model = fit_surrogate(X[:30], Y[:30], problem)
    start = json.loads(json.dumps(warm_start_of(model)))
    again = fit_surrogate(X[:30], Y[:30], problem, warm_start=start)
    assert torch.equal(again.posterior(TEST).mean, model.posterior(TEST).mean)
    for state in start, [{"version": -1}]:
        later = fit_surrogate(X[:31], Y[:31], problem, warm_start=state)
        assert (later.posterior(TEST).mean - wave(TEST)).std() < 0.01


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"X": X[:, :1]}, "`X`"),
        ({"Y": wave(X)[:5]}, "`Y`"),
        ({"Y": wave(X) / 0}, "`Y`"),
        ({"Yvar": -torch.ones(40)}, "`Yvar`"),
        ({"X": X.repeat(200, 1), "Y": wave(X).repeat(200, 1)}, "`X`"),
    ],
)
def test_a_bad_argument_is_named(change, named):
    with pytest.raises(ValueError, match=named):
        fit_surrogate(**{"X": X, "Y": wave(X), "problem": unit_problem()} | change)


def test_a_plateau_may_be_warped_but_no_finer_than_the_limit_needs():
    problem = Problem({"x": (0, 1)}, {"s": stats.uniform()}, {"f": (None, 1.0)}, 0.9)
    X, fresh = uniforms(60, 2, seed=0), uniforms(256, 2, seed=1)

    def peak(X):
        return (5 * (X.sum(-1) - 0.9)).clamp_min(0).square().expm1()

    model, near = fit_surrogate(X, peak(X), problem), peak(fresh) < 3
    assert float(model.outcome_transform.constants[0]) <= -0.5
    assert (model.predict(fresh[near]).flatten() - peak(fresh[near])).abs().mean() < 0.1


def test_a_response_of_two_ratios_is_learned_from_few_points():
    problem = Problem(
        dict.fromkeys("abcd", (1, 100, "log")), {"s": stats.norm()}, {"f": (0, None)}, 0.9
    )
    points = problem.box.from_uniform(uniforms(64 + 256, 5, seed=0))

    def response(a, b, c, d, s):
        return (a / b).log().sin() * (c / d).log().tanh() + (a * c).log() / 4 + s / 10

    model = fit_surrogate(points[:64], response(*points[:64].T), problem)
    plain = plain_surrogate(points[:64], response(*points[:64].T)[:, None], problem)
    errors = [
        (m.predict(points[64:]) - response(*points[64:].T)).abs().mean() for m in (model, plain)
    ]
    assert chosen(model)["shear"]
    assert errors[0] < errors[1] / 2
    # Criteria read the surrogate from its kernel, with no check against its own posterior.
    [output] = LatentEvent(model, problem).outputs
    sites, latent = output.sites(points[64:80]), model.latent_posterior(points[64:80]).distribution
    torch.testing.assert_close(sites.mean * output.unit, latent.mean, rtol=0, atol=1e-6)
    torch.testing.assert_close(sites.variance * output.unit**2, latent.variance, rtol=1e-4, atol=0)


@given(st.integers(1, 2000), st.integers(0, 50), st.integers(0, 50), st.floats(0.05, 1))
def test_no_rival_is_skipped_or_repeated_however_the_results_come(start, first, second, share):
    middle, end = start + first, start + first + second
    in_two = [*rivals_due(start, middle, share), *rivals_due(middle, end, share)]
    assert in_two == [*rivals_due(start, end, share)]
    assert len(in_two) <= 3 * (end - start)
    assert len(rivals_due(start, 2 * start + 5, share)) >= 5


def test_an_output_far_from_its_limit_takes_in_new_results_without_a_search(monkeypatch):
    problem = unit_problem({"near": (float(wave(X)[25]), None), "far": (-1e3, 1e3)})
    Y = torch.cat([wave(X), X.sum(-1, keepdim=True).sin()], dim=-1)
    model, searched = fit_surrogate(X[:30], Y[:30], problem), []
    monkeypatch.setattr(
        fit, "search", lambda data, *rest: searched.append(data.limits) or search(data, *rest)
    )
    later = fit_surrogate(X[:31], Y[:31], problem, warm_start=warm_start_of(model))
    assert searched == [problem.limits[:, 0].tolist()]
    torch.testing.assert_close(later.posterior(X[30:31]).mean, Y[30:31], rtol=0, atol=1e-3)
