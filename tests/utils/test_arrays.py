import math
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

from botorch_rbi._utils.arrays import as_rows

FRAME = pd.DataFrame({"b": [2.0, 4.0], "a": [1.0, 3.0]})
MASKED = np.ma.array([[1, 2], [3, 4]], mask=[[0, 0], [0, 1]])


@pytest.mark.parametrize(
    "rows",
    [
        [row for _, row in FRAME.iterrows()],
        list(FRAME.itertuples()),
        tuple(FRAME.itertuples(index=False)),
        FRAME.to_records(),
        list(FRAME.to_records()),
        namedtuple("Columns", "b a")([2, 4], [1, 3]),
        [[1, 2], FRAME.iloc[1]],
        [pd.Series([1, 2]), pd.Series([3, 4])],
    ],
)
def test_rows_with_names_are_read_by_name(rows):
    assert as_rows(rows, ["a", "b"], "X").tolist() == [[1, 2], [3, 4]]


def test_rows_with_other_names_are_refused():
    with pytest.raises(ValueError, match=r"`X` lacks \['A', 'B'\]"):
        as_rows([row for _, row in FRAME.iterrows()], ["A", "B"], "X")


@pytest.mark.parametrize(
    "rows", [MASKED, list(MASKED), [[1, 2], [3, np.ma.masked]], {"a": [1, 3], "b": MASKED[:, 1]}]
)
def test_a_masked_value_is_missing(rows):
    np.testing.assert_equal(as_rows(rows, ["a", "b"], "Y", False).numpy(), [[1, 2], [3, math.nan]])
    with pytest.raises(ValueError, match="'b' is nan in row 1"):
        as_rows(rows, ["a", "b"], "X")
