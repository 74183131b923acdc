import pytest

from botorch_rbi import SetEstimate, fit_surrogate
from botorch_rbi._utils.sampling import uniforms


@pytest.fixture(scope="session")
def well_learned():
    """The estimate from `n` Sobol points of a formula, which takes a tensor for each input."""

    def estimate(problem, formula, n=40):
        X = problem.box.from_uniform(uniforms(n, len(problem.box), seed=0))
        values = formula(*X.T)
        Y = (
            dict(zip(problem.output_names, values, strict=True))
            if type(values) is tuple
            else values
        )
        return SetEstimate(fit_surrogate(X, Y, problem), problem)

    return estimate
