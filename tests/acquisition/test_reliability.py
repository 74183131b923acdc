import functools
import pickle

import pytest
import torch
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.models import ModelListGP
from scipy import stats

from benchmarks.yardstick import plain_pass, workload
from botorch_rbi import Problem, SetEstimate, qReliabilitySUR
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.acquisition import paths
from botorch_rbi.acquisition.screening import GaussianQuantile
from tests import reference
from tests.models import grid, slope, stock_gp, unit_problem, wave

DESIGNS, SCENARIOS = torch.tensor([[0.05], [0.42], [0.5], [0.97]]).double(), grid(10)
CANDIDATES = torch.tensor(
    [[0.45, 0.7], [0.5, 0.4], [0.02, 0.85], [0.95, 0.3], [0.33, 0.95], [0.75, 0.1]]
).double()[:, None]
PRECISE = {"design_points": DESIGNS, "scenarios": SCENARIOS, "num_paths": 4096}


def assert_within_5_percent_of_best(values, expected):
    assert expected.max() > 1e-3
    torch.testing.assert_close(values, expected, rtol=0, atol=0.05 * float(expected.max()))


@functools.cache
def plain_gains():
    return reference.rbi_gain([stock_gp()], unit_problem(), DESIGNS, SCENARIOS, CANDIDATES)


def test_the_reference_reconditions_as_botorch_does():
    model, points, batch = stock_gp(), uniforms(5, 2, 0), uniforms(2, 2, 1)
    z, noise = torch.tensor([0.7, -1.2], dtype=torch.double), 0.05
    prior = model.posterior(batch).distribution
    Y = prior.mean + torch.linalg.cholesky(prior.covariance_matrix + noise * torch.eye(2)) @ z
    latent_noise = (noise / model.outcome_transform.stdvs**2).expand(2, 1)
    expected = model.condition_on_observations(batch, Y[:, None], noise=latent_noise).posterior(
        points
    )

    paths = reference.reconditioner(
        model, points, batch, noise, 200_000, torch.Generator().manual_seed(0)
    )(z)

    torch.testing.assert_close(paths.mean(0), expected.mean[:, 0], rtol=0, atol=3e-3)
    torch.testing.assert_close(
        paths.T.cov(), expected.distribution.covariance_matrix, rtol=0, atol=2e-3
    )


@pytest.mark.parametrize("form", reference.FORMS)
@pytest.mark.parametrize("screening", [True, False])
def test_each_form_matches_a_plain_reference(form, screening):
    # Seven scenarios of ten make τ = α exactly, so this also checks the tie.
    criterion = qReliabilitySUR(
        stock_gp(), unit_problem(), num_fantasies=300, form=form, screening=screening, **PRECISE
    )
    assert_within_5_percent_of_best(criterion(CANDIDATES), plain_gains()[form])


def test_the_screen_and_the_defaults_are_close_to_the_reference():
    criterion = qReliabilitySUR(
        stock_gp(), unit_problem(), design_points=DESIGNS, scenarios=SCENARIOS
    )
    expected = plain_gains()["variance"]
    for values in criterion(CANDIDATES), criterion.screen(CANDIDATES):
        torch.testing.assert_close(values, expected, rtol=0, atol=0.25 * float(expected.max()))


@pytest.mark.parametrize("limits", [(None, 0.5), (-0.8, 0.7)])
def test_upper_and_two_sided_limits_match_the_reference(limits):
    model, problem = stock_gp(), unit_problem({"f": limits})
    expected = reference.rbi_gain(
        [model], problem, DESIGNS, SCENARIOS, CANDIDATES[:4], num_paths=4000
    )
    criterion = qReliabilitySUR(model, problem, num_fantasies=300, **PRECISE)
    assert_within_5_percent_of_best(criterion(CANDIDATES[:4]), expected["variance"])


