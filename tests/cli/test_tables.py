import pytest

from botorch_rbi.cli.files.tables import read_numbers


@pytest.mark.parametrize("content", ["x\n1.125\n2\n", "X\r\n1,125\r\n2,0\r\n", 'x\n"1,125"\n"2,0"'])
def test_a_single_column_is_read_with_either_decimal_mark(tmp_path, content):
    (path := tmp_path / "designs.csv").write_text(content)
    assert read_numbers(path, ["x"]) == [[1.125], [2]]
