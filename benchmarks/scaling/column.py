"""A short steel column under a force and a bending moment. No default was tuned on it."""

from os import PathLike
from typing import Any

from scipy import stats
from torch import Tensor

from botorch_rbi import Problem, Study
from botorch_rbi._utils.sampling import uniforms

DESIGN = {"b": (5.0, 15.0), "h": (15.0, 25.0)}
UNCERTAIN = {"P": stats.norm(500, 100), "M": stats.norm(2000, 400), "Y": stats.norm(5, 0.5)}
EVENT = {"margin": (0.0, None)}
COLUMN = Problem(DESIGN, UNCERTAIN, EVENT, 0.95, correlation={("P", "M"): 0.5})
USUAL_POINTS, CHOSEN = 35, {"b": 8.0, "h": 24.0}

TOML = """
alpha = 0.95
design = { b = [5, 15], h = [15, 25] }
correlation = { P = { M = 0.5 } }
event = { margin = { lower = 0 } }
[uncertain]
P = { distribution = "normal", mean = 500, sd = 100 }
M = { distribution = "normal", mean = 2000, sd = 400 }
Y = { distribution = "normal", mean = 5, sd = 0.5 }
[program]
command = [
    "{python}", "-c", "print(1 - 4 * {M} / ({b} * {h}**2 * {Y}) - ({P} / ({b} * {h} * {Y}))**2)"
]
"""


def margin(b: Any, h: Any, P: Any, M: Any, Y: Any) -> Any:
    return 1 - 4 * M / (b * h**2 * Y) - (P / (b * h * Y)) ** 2


def area(b: float, h: float) -> float:
    return b * h


def spread_points(count: int, problem: Problem = COLUMN) -> Tensor:
    return problem.box.from_uniform(uniforms(count, len(problem.box), seed=1))


def spread_designs(count: int) -> Tensor:
    return COLUMN.design_box.from_uniform(uniforms(count, len(DESIGN), seed=2))


def running_study(count: int, storage: PathLike[str] | None = None) -> Study:
    """A study of `count` points, of which it chose the last ten itself."""
    study, X = Study(COLUMN, storage=storage), spread_points(count - 10)
    study.tell(X, margin(*X.T))
    study.run(margin, count, progress=False).estimate()
    return study
