import inspect
import math
import warnings

import pytest
import torch
from botorch.acquisition.input_constructors import get_acqf_input_constructor
from botorch.acquisition.objective import ScalarizedPosteriorTransform
from botorch.models import SingleTaskGP
from botorch.utils.datasets import SupervisedDataset
from scipy import stats

from botorch_rbi import Problem, SetEstimate, Straddle, qExcursionSUR, qReliabilitySUR
from botorch_rbi._utils.sampling import uniforms

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Ax warns of its optional dependencies.
    pytest.importorskip("ax")
    from ax.adapter.registry import Generators
    from ax.generation_strategy.generation_strategy import GenerationNode, GenerationStrategy
    from ax.generation_strategy.generator_spec import GeneratorSpec

    from botorch_rbi.ax import make_client

# Ax uses deprecated parts of itself and of pandas.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:ax", "ignore:.*infer_string")

LOAD = {"load": stats.norm(5e4, 5e3)}
# Reliable from area = (5e4 + 1.2816 * 5e3) / 300 = 188.0.
BAR = Problem({"area": (100, 300)}, LOAD, {"stress": (None, 300)}, 0.9)


def bar(area, load):
    return {"stress (MPa)": load / area, "area / 2": area / 2, "echo": 7 - load}


def advance(client, simulator, calls):
    for _ in range(calls):
        [(index, point)] = client.get_next_trials(1).items()
        client.complete_trial(index, simulator(**point))
    return client.summarize()


@pytest.fixture
def criteria(monkeypatch):
    """Every straddle that Ax builds."""
    built, build = [], Straddle.__init__

    def spy(self, *arguments, **options):
        build(self, *arguments, **options)
        built.append(self)

    monkeypatch.setattr(Straddle, "__init__", spy)
    return built


def test_the_recipe_samples_the_physical_boundary():
    trials = advance(make_client(BAR), lambda area, load: {"stress": load / area}, 11)
    chosen = trials[trials.generation_node == "qReliabilitySUR"]
    assert len(chosen) == 3
    assert chosen.stress.median() == pytest.approx(300, rel=0.05)
    assert chosen.area.median() == pytest.approx(188, rel=0.08)


# Straddle peaks on a kink, where the line search of L-BFGS may give up and BoTorch starts again.
@pytest.mark.filterwarnings("ignore:Optimization failed:RuntimeWarning")
def test_outputs_are_matched_by_name_whatever_the_objective(criteria):
    event = {"stress (MPa)": (None, 300), "area / 2": (None, 125)}
    problem = Problem({"area": range(100, 301, 5)}, LOAD, event, 0.9)
    client = make_client(problem, Straddle)
    client.configure_optimization("-echo")
    advance(client, bar, 8)
    first, second = client.get_next_trials(2).values()
    assert first != second and first["area"] in range(100, 301, 5)
    assert criteria[-1].X_pending.tolist() == [[first["area"], first["load"]]]
    reliable = SetEstimate(criteria[-1].model, problem).contains([150, 175, 205, 240, 270])
    assert reliable.tolist() == [False, False, True, True, False]
    [fixed] = client.get_next_trials(1, fixed_parameters={"area": 200}).values()
    assert fixed["area"] == 200


def test_axs_default_transforms_are_refused():
    problem = Problem({"area": (0, 1)}, {"load": stats.uniform()}, {"stress": (None, 300)}, 0.9)
    client = make_client(problem)
    advance(client, lambda area, load: {"stress": 600 * load / (1 + area)}, 4)
    options = {"botorch_acqf_class": qReliabilitySUR, "botorch_acqf_options": {"problem": problem}}
    node = GenerationNode("default", [GeneratorSpec(Generators.BOTORCH_MODULAR, options)])
    client.set_generation_strategy(GenerationStrategy(nodes=[node]))
    with pytest.raises(ValueError, match=r"standardised.*transforms=\[\]"):
        client.get_next_trials(1)


@pytest.mark.parametrize("criterion", [qReliabilitySUR, Straddle, qExcursionSUR])
def test_a_constructor_passes_on_every_keyword(criterion):
    given = {name: object() for name in inspect.signature(criterion).parameters} | {"problem": BAR}
    assert get_acqf_input_constructor(criterion)(**given) == given
    with pytest.raises(TypeError, match="num_path"):
        get_acqf_input_constructor(criterion)(**given, num_path=3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem": None}, "`problem`"),
        ({"features": ["load", "area"]}, "in this order"),
        ({"metric": "strain"}, "not among the metrics"),
        ({"bounds": [(0, 1), (0, 1)]}, "far outside"),
        ({"constraints": [abs]}, "State them in the event"),
        ({"posterior_transform": ScalarizedPosteriorTransform(torch.tensor([2.0]))}, "ignored"),
    ],
)
def test_what_would_change_the_event_is_refused(change, message):
    X = torch.linspace(0, 1, 6, dtype=torch.double).view(3, 2)
    Y, arguments = X[:, :1] - X[:, :1].mean(), {"problem": BAR} | change
    features, metric = (
        arguments.pop("features", ["area", "load"]),
        arguments.pop("metric", "stress"),
    )
    data = SupervisedDataset(X, Y, feature_names=features, outcome_names=[metric])
    with pytest.raises((TypeError, ValueError), match=message):
        get_acqf_input_constructor(Straddle)(
            model=SingleTaskGP(X, Y), training_data=data, **arguments
        )


def test_a_model_that_was_cut_down_to_the_objective_is_refused():
    X = torch.linspace(0, 1, 6, dtype=torch.double).view(3, 2)
    data = SupervisedDataset(X, X, feature_names=["area", "load"], outcome_names=["mass", "stress"])
    construct = get_acqf_input_constructor(Straddle)
    with pytest.raises(ValueError, match="subset_model"):
        construct(model=SingleTaskGP(X, X[:, :1]), problem=BAR, training_data=data)


def test_attached_trials_stand_in_for_the_initial_design(criteria):
    client = make_client(BAR, Straddle)
    for area, load in BAR.box.from_uniform(uniforms(8, 2, seed=0)).tolist():
        index = client.attach_trial({"area": area, "load": load})
        client.complete_trial(index, {"stress": load / area})
    [point] = client.get_next_trials(1).values()
    assert len(criteria) == 1
    assert point["load"] / point["area"] == pytest.approx(300, rel=0.1)


def test_trials_follow_scales_catalogues_constraints_and_constants():
    problem = Problem(
        {"R": (1e2, 1e6, "log"), "bar": {8, 10, 16}},
        {"s": stats.norm(), "g": 2.5},
        {"y": (4, None)},
        0.9,
        constraints=[lambda R, bar: 10 ** (bar / 2) - R],
    )
    client, points = make_client(problem), []
    for _ in range(6):
        for index, point in client.get_next_trials(max_trials=2).items():
            client.complete_trial(index, {"y": math.log10(point["R"]) + point["s"] / point["g"]})
            points.append(point)
    assert client.summarize().generation_node.tolist()[-2:] == ["qReliabilitySUR"] * 2
    assert all(p["R"] <= 10 ** (p["bar"] / 2) and p["g"] == 2.5 for p in points)
    assert sum(point["R"] < 1e4 for point in points) >= 3
