import math

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from botorch_rbi.cli.files.tables import read_numbers

DATA = "part,R,E\nA,41.5,200\nB,39.5,210\nC,44,190\nD,35,204\n"
VALUES = [[41.5, 200], [39.5, 210], [44, 190], [35, 204]]


@pytest.fixture
def read(tmp_path):
    def run(content, names=("R", "E"), **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_numbers(path, names, **options)

    return run


@pytest.mark.parametrize("content", ["x\n1.125\n2\n", "X\r\n1,125\r\n2,0\r\n", 'x\n"1,125"\n"2,0"'])
def test_a_single_column_is_read_with_either_decimal_mark(read, content):
    assert read(content, ["x"], ranges={"x": (1, 4)}) == [[1.125], [2]]


@pytest.mark.parametrize("ranges", [{}, {"R": (0, 40_000)}, {"R": (35_000, 45_000)}])
@pytest.mark.parametrize("content", ["R\n41.000\n39.500", "R\tE\n41.000\t7", "R E\n41.000 7"])
def test_german_whole_numbers_are_not_taken_for_decimals(read, content, ranges):
    with pytest.raises(ValueError, match=r"row 2: .* could mean 41 or 41000"):
        read(content, ["R"], ranges=ranges)


@pytest.mark.parametrize(
    "content",
    [
        DATA.replace("R,E", "R [µm],e (GPa)").encode("cp1252"),
        DATA.replace("R,E", "R[MPa],E / GPa").replace(",", "\t").encode("utf-16"),
        DATA.replace("R,E", "R,E\n,N/mm^2,GPa"),
        DATA.replace("R,E", "R,E\n-,[1],°C"),
        "# R and E, by part\n# R,E\n41.5,200\n# warm, dry\n39.5,210\n44,190\n35,204",
        "Values of R and E\n#  R [MPa]   E\n 41.5   200\n# a b\n39.5\t210\n 4.4e1 190 \n35 204",
        "R E\nMPa GPa\n" + "".join(f"{r:.18e} {e:.18e}\n" for r, e in VALUES),
        "|R|E|\n|---|---|\n|41.5|200|\n|39.5|210|\n|44|190|\n|35|204|",
        f"```csv\n{DATA}```\n",
        DATA.replace("B,", "mean,").replace("A,", "min,").replace("D,", "max,"),
        "R,E,R (old)\n41.5,200,1\n39.5,210,1\n44,190,1\n35,204,1",
    ],
)
def test_ordinary_forms_give_the_same_numbers(read, content):
    assert read(content) == VALUES


@settings(max_examples=60, deadline=None)
@given(
    name=st.text("µäöüßéÅøñ", min_size=1, max_size=3),
    note=st.text("aeiostr µ°²³±€–äöüßéç", max_size=30),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_a_name_is_found_in_each_encoding(tmp_path_factory, name, note, encoding):
    path = tmp_path_factory.getbasetemp() / "encoded.csv"
    path.write_bytes(f"d{name} [µm];note\r\n1,5;{note}\r\n".encode(encoding))
    assert read_numbers(path, [f"d{name}"]) == [[1.5]]


@pytest.mark.parametrize(
    "footer",
    [
        "Mean,40,201\nSt. dev.,3.81,8.41\nCount,4,4",
        "\nTotal:,160,804",
        "Mittelwert,40,201\nCoV,0.1,0.04",
        "Min,35,190\nMax,44,210",
        "n,4,4",
        "Average (all),,201",
        ",Count,4",
    ],
)
@pytest.mark.parametrize("header", ["part,R,E", ",R,E"])
def test_a_summary_below_the_data_is_left_out(read, header, footer):
    with pytest.warns(UserWarning, match="a summary"):
        assert read(DATA.replace("part,R,E", header) + footer) == VALUES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (DATA + "Mean,41,207", "row 6: it may be the mean"),
        (DATA + "Mean,40,201\nE,41,200", "row 6: it may be the mean"),
        (DATA + "\n,160,804", "row 7: it may be the mean, sum"),
        ("n,R,E\n1,1,5\n2,2,6\n3,6,10\nKeskiarvo,3,7", "row 5: it may be the mean"),
        (DATA.replace("R,E", "R,E\nMean,40,201"), "row 2: it may be the mean"),
        ("R,E\n41.5 MPa,200 GPa\n1,2", "row 2: the column 'R' holds"),
        ("R,E\nn/a,n/a\n1,2", "row 2: the column 'R' holds"),
        ("R E T\n1 2 3\n1 3", "row 3: it has 2 cells"),
        ("R (old),R (new),E\n1,2,3", "the column 'R' twice"),
    ],
)
def test_a_doubtful_row_is_named(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_a_title_that_is_the_name_of_the_column_is_not_the_header(read):
    assert read("R [MPa],\nno,R\n1,41.5\n2,39.5", ["R"]) == [[41.5], [39.5]]


def test_the_centre_point_of_a_factorial_design_is_data(read):
    assert read("R,E\n1,1\n1,3\n3,1\n3,3\n2,2")[-1] == [2, 2]


def test_gaps_are_nan_on_request(read):
    rows = read("R,E,by\n1,,a\nn/a,2\n,,b\n#N/A,-\n3,NaN", missing=True)
    np.testing.assert_equal(rows, [[1, math.nan], [math.nan, 2], [3, math.nan]])
    with pytest.raises(ValueError, match="#REF!"):
        read("R,E\n1,#REF!", missing=True)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index + 2, 1, row)
            sheet.write_formula("C9", "=A0", None, "#REF!") if name == "broken" else None
    return path


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(tmp_path):
    rows = [["E", "R [µm]"], [1.125, 1e-7], ["2,5", 41000]]
    path = workbook(tmp_path / "a.XLSX", notes=[["R", "is the radius"]], empty=[], data=rows)
    assert read_numbers(path, ["R", "E"]) == [[1e-7, 1.125], [41000, 2.5]]
    with pytest.raises(ValueError, match=r"the sheets \['a', 'b'\]"):
        read_numbers(workbook(path, a=rows, b=rows), ["R"])
    with pytest.raises(ValueError, match="row 9: the column 'R' holds '#REF!'"):
        read_numbers(workbook(path, broken=rows), ["R"])
    path.write_text(DATA)
    with pytest.raises(ValueError, match="could not be read as a workbook"):
        read_numbers(path, ["R"])
