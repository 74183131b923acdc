import math

import pytest
import torch
from botorch.models import SingleTaskGP
from botorch.settings import validate_input_scaling
from gpytorch.kernels import RBFKernel, ScaleKernel
from gpytorch.means import Mean
from scipy import stats

from benchmarks.small_sets import SMALL_SETS
from botorch_rbi import Problem, SetEstimate, Study
from botorch_rbi._utils.sampling import uniforms

SAFE, Z = {"f": (0, None)}, stats.norm.ppf(0.95)


def cube(dx, **options):
    return Problem({f"x{i}": (0, 1) for i in range(dx)}, {"s": stats.norm()}, SAFE, 0.95, **options)


def corner(reach):
    """Reliable where the design variables sum to at most `reach`."""
    return lambda *u: reach - sum(u[:-1]) + 0.01 * (Z - u[-1])


@pytest.fixture(scope="module")
def simplex(well_learned):
    return well_learned(cube(6), corner(0.2), n=60)


def test_a_tiny_set_gets_its_volume_and_a_small_relative_error(simplex):
    volume = 0.2**6 / math.factorial(6)
    low, high = simplex.volume_interval()
    assert float(simplex.volume()) == pytest.approx(volume, rel=0.15)
    assert volume / 2 < low <= volume <= high < 2 * volume
    assert simplex.relative_error() == simplex.expected_error() / simplex.volume() < 0.1
    assert f"{simplex.volume():.2e} of the design box" in simplex.summary()


def test_its_sample_is_even_and_has_no_repeats(simplex):
    sample = simplex.sample(1500)
    assert len(sample.unique(dim=0)) == 1500
    assert simplex.contains(sample).all()
    # In a simplex of six dimensions, the sum over its most has the distribution function t⁶.
    assert stats.kstest((sample.sum(-1) / 0.2) ** 6, "uniform").statistic < 0.08
    assert sample.mean(0).tolist() == pytest.approx([0.2 / 7] * 6, rel=0.15)
    assert simplex.sample(1).shape == (1, 6)


def test_its_cheapest_design_lies_on_the_bounds(simplex):
    design = simplex.minimize(lambda x: -x[:, 2] - 0.5 * x[:, 3])
    assert design.tolist() == pytest.approx([0, 0, 0.2, 0, 0, 0], abs=0.002)
    assert design.sum() <= 0.2


def test_fifteen_design_variables_and_a_billionth_of_the_box(well_learned):
    estimate = well_learned(cube(15), corner(1.6), n=90)
    volume = stats.irwinhall(15).cdf(1.6)
    assert 5e-10 < volume < 1e-9
    assert float(estimate.volume()) == pytest.approx(volume, rel=0.25)


def test_two_separate_pieces_are_both_sampled(well_learned):
    def valleys(x, y, s):
        return 1e-5 - ((x - 0.2) * (x - 0.8)) ** 2 - (y - 0.5) ** 2 + 1e-3 * (Z - s)

    estimate = well_learned(cube(2), valleys, n=150)
    assert float(estimate.volume()) == pytest.approx(2 * math.pi * 1e-5 / 0.6, rel=0.25)
    assert float((estimate.sample(200)[:, 0] > 0.5).double().mean()) == pytest.approx(0.5, abs=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 7])
def test_a_study_that_has_settled_on_one_piece_goes_on_to_find_the_other(seed):
    case = SMALL_SETS["two_pieces"]()
    study = Study(case.known.problem, seed=seed).run(case.known.simulator, 90, progress=False)
    centres = torch.tensor([[0.2, 0.3, 0.7, 0.4], [0.8, 0.6, 0.3, 0.5]]).double()
    assert case.contains(centres).all()
    assert study.estimate().contains(centres).all()


def test_an_empty_set_is_reported_with_its_probability_and_the_nearest_design(well_learned):
    estimate = well_learned(cube(3), lambda x, y, z, s: 0.1 * s - 0.2 - (x - 0.3) ** 2 - y + z / 9)
    assert estimate.volume() == 0
    assert estimate.relative_error() == estimate.probability_of_any() < 1e-3
    assert estimate.sample(5).shape == (0, 3)
    assert estimate.minimize(lambda x: x[:, 0]) is None and estimate.largest_box() is None
    assert estimate.nearest().tolist() == pytest.approx([0.3, 0, 1], abs=0.02)
    assert "is under 0.2%. The nearest is x0 = 0." in estimate.summary()


def test_no_forbidden_design_is_counted_even_if_few_are_allowed(well_learned):
    problem = cube(3, constraints=[lambda x0, x1, x2: 0.03 - x0 - x1 - x2])
    estimate = well_learned(problem, lambda x, y, z, s: x - y + 0.001 * (Z - s))
    assert float(estimate.volume()) == pytest.approx(0.03**3 / 12, rel=0.2)
    assert problem.allows(estimate.sample(50)).all()
    assert estimate.probability([[0.9, 0.1, 0.5], [0.02, 0.001, 0.001]]).tolist() == [0, 1]


def test_each_output_meets_its_own_alpha(well_learned):
    alpha = {"f": 0.9, "g": 0.9999}
    problem = Problem(
        dict.fromkeys("xy", (0, 5)), {"s": stats.norm()}, SAFE | {"g": (None, 0)}, alpha
    )
    estimate = well_learned(problem, lambda x, y, s: (x - s, s - y))
    edge = torch.tensor(stats.norm.ppf([*alpha.values()]))
    assert float(estimate.volume()) == pytest.approx(float((1 - edge / 5).prod()), abs=0.004)
    torch.testing.assert_close(estimate.minimize(lambda x, y: x + y), edge, rtol=0.01, atol=0)
    tau = estimate.reliability([1.0, 3.0], output="g")
    assert float(1 - tau) == pytest.approx(stats.norm.sf(3), rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_narrow_piece_that_the_data_show_survives_beside_a_broad_one(seed):
    # The mean of this model is exactly the two cones, which are equally wide at zero.
    class Cones(Mean):
        def forward(self, X):
            broad, narrow = (0.02 - (X[..., :4] - centre).norm(dim=-1) for centre in (0.25, 0.75))
            return torch.maximum(broad, 20 * narrow)

    X = torch.cat([uniforms(15, 5, seed=0), torch.full((1, 5), 0.755)])
    X[:, 4] = 6 * X[:, 4] - 3
    kernel = ScaleKernel(RBFKernel()).double()
    kernel.outputscale = 1e-10
    options = {"mean_module": Cones(), "covar_module": kernel, "outcome_transform": None}
    with validate_input_scaling(False):
        model = SingleTaskGP(X, Cones()(X)[:, None], torch.full((16, 1), 1e-5).double(), **options)
    estimate = SetEstimate(model, cube(4), seed=seed)
    assert float(estimate.volume()) == pytest.approx(math.pi**2 * 0.02**4, rel=0.2)


def test_a_set_beyond_the_data_is_not_ruled_out():
    known = SMALL_SETS["tiny_piston"]().known
    estimate = Study(known.problem).run(known.simulator, 16, progress=False).estimate()
    assert estimate.probability_of_any() > 0.005
