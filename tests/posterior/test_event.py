import math

import pytest
import torch
from botorch.exceptions import UnsupportedError
from botorch.models import (
    GenericDeterministicModel,
    KroneckerMultiTaskGP,
    MixedSingleTaskGP,
    SingleTaskGP,
    SingleTaskVariationalGP,
)
from botorch.models.transforms import (
    ChainedOutcomeTransform,
    Log,
    Normalize,
    Power,
    Standardize,
    Warp,
)
from botorch.models.transforms.input import InputPerturbation
from scipy import stats

from botorch_rbi import Problem
from botorch_rbi._utils.sampling import uniforms
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.posterior.event import LatentEvent
from tests.models import slope, stock_gp, unit_problem, wave

X = uniforms(12, 2, seed=0)
POINTS = uniforms(7, 2, seed=1)
BOTH = torch.cat([wave(X), slope(X)], dim=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: SingleTaskGP(X, wave(X)),
        lambda: SingleTaskGP(X, wave(X), input_transform=Normalize(2)),
        lambda: SingleTaskGP(X, wave(X), input_transform=Warp(2, [0])),
        lambda: stock_gp(outcome_transform=None),
        lambda: MixedSingleTaskGP(
            torch.cat([X[:, :1], X[:, 1:].round()], 1), wave(X), cat_dims=[1]
        ),
        lambda: SingleTaskVariationalGP(X, (wave(X) - wave(X).mean()) / wave(X).std()),
    ],
)
def test_margins_and_correlations_are_those_of_botorchs_posterior(make):
    model = make()
    event = LatentEvent(model, unit_problem())
    margins, output = event.margins(POINTS[None]), event.outputs[0]
    posterior = model.posterior(POINTS).distribution
    torch.testing.assert_close(
        (margins.mean / margins.sd)[0, 0], (posterior.mean + 0.4) / posterior.stddev
    )
    covariance = (
        output.covariance(output.sites(POINTS), output.sites(POINTS)) / margins.sd.square().mean()
    )
    torch.testing.assert_close(
        covariance, posterior.covariance_matrix / posterior.variance.mean(), rtol=1e-4, atol=1e-4
    )


def test_limits_pass_through_a_log_transform():
    chain = ChainedOutcomeTransform(log=Log(), standardize=Standardize(1))
    logged = LatentEvent(
        SingleTaskGP(X, wave(X).exp(), outcome_transform=chain), unit_problem({"f": (-1, 2)})
    )
    plain = LatentEvent(SingleTaskGP(X, wave(X)), unit_problem({"f": (None, math.log(2))}))
    torch.testing.assert_close(
        logged.failure_probability(logged.margins(POINTS[None])),
        plain.failure_probability(plain.margins(POINTS[None])),
    )


@pytest.mark.filterwarnings("ignore::botorch.exceptions.InputDataWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda: SingleTaskGP(X.expand(3, -1, -1), wave(X).expand(3, -1, -1)),
        lambda: SingleTaskGP(X, wave(X).exp(), outcome_transform=Power(0.5)),
        lambda: SingleTaskGP(X, wave(X), input_transform=InputPerturbation(X[:3] / 9)),
        lambda: GenericDeterministicModel(wave),
        lambda: KroneckerMultiTaskGP(X, BOTH),
    ],
)
def test_a_kind_of_model_that_cannot_be_served_is_refused(make):
    model = make()
    event = dict.fromkeys("fg"[: model.num_outputs], (0, None))
    with pytest.raises(UnsupportedError):
        LatentEvent(model, unit_problem(event))


def test_a_model_of_other_inputs_or_outputs_is_refused():
    with pytest.raises(ValueError, match="2 output"):
        LatentEvent(SingleTaskGP(X, BOTH), unit_problem())
    with pytest.raises(ValueError, match="2 inputs"):
        LatentEvent(stock_gp(), PROBLEMS["cantilever"].problem)


def test_data_on_the_unit_cube_may_reach_past_a_box_within_it():
    problem = Problem({"x": (0, 1)}, {"s": stats.norm(0.5, 0.05)}, {"f": (0, None)}, 0.9)
    assert len(LatentEvent(stock_gp(), problem).outputs) == 1


@pytest.mark.parametrize("name", ["branin", "double_camel", "cantilever", "piston"])
def test_hand_normalised_inputs_need_the_normalized_problem(name):
    known = PROBLEMS[name]
    problem, unit = known.problem, uniforms(16, len(known.problem.box), seed=0)
    physical = problem.box.from_unit(unit)
    Y = known.evaluate(physical)
    on_cube, in_units = (
        SingleTaskGP(unit, Y),
        SingleTaskGP(physical, Y, input_transform=Normalize(unit.shape[1])),
    )
    LatentEvent(on_cube, problem.normalized())
    LatentEvent(in_units, problem)
    with pytest.raises(ValueError, match="normalized"):
        LatentEvent(on_cube, problem)
    with pytest.raises(ValueError, match="units"):
        LatentEvent(in_units, problem.normalized())
