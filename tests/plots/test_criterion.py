import pytest
from botorch.acquisition import PosteriorMean
from botorch.models import SingleTaskGP
from botorch.models.transforms import Normalize

from botorch_rbi import Straddle
from botorch_rbi.plots import plot_criterion


def test_the_star_of_a_straddle_lies_on_the_limit(plane):
    ax = plot_criterion(Straddle(plane.model, plane.problem), at={"b": 11})
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "s")
    [(a, s)] = ax.lines[0].get_xydata()
    assert a + 11 - s == pytest.approx(0, abs=0.02)


def test_any_acquisition_function_is_sliced_through_its_best_point(plane):

    model = SingleTaskGP(plane.X, plane.Y, input_transform=Normalize(3))
    criterion = PosteriorMean(model)
    with pytest.raises(TypeError, match="`problem`"):
        plot_criterion(criterion)
    ax = plot_criterion(criterion, variables="b", problem=plane.problem)
    assert ax.lines[1].get_ydata()[0] >= criterion(plane.X[:, None]).max()
