import pytest
import torch

from botorch_rbi import fit_surrogate
from botorch_rbi._utils.sampling import normals, uniforms
from botorch_rbi.surrogate.doubt import Forecast, measure_doubt
from botorch_rbi.surrogate.fit import warm_start_of
from tests.models import unit_problem, wave

X = uniforms(40, 2, seed=0)


@pytest.mark.parametrize(("scale", "inflation"), [(0.2, 1), (1, 1), (3, 8)])
def test_variances_grow_with_the_errors_and_never_shrink(scale, inflation):
    errors = scale * normals(256, 1, seed=0)[:, 0]
    doubt = measure_doubt([Forecast(0, 0, 0, 0, error, 0.1) for error in errors.tolist()])
    assert doubt.inflation == pytest.approx(inflation, rel=0.15)


def test_only_a_fit_that_predicts_badly_has_a_large_shared_error():
    assert fit_surrogate(X, X.sum(-1), unit_problem()).shared_error < 0.1
    assert fit_surrogate(X, (90 * X.prod(-1)).sin(), unit_problem()).shared_error > 1.4


def test_a_fit_from_scratch_predicts_its_last_rows_without_having_seen_them():
    Y = wave(X)
    other = torch.cat([Y[:-1], Y[-1:] + 1])
    first, second = (fit_surrogate(X, values, unit_problem()).forecasts for values in (Y, other))
    assert list(first) == list(range(30, 40))
    assert second[39].median == pytest.approx(first[39].median)
    assert abs(first[39].error) < 3 < second[39].error


def test_a_forecast_stays_with_its_row_when_another_comes_in_before_it():
    model = fit_surrogate(X[1:], wave(X[1:]), unit_problem())
    later = fit_surrogate(X, wave(X), unit_problem(), warm_start=warm_start_of(model))
    assert all(later.forecasts[row + 1] == made for row, made in model.forecasts.items())
    assert later.forecasts[0].median == pytest.approx(float(model.predict(X[:1])), abs=1e-4)


def test_a_warm_start_from_other_points_still_leaves_forecasts_to_go_by():
    start = warm_start_of(fit_surrogate(X / 2, wave(X), unit_problem()))
    assert len(fit_surrogate(X, wave(X), unit_problem(), warm_start=start).forecasts) == 10