@pytest.mark.parametrize("noisy", [True, False])
def test_observation_noise_matches_the_reference(noisy):
    model, problem = stock_gp(noise=0.2), unit_problem()
    noise = 0.2 * float(model.outcome_transform.stdvs) ** 2 * noisy
    expected = reference.rbi_gain([model], problem, DESIGNS, SCENARIOS, CANDIDATES[:4], noise, 8000)
    criterion = qReliabilitySUR(
        model, problem, num_fantasies=300, observation_noise=noisy, **PRECISE
    )
    assert_within_5_percent_of_best(criterion(CANDIDATES[:4]), expected["variance"])


def test_batches_and_pending_points_match_the_reference():
    model, problem = stock_gp(), unit_problem()
    batches = torch.cat([CANDIDATES[:1].expand(3, 1, 2), CANDIDATES[2:5]], dim=1)
    expected = reference.rbi_gain([model], problem, DESIGNS, SCENARIOS, batches, num_paths=1000)
    criterion = qReliabilitySUR(model, problem, num_fantasies=512, **PRECISE | {"num_paths": 1024})
    assert_within_5_percent_of_best(criterion(batches), expected["variance"])
    criterion.set_X_pending(CANDIDATES[0])
    assert_within_5_percent_of_best(criterion(CANDIDATES[2:5]), expected["variance"])


def test_several_outputs_match_the_reference_as_a_list_and_as_one_model():
    problem = unit_problem({"f": (-0.6, None), "g": (None, 1.5)})
    parts = [stock_gp(wave, n=7), stock_gp(slope, n=7)]
    expected = reference.rbi_gain(
        parts, problem, DESIGNS, SCENARIOS, CANDIDATES[:3], num_paths=1000
    )
    for model in ModelListGP(*parts), stock_gp(lambda X: torch.cat([wave(X), slope(X)], -1), n=7):
        criterion = qReliabilitySUR(
            model, problem, num_fantasies=512, **PRECISE | {"num_paths": 1024}
        )
        assert_within_5_percent_of_best(criterion(CANDIDATES[:3]), expected["variance"])


def test_without_screening_every_pair_is_counted_on_paths(monkeypatch):
    criterion = qReliabilitySUR(stock_gp(), unit_problem(), screening=False)
    monkeypatch.delattr(GaussianQuantile, "gains")
    counted, count = [], paths.reliable_share

    def counting(margins, *rest):
        counted.append(margins.shape[2])
        return count(margins, *rest)

    monkeypatch.setattr(paths, "reliable_share", counting)
    criterion(CANDIDATES)
    assert sum(counted) == len(CANDIDATES) * len(criterion._grid.volumes)


@pytest.mark.parametrize("screening", [True, False])
def test_an_alpha_for_each_output_matches_the_reference(screening):
    problem = unit_problem({"f": (-0.6, 1.3), "g": (None, 1.4)}, {"f": 0.7, "g": 0.5})
    parts = [stock_gp(wave, n=7), stock_gp(slope, n=7)]
    expected = reference.rbi_gain(
        parts, problem, DESIGNS, SCENARIOS, CANDIDATES[:3], num_paths=1000
    )
    options = PRECISE | {"num_paths": 1024, "num_fantasies": 512, "screening": screening}
    criterion = qReliabilitySUR(ModelListGP(*parts), problem, **options)
    assert_within_5_percent_of_best(criterion(CANDIDATES[:3]), expected["variance"])


def test_a_cost_weighs_each_design_by_its_saving_against_the_cheapest_sure_one():
    model, problem, designs = (
        stock_gp(),
        unit_problem(),
        torch.tensor([[0.3], [0.35], [0.12]]).double(),
    )
    assert SetEstimate(model, problem).contains(designs, 0.95).tolist() == [False, False, True]
    each = [
        reference.rbi_gain([model], problem, x[None], SCENARIOS, CANDIDATES, 0, 4000)
        for x in designs[:2]
    ]
    expected = (1.8 * each[0]["variance"] + 2.3 * each[1]["variance"]) / 3
    options = PRECISE | {"design_points": designs, "num_fantasies": 300}
    criterion = qReliabilitySUR(model, problem, cost=lambda x: 3 - 10 * x, **options)
    assert_within_5_percent_of_best(criterion(CANDIDATES), expected)


