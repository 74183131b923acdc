import pytest
import torch
from botorch.models import ModelListGP
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from botorch_rbi import Straddle, qExcursionSUR
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.acquisition.uncertainty import FORMS, indicator_covariance
from tests import reference
from tests.models import grid, slope, stock_gp, unit_problem, wave

CANDIDATES = uniforms(6, 2, seed=1)[:, None]
GRID = {"design_points": grid(5), "scenarios": grid(5)}


def double(value):
    return torch.tensor(value, dtype=torch.double)


@given(st.floats(-5, 5), st.floats(0, 1))
def test_the_indicator_covariance_is_owens_t(a, r):
    expected = 2 * special.owens_t(a, 1) - 2 * special.owens_t(a, ((1 - r) / (1 + r)) ** 0.5)
    assert float(indicator_covariance(double(a), None, double(r))) == pytest.approx(
        expected, abs=1e-6
    )


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(0, 0.99))
def test_the_covariance_of_two_levels_is_the_bivariate_normal(a, b, r):
    joint = stats.multivariate_normal(cov=[[1, r], [r, 1]], seed=0).cdf([a, b])
    expected = joint - special.ndtr(a) * special.ndtr(b)
    assert float(indicator_covariance(double(a), double(b), double(r))) == pytest.approx(
        expected, abs=5e-4
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("a", "r"), [(0.0, 0.5), (1.0, 0.9), (-0.4, 0.1)])
def test_each_gaussian_gain_matches_quadrature(form, a, r):
    def uncertainty(t):
        return float(reference.FORMS[form](double(special.ndtr(t))))

    def remaining(z):
        return uncertainty((a + r**0.5 * z) / (1 - r) ** 0.5) * stats.norm.pdf(z)

    expected = uncertainty(a) - integrate.quad(remaining, -8, 8, points=[-a / r**0.5])[0]
    assert float(FORMS[form].gaussian_gain(double(a), double(r))) == pytest.approx(
        expected, abs=3e-3
    )


@pytest.mark.parametrize(
    ("event", "q"),
    [
        ({"f": (-0.4, None)}, 1),
        ({"f": (-0.4, None)}, 2),
        ({"f": (-0.2, 0.4)}, 1),
        ({"f": (-0.6, None), "g": (None, 1.3)}, 1),
    ],
)
def test_bects_formula_matches_monte_carlo(event, q):
    models, problem = [stock_gp(wave), stock_gp(slope)][: len(event)], unit_problem(event)
    batches = CANDIDATES[:4].view(-1, q, 2)
    expected = reference.bect_gain(
        models, problem, *GRID.values(), batches, 12_000 if q * len(event) == 1 else 2000
    )
    values = qExcursionSUR(ModelListGP(*models), problem, observation_noise=False, **GRID)(batches)
    torch.testing.assert_close(values, expected, rtol=0, atol=0.04 * float(expected.max()))


def test_bect_treats_pending_points_as_part_of_the_batch():
    criterion = qExcursionSUR(stock_gp(), unit_problem())
    together = criterion(CANDIDATES[:3].view(1, 3, 2))
    criterion.set_X_pending(CANDIDATES[:2, 0])
    torch.testing.assert_close(criterion(CANDIDATES[2:3]), together)


def test_bects_own_points_integrate_like_a_dense_grid():
    model, problem = stock_gp(), unit_problem()
    expected = qExcursionSUR(model, problem, design_points=grid(60), scenarios=grid(60))(CANDIDATES)
    values = qExcursionSUR(model, problem)(CANDIDATES)
    torch.testing.assert_close(values, expected, rtol=0, atol=0.1 * float(expected.max()))


def test_straddle_is_its_formula_in_standardised_units():
    model = stock_gp()
    posterior = model.posterior(CANDIDATES)
    formula = 1.96 * posterior.variance.sqrt() - (posterior.mean + 0.4).abs()
    spread = wave(model.train_inputs[0]).std(correction=0)
    torch.testing.assert_close(
        Straddle(model, unit_problem())(CANDIDATES), formula.flatten() / spread
    )


def test_a_straddle_batch_is_a_point_and_then_the_next_with_the_first_pending():
    model, problem = stock_gp(), unit_problem()
    criterion = Straddle(model, problem)
    then = Straddle(model, problem, X_pending=CANDIDATES[0])(CANDIDATES[1])
    torch.testing.assert_close(criterion(CANDIDATES[:2, 0]), criterion(CANDIDATES[0]) + then)
