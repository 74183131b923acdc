import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi.cli.files.expressions import Formula, Inequality

positive = st.floats(0.1, 10)


@given(positive, positive)
def test_a_formula_is_ordinary_arithmetic_for_numbers_and_arrays(b, h):
    text = "-b^2 + 2 * h**3 / 4 + g * max(b, h, 1) - sqrt(pi * \n µ) + 10^30 / 10^29"
    formula = pickle.loads(pickle.dumps(Formula(text, ["b", "h", "µ"], {"g": 3})))
    expected = -b * b + h**3 / 2 + 3 * max(b, h, 1) - math.sqrt(math.pi * 2) + 10
    values = {"h": h, "µ": 2}
    assert formula(b=b, **values) == pytest.approx(expected, abs=1e-9)
    assert formula(b=np.full(2, b), **values) == pytest.approx([expected] * 2, abs=1e-9)


@given(st.integers(0, 4), st.integers(0, 4))
def test_an_inequality_is_not_negative_exactly_where_it_holds(b, h):
    for text, holds in [("b >= h", b >= h), ("b > h", b > h), ("1 ≤ b < h", 1 <= b < h)]:
        assert (Inequality(text, ["b", "h"], {})(b=b, h=h) >= 0) == holds


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("b", "comparison"),
        ("b == 1", "comparison"),
        ("B >= 1", "perhaps `b`"),
        ("b >= 1,5", "comparison"),
        ("root(b) >= 1", "'root' is not a function"),
        ("log(b, 10) >= 1", "log takes one number"),
        ("b.real >= 1", "only numbers"),
        ("b >= '1'", "only numbers"),
        ("2 b >= 1", "cannot be read"),
        pytest.param("b+" * 10**5 + "b >= 1", "too long", id="long"),
    ],
)
def test_anything_else_is_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        Inequality(text, ["b"], {})
