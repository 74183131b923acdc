import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch.special import ndtri

from botorch_rbi._utils.sampling import normals
from botorch_rbi.calibration.atoms import Atoms
from botorch_rbi.calibration.density import IMPOSSIBLE, RowDensity
from botorch_rbi.calibration.draws import weighted_draws
from botorch_rbi.calibration.modes import find_modes
from botorch_rbi.calibration.warp import Warp

DRAWS = weighted_draws(1, 1024, 2, 2, seed=0)
Z = ndtri(DRAWS.u[0]).T


def log_density(simulated, rows, **form):
    simulated, table = simulated[None, None], torch.tensor(rows).double().T[None]
    draws, atoms = (
        DRAWS._replace(spare=DRAWS.spare[..., : table.shape[1]]),
        Atoms(simulated.repeat(2, 1, 1, 1)),
    )
    blur = torch.full((1, table.shape[1], 1), 1e-9).double()
    density = RowDensity(atoms, blur, reference=(simulated, draws), **form)
    return density(simulated, draws, table, atoms.patterns(table)).flatten().tolist()


def test_a_linear_normal_model_has_its_exact_density_and_marginals():
    joint = stats.multivariate_normal([0, 1], [[1, 1], [1, 5]]).logpdf([0.3, 4])
    values = log_density(torch.stack([Z[0], 1 + Z[0] + 2 * Z[1]]), [[0.3, 4], [torch.nan, 4]])
    assert values == pytest.approx([joint, stats.norm(1, 5**0.5).logpdf(4)], abs=1e-5)


def test_normal_scores_give_a_skewed_density():
    rows = [[0.05], [1.0], [3.0], [40.0]]
    exact = stats.lognorm(1.5).logpdf(rows).ravel()
    assert log_density((1.5 * Z[:1]).exp(), rows, cells=5) == pytest.approx(exact, abs=0.1)


def test_a_mixture_gives_two_modes_their_density():
    law = stats.Mixture([stats.Normal(mu=0), stats.Normal(mu=8)], weights=[0.7, 0.3])
    simulated, rows = Z[:1] + 8 * (DRAWS.u[0, :, 1] < 0.3), [[-1.0], [2.0], [8.0]]
    assert log_density(simulated, rows, components=2) == pytest.approx(
        law.logpdf(rows).ravel(), abs=0.06
    )


def test_a_rare_atom_is_counted_and_a_value_beside_it_is_impossible():
    rare, beside = log_density((Z[:1] > 3.5).double(), [[1.0], [0.5]])
    assert rare == pytest.approx(stats.norm.logsf(3.5), abs=0.5)
    assert beside <= IMPOSSIBLE


@settings(max_examples=20, deadline=None)
@given(st.floats(-2, 2))
def test_the_warp_increases_and_knows_its_derivative(skew):
    warp = Warp((skew * Z[0]).exp() + Z[1] / 2, DRAWS.weights[0], 5)
    values = torch.linspace(-5, 20, 200).double()
    scores, slopes = warp(values)
    assert (scores.diff() > 0).all()
    assert (warp(values + 1e-7)[0] - scores) / 1e-7 == pytest.approx(slopes, rel=1e-3)


@pytest.mark.parametrize(
    "shape", [lambda z: z, torch.exp, torch.special.ndtr, lambda z: z / z.roll(1, 1)]
)
def test_one_mode_is_not_cut_and_a_small_second_one_is(shape):
    points = shape(torch.randn(1200, 4, generator=torch.Generator().manual_seed(0)).double())
    assert find_modes(points).max() == 0
    both = torch.cat([points, 1e5 + normals(30, 4, 0)])
    assert find_modes(both).tolist() == [0] * 1200 + [1] * 30
