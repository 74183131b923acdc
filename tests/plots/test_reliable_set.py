import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from botorch_rbi.plots import plot_reliability, plot_set

OFFSET = 0.1 * stats.norm.ppf(0.9)


def exact(mean):
    return lambda x: stats.norm(mean, 0.1).cdf(x.sum(-1))


def boundaries(ax):
    return [c.get_paths()[0].vertices for c in ax.collections if not getattr(c, "filled", True)]


def test_the_map_draws_both_boundaries_where_they_are(plane):
    ax = plt.subplots()[1]
    assert plot_set(plane, ax, variables=["b", "a"], truth=exact(12)) is ax
    assert (ax.get_xlabel(), ax.get_xlim()) == ("b", (10, 13))
    assert (ax.get_ylabel(), ax.get_ylim()) == ("a", (0, 2))
    estimated, true = boundaries(ax)
    assert estimated.sum(1) == pytest.approx(12 + OFFSET, abs=0.02)
    assert true.sum(1) == pytest.approx(12 + OFFSET, abs=1e-3)


def test_an_integer_fills_its_cell(linear):
    ax = plot_set(linear({"n": range(2, 12, 2)}, 6.5).estimate(), truth=exact(6.5))
    x, probability = ax.lines[0].get_data()
    assert (x.min(), x.max()) == pytest.approx((1, 11), abs=0.01)
    assert ((probability > 0.5) == (x > 7)).all()
    assert boundaries(ax)[0][:, 0] == pytest.approx(7, abs=0.01)


def test_slices_pass_through_a_small_set_by_default(linear):
    axes = plot_set(linear(dict.fromkeys("abc", (0, 1)), 2.5))
    assert [axes[1, 0].get_xlabel(), axes[1, 1].get_xlabel(), axes[1, 0].get_ylabel()] == [*"abc"]
    assert all(len(boundaries(ax)[0]) for ax in axes[np.tril_indices(2)])


def test_an_empty_set_is_drawn_without_a_boundary(linear):
    ax = plot_set(linear({"a": (0, 1), "b": range(3)}, 50), truth=exact(50))
    assert [len(line) for line in boundaries(ax)] == [0, 0]


def test_the_reliability_curve_is_that_of_the_design_asked_for(plane):
    ax = plot_reliability(plane, variable="b", at={"a": 0.5})
    b, tau = ax.lines[0].get_data()
    assert tau == pytest.approx(stats.norm(11.5, 0.1).cdf(b), abs=0.02)
    assert list(ax.lines[1].get_ydata()) == [0.9, 0.9]
    assert ax.get_title().split() == ["at", "a", "=", "0.5"]


def test_a_rare_event_is_told_apart_from_one(linear):
    ax = plot_reliability(linear({"n": range(9)}, 4.6, alpha=1 - 1e-5))
    low, alpha, high = ax.transScale.transform([(0, 0.999), (0, 1 - 1e-5), (0, ax.get_ylim()[1])])
    assert high[1] - alpha[1] == pytest.approx(alpha[1] - low[1], rel=0.01)


def test_names_stay_text(linear, texts):
    names = ["$a$ and $", r"_<b>\$^{"]
    study = linear(dict.fromkeys(names, range(3)), 2.5)
    assert set(names) <= set(texts(plot_set(study)))
    assert f"at {names[1]} = 1" in texts(plot_reliability(study, at={names[1]: 1}))


@pytest.mark.parametrize(
    "bad",
    [
        {"variables": ["a", "s"]},
        {"variables": ["a", "a"]},
        {"at": {"c": 1}},
        {"at": [[1, 11], [1, 12]]},
        {"ax": [1, 2]},
        {"estimate": "study.db"},
        {"truth": lambda x: 0.5, "variables": "a"},
    ],
)
def test_a_bad_argument_is_named(plane, bad):
    with pytest.raises((ValueError, TypeError), match=f"`{next(iter(bad))}`"):
        plot_set(**{"estimate": plane, "at": [1, 11], **bad})
