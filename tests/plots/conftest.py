import io
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

from botorch_rbi import Problem, Study
from botorch_rbi._utils.sampling import uniforms

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def linear():
    """Builds a study of y = (the sum of the design variables) - s, with s ~ N(mean, 0.1²)."""

    def build(design, mean, alpha=0.9):
        problem = Problem(design, {"s": stats.norm(mean, 0.1)}, {"y": (0, None)}, alpha)
        X = problem.box.from_uniform(uniforms(16, len(problem.box), seed=1))
        study = Study(problem)
        study.tell(X, X[:, :-1].sum(-1) - X[:, -1])
        return study

    return build


@pytest.fixture(scope="session")
def plane(linear):
    """Reliable where a + b ≥ 12 + 0.128."""
    return linear({"a": (0, 2), "b": (10, 13)}, 12)


@pytest.fixture
def texts():
    """Gives the strings that the figure of some axes really draws."""

    def drawn(axes):
        buffer = io.BytesIO()
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            np.ravel(axes)[0].figure.savefig(buffer, format="svg")
        nodes = ElementTree.fromstring(buffer.getvalue()).iterfind(".//{*}text")
        return [node.text.replace("\N{NBSP}", " ") for node in nodes]

    return drawn
