import pytest
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi.cli.files.numbers import NumberFormat


def read(cell, others, delimiter):
    return NumberFormat([cell, *others], delimiter).read(cell)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_any_float_comes_back_exactly_with_either_decimal_mark(value):
    assert read(repr(value), [], ",").value == value
    assert read(repr(value).replace(".", ","), [], ";").value == value


@pytest.mark.parametrize(
    ("cell", "others", "delimiter", "value", "resolution"),
    [
        ("1,234", [], ";", 1.234, 0.001),
        ("1.234", [], ",", 1.234, 0.001),
        ("1.234", ["2.5"], ";", 1.234, 0.001),
        ("1.234", ["40.123,5"], ";", 1234, 1),
        ("1,234", ["2.5"], ",", 1234, 1),
        ("0,125", [], ",", 0.125, 0.001),
        ("−1 234,5", [], ";", -1234.5, 0.1),
        ("1'234'567.25", [], ";", 1234567.25, 0.01),
        ("2,90E+07", [], ";", 2.9e7, 1e5),
        ("40100", [], ",", 40100, 100),
        ("-.5", [], ",", -0.5, 0.1),
        ("0", [], ",", 0, 1),
    ],
)
def test_the_table_settles_what_a_mark_means(cell, others, delimiter, value, resolution):
    assert read(cell, others, delimiter) == (value, resolution)


@pytest.mark.parametrize(
    ("cell", "others", "delimiter"),
    [
        ("1.234", [], ";"),
        ("1,234", [], "\t"),
        ("1.234", ["2,5"], ";"),
        ("1,234", ["2.5", "2,5"], ";"),
    ],
)
def test_an_ambiguous_number_is_refused(cell, others, delimiter):
    with pytest.raises(ValueError, match=r"could mean 1\.234 or 1234"):
        read(cell, others, delimiter)


@pytest.mark.parametrize(
    "cell", ["", "-", ".", "e5", "5%", "1_000", "1.2.3", "01.02.2024", "1e999"]
)
def test_other_text_is_no_number(cell):
    assert read(cell, [], ",") is None
