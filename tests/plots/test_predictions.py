import numpy as np
import pytest

from botorch_rbi import Study
from botorch_rbi.plots.predictions import plot_predictions


def test_predictions_of_a_plane_lie_on_the_diagonal(plane, texts):
    ax = plot_predictions(plane)
    result, predicted = np.concatenate([line.get_xydata() for line in ax.lines[:2]]).T
    np.testing.assert_array_equal(np.sort(result), np.sort(plane.Y[-4:, 0]))
    np.testing.assert_allclose(predicted, result, atol=0.02)
    assert {"y: result", "interval held"} <= set(texts(ax))


def test_an_empty_study_gives_empty_axes_and_an_unknown_output_is_refused(plane):
    assert not any(len(line.get_xdata()) for line in plot_predictions(Study(plane.problem)).lines)
    with pytest.raises(ValueError, match="`output`"):
        plot_predictions(plane, output="z")
