"""An Ax client for a problem, in which the limits keep their physical meaning."""

import warnings
from typing import Any

import torch
from botorch.models.transforms import Standardize
from botorch.models.transforms.input import InputTransform
from torch import Tensor

from botorch_rbi._utils.arrays import as_rows, check_count
from botorch_rbi._utils.sampling import child_seed
from botorch_rbi.acquisition.base import Criterion
from botorch_rbi.acquisition.reliability import qReliabilitySUR
from botorch_rbi.problem.box import Box
from botorch_rbi.problem.problem import Problem, check_problem
from botorch_rbi.study.initial import initial_size, space_filling_point
from botorch_rbi.study.proposal import propose

try:
    from ax.adapter.registry import Generators
    from ax.adapter.transforms.remove_fixed import RemoveFixed
    from ax.api.client import Client
    from ax.core import Experiment, Metric, Objective, OptimizationConfig, SearchSpace
    from ax.core.parameter import (
        ChoiceParameter,
        FixedParameter,
        Parameter,
        ParameterType,
        RangeParameter,
    )
    from ax.core.trial_status import TrialStatus
    from ax.generation_strategy.external_generation_node import ExternalGenerationNode
    from ax.generation_strategy.generation_strategy import GenerationNode, GenerationStrategy
    from ax.generation_strategy.generator_spec import GeneratorSpec
    from ax.generation_strategy.transition_criterion import MinTrials
    from ax.generators.torch.botorch_modular.acquisition import Acquisition
    from ax.generators.torch.botorch_modular.surrogate import ModelConfig, SurrogateSpec
except ModuleNotFoundError as error:
    error.add_note("botorch_rbi.ax needs Ax: install botorch_rbi with its extra `ax`.")
    raise


def make_client(
    problem: Problem, criterion: type[Criterion] = qReliabilitySUR, *, seed: int = 0, **options: Any
) -> Client:
    """An Ax client whose trials are points of `problem`, chosen by `criterion`.

    Trials fill the box until an initial design's worth is complete. Ax's own transforms are
    off, and its Gaussian process scales inputs and outputs internally.

    Args:
        problem: Its inputs and constants become the parameters, and its outputs the metrics.
        criterion: `qReliabilitySUR`, `Straddle` or `qExcursionSUR`.
        seed: Fixes every choice.
        **options: Further keywords of `criterion`, such as `form`.
    """
    check_problem(problem)
    if not (isinstance(criterion, type) and issubclass(criterion, Criterion)):
        raise TypeError(f"`criterion` must be a class such as qReliabilitySUR, not {criterion!r}.")
    client = Client(random_seed=check_count(seed, "seed", least=0))
    client.set_experiment(_experiment(problem))
    model = ModelConfig(
        outcome_transform_classes=[Standardize],
        input_transform_classes=[_ToUnit],
        input_transform_options={_ToUnit.__name__: {"box": problem.box}},
    )
    generator = {
        "transforms": [RemoveFixed],
        "surrogate_spec": SurrogateSpec([model]),
        "acquisition_class": _Search,
        "acquisition_options": {"subset_model": False},
        "botorch_acqf_class": criterion,
        "botorch_acqf_options": {"problem": problem, "seed": seed, **options},
    }
    enough = MinTrials(
        initial_size(problem),
        transition_to=criterion.__name__,
        only_in_statuses=[TrialStatus.COMPLETED],
        use_all_trials_in_exp=True,
    )
    nodes = [
        _Initial(problem, seed, enough),
        GenerationNode(criterion.__name__, [GeneratorSpec(Generators.BOTORCH_MODULAR, generator)]),
    ]
    client.set_generation_strategy(GenerationStrategy(nodes=nodes))
    return client


def _experiment(problem: Problem) -> Experiment:
    parameters = [_parameter(problem, column) for column in range(len(problem.box))]
    for name, value in problem.constants.items():
        kind = ParameterType.INT if isinstance(value, int) else ParameterType.FLOAT
        parameters.append(FixedParameter(name, kind, value))
    metrics = [Metric(name) for name in problem.output_names]
    # Ax insists on an objective, which the criterion ignores. The newer way to state one parses the
    # metric's name as a formula.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        objective = Objective(metric=metrics[0], minimize=False)
    return Experiment(
        SearchSpace(parameters),
        optimization_config=OptimizationConfig(objective=objective),
        metrics=metrics,
    )


def _parameter(problem: Problem, column: int) -> Parameter:
    name, axis = problem.input_names[column], problem.box.axes[column]
    is_whole = isinstance(problem.named(problem.bounds[0])[name], int)
    kind, cast = (ParameterType.INT, int) if is_whole else (ParameterType.FLOAT, float)
    if axis.levels is None or (is_whole and len(axis.levels) == axis.upper - axis.lower + 1):
        return RangeParameter(name, kind, axis.lower, axis.upper)
    values: list[Any] = [cast(level) for level in axis.levels.tolist()]
    return ChoiceParameter(name, kind, values, is_ordered=True, sort_values=True)


class _ToUnit(InputTransform):
    """Gives the kernel each input on its own scale, which may be logarithmic."""

    transform_on_train = transform_on_eval = transform_on_fantasize = True

    def __init__(self, box: Box) -> None:
        super().__init__()
        self.box = box

    def transform(self, X: Tensor) -> Tensor:
        return self.box.to_unit(X)


class _Initial(ExternalGenerationNode):
    """A study's initial design, which unlike Ax's knows the problem's constraints."""

    def __init__(self, problem: Problem, seed: int, enough: MinTrials) -> None:
        super().__init__("Initial", transition_criteria=[enough])
        self._problem, self._seed = problem, seed
        self._taken: list[Any] = []

    def update_generator_state(self, experiment: Experiment, data: Any) -> None:
        self._taken = [arm.parameters for t in experiment.trials.values() for arm in t.arms]

    def get_next_candidate(self, pending_parameters: list[Any]) -> Any:
        names = self._problem.input_names
        points = self._taken + [point for point in pending_parameters if point not in self._taken]
        taken = as_rows(points, names, "trials") if points else self._problem.bounds[:0]
        seed = child_seed(self._seed, len(taken))
        return self._problem.named(space_filling_point(self._problem, taken, seed))


class _Search(Acquisition):
    """Searches as a study does, since gradient steps go astray among inputs of unlike units."""

    def optimize(self, n: int, search_space_digest: Any, *args: Any, **options: Any) -> Any:
        criterion: Any = self.acqf
        problem, bounds = criterion.problem, search_space_digest.bounds
        restrictions = ("fixed_features", "inequality_constraints", "equality_constraints")
        is_whole_box = [list(ends) for ends in bounds] == problem.bounds.T.tolist()
        if n > 1 or args or any(map(options.get, restrictions)) or not is_whole_box:
            if problem.constraints:
                raise ValueError(
                    "A problem with `constraints` takes one point a trial, from its whole box."
                )
            return super().optimize(n, search_space_digest, *args, **options)
        taken = torch.cat([X for X in (*self.surrogate.Xs, self.X_pending) if X is not None])
        seed = child_seed(criterion.seed, len(taken))
        point = propose(criterion, problem, taken, seed)
        return point[None], self.evaluate(point[None, None]), point.new_ones(1)