@functools.cache
def gains_over_the_box():
    candidates = uniforms(16, 2, seed=4)[:, None]
    gains = reference.rbi_gain(
        [stock_gp(n=14)], unit_problem(), grid(40), grid(20), candidates, 0, 500
    )
    return candidates, gains["variance"]


@pytest.mark.parametrize("screening", [True, False])
def test_with_its_own_designs_and_100_paths_its_first_choice_wins_nearly_the_best_gain(screening):
    candidates, gains = gains_over_the_box()
    criteria = [
        qReliabilitySUR(stock_gp(n=14), unit_problem(), screening=screening, seed=s)
        for s in range(5)
    ]
    assert gains[[int(c(candidates).argmax()) for c in criteria]].mean() >= 0.9 * gains.max()


def test_it_survives_pickling():
    criterion = qReliabilitySUR(stock_gp(), unit_problem(), X_pending=CANDIDATES[0])
    assert torch.equal(pickle.loads(pickle.dumps(criterion))(CANDIDATES), criterion(CANDIDATES))


def test_a_scalarising_transform_gives_the_criterion_of_the_combined_output():
    model = stock_gp(lambda X: torch.cat([slope(X), wave(X)], -1))
    flip = ScalarizedPosteriorTransform(torch.tensor([0.0, -2.0], dtype=torch.double), offset=1.0)
    problem = unit_problem({"f": (None, 1.8)})
    criterion = qReliabilitySUR(
        model, problem, num_fantasies=300, posterior_transform=flip, **PRECISE
    )
    assert_within_5_percent_of_best(criterion(CANDIDATES), plain_gains()["variance"])


@pytest.mark.parametrize("n", [10, 40])
def test_its_own_designs_and_scenarios_integrate_like_a_dense_grid(n):
    model, problem, candidates = stock_gp(n=n), unit_problem(), uniforms(32, 2, seed=2)[:, None]
    dense = qReliabilitySUR(
        model, problem, design_points=grid(200), scenarios=grid(100), num_paths=600
    )
    expected = dense(candidates)
    values = torch.stack(
        [qReliabilitySUR(model, problem, num_paths=400, seed=s)(candidates) for s in range(3)]
    )
    torch.testing.assert_close(values.mean(0), expected, rtol=0, atol=0.2 * float(expected.max()))


def test_its_first_choice_wins_nearly_the_best_gain_in_four_inputs():
    work = workload(n=40, nx=10, ns=40, nc=24)
    precise = plain_pass(work, num_paths=1500)
    options = {"design_points": work.designs, "scenarios": work.scenarios}
    criteria = [
        qReliabilitySUR(work.model, work.problem, seed=seed, **options) for seed in range(5)
    ]
    choices = [int(criterion(work.candidates[:, None]).argmax()) for criterion in criteria]
    assert precise[choices].mean() >= 0.9 * precise.max()


def test_a_tie_in_a_discrete_input_counts_as_reliable():
    def values(alpha):
        problem = Problem({"x": (0, 1)}, {"s": stats.bernoulli(0.3)}, {"f": (0.0, None)}, alpha)
        return qReliabilitySUR(stock_gp(), problem, design_points=grid(12), num_paths=2000)(
            CANDIDATES
        )

    assert_within_5_percent_of_best(values(0.7), values(0.6))
    assert (values(0.7) - values(0.71)).abs().max() > 0.2 * values(0.7).max()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"scenarios": grid(3)}, "scenarios"),
        ({"scenarios": torch.rand(10, 2)}, "scenarios"),
        ({"design_points": torch.empty(0, 1)}, "design_points"),
        ({"num_paths": 0}, "num_paths"),
        ({"num_paths": 10**8}, "num_paths"),
        ({"num_fantasies": 1.5}, "num_fantasies"),
        ({"form": "gini"}, "form"),
        ({"X_pending": torch.full((1, 2), torch.nan)}, "X_pending"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_argument_is_named(options, named):
    with pytest.raises(ValueError, match=f"`{named}`"):
        qReliabilitySUR(stock_gp(), unit_problem(), **options)
