import io
import subprocess
import sys

import pytest

from botorch_rbi import Study
from botorch_rbi.cli import main
from botorch_rbi.cli.files.study_file import StudyFile

CLEAN = "x,load,y\n1.5,1100.25,399.75\n0.125,900,-775\n"


def stored(toml):
    return [(row.state, row.inputs, row.outputs) for row in StudyFile(toml).rows()]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-16"),
        "id,x,load,y\nnominal,1.5,1100.25,399.75\nmin,0.125,900,-775\n",
        CLEAN + "\nMean,1000.125,-187.625\n",
        "id,x,load,y,state\n,1.5,1100.25,399.75,OK\n,0.125,900,-775,\nTotal,,,-375.25,\n",
        "\ufeffx;load;y\r\n1,5;1.100,25;399,75\r\n0,125;900;-775\r\n",
        'Runs; 2nd, 12" pipe\n\nY, Note ,LOAD, X\n399.75,a,1100.25,1.5\n,,,\n-775,,900,.125',
        'sep=,\n,x,load,y,\n0,"1.5","1,100.25",399.75,\n,x,load,y,\n1,1.25E-01,900,-775,\n\n',
        "x\tload\ty\tby\r1.5\t1100.25\t399.75\tMüller\r0.125\t900\t-775\r".encode("cp1252"),
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_rows(toml, tell, content):
    assert tell(content).status == 0
    assert stored(toml) == [
        ("done", {"x": 1.5, "load": 1100.25}, {"y": 399.75}),
        ("done", {"x": 0.125, "load": 900}, {"y": -775}),
    ]


def test_names_that_differ_in_case_alone_are_kept_apart(toml, tell):
    toml.write_text(toml.read_text().replace("load", "X"))
    tell("X,x,Y\n900,1,100\n")
    assert stored(toml) == [("done", {"x": 1, "X": 900}, {"y": 100})]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "1,1000,about 3\n", "row 4: the column 'y' holds 'about 3'"),
        (CLEAN + "\n,1000,3\n", "row 5: the column 'x' is empty"),
        (CLEAN + "1,5,1000,3\n", "row 4: it has 4 cells"),
        (CLEAN + '1,"1000,3\n2,1000,3\n', "row 4: it is not valid CSV"),
        ("x;load;y\n1;1.100;3\n", "row 2: in the column 'load', '1.100' could mean"),
        ("x;load;y;version\n1;1.100;3;2.5\n", "'1.100' could mean"),
        ("x,load,z\n1,2,3\n", "row 1: the header lacks the columns ['y']"),
        ("x,y\n1,3\n", "lacks ['load']"),
        ("x,load,y,y\n1,2,3,4\n", "the column 'y' twice"),
        ("x,load,y,y_noise_variance\n1,2,3,-4\n", "row 2: the column 'y_noise_variance'"),
        ("id,y\n1,5\n7,3\n", "row 3: no point has the id '7'"),
        ("id,x,load,y\n,1,2,3\n1,77,1000,3\n", "row 3: the id 1 has x = "),
        (b"PK\x03\x04\0\0" + CLEAN.encode(), "is not text"),
        (CLEAN + "1,1000,#REF!\n", "row 4: the column 'y' holds '#REF!'"),
        (CLEAN + "1,1000,#NAME?\n", "row 4: the column 'y' holds '#NAME?'"),
        ("x,load,y,state\n1,900,3,odd\n", "the state 'odd' could mean"),
        ("x,load,y,Status\n1,900,3,FAIL\n", "its status is 'FAIL'"),
        ("x\tload\ty\n1\t1.100\t41.000\n", "'41.000' could mean 41 or 41000"),
        (CLEAN + "1500,1000,3\n", "has x = 1500, far outside its range of 0 to 2"),
        ("x,load,y\n1,1.1,3\n1,0.9,4\n", "has load = 0.9, far outside its range of 400"),
        ("", "is empty"),
        pytest.param("x,load,y\n" + "1,2,3\n" * 2001, "at most 2000 points", id="many points"),
        pytest.param("x,load,y\n" + "1,2,3\n" * 10**5, "limit of 4,000", id="many rows"),
        pytest.param(CLEAN + " " * 21 * 2**20, "limit of 20 MB", id="large file"),
    ],
)
def test_a_refused_file_gets_its_row_and_cause_and_changes_nothing(
    toml, command, tell, content, cause
):
    command("ask", toml)
    before = toml.with_suffix(".db").read_bytes()
    result = tell(content)
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert cause in result.err
    assert toml.with_suffix(".db").read_bytes() == before


def test_asked_points_stay_pending_and_are_matched_by_id_despite_rounding(toml, command, tell):
    asked = command("ask", toml, "-n", 3).rows + command("ask", toml).rows
    assert [row["id"] for row in asked] == ["1", "2", "3", "4"]
    x, load = ([float(row[name]) for row in asked] for name in ("x", "load"))
    content = f"id,x,load,y\n3,{x[2]:.1f},{load[2]:.2g},30\n2,{x[1]},{load[1]},\n1,,,#DIV/0!\n"
    assert "Added 1 results and 1 failures" in tell(content).out
    assert "Added 0 results and 0 failures" in tell(content).out
    assert stored(toml)[2] == ("done", {"x": x[2], "load": load[2]}, {"y": 30})
    assert command("ask", toml, "--pending").rows == [asked[1], asked[3]]
    tell(f"x,load,y\n{x[3]:.4g},{load[3]:.4g},40\n")
    assert [state for state, *_ in stored(toml)] == ["failed", "pending", "done", "done"]


def test_telling_twice_adds_nothing_but_replicates_are_welcome(toml, tell):
    first = "x,load,y\n1.23456,1000,234.567\n1.23456,1000,234.567\n1.23456,1000,240\n"
    tell(first)
    tell(first)
    tell("y;load;x\n234,6;1000;1,235\n")
    assert len(stored(toml)) == 3
    tell(first + "1.23456,1000,234.567\n1.23456,1000,234.568\n")
    assert len(stored(toml)) == 5


def test_another_result_for_an_id_is_a_replicate_only_beside_the_first(toml, command, tell):
    command("ask", toml)
    tell("id,y\n1,10\n1,11\n")
    tell("id,y\n1,10\n1,11\n1,12\n")
    assert "retract 1 first" in tell("id,y\n1,99\n").err
    command("retract", toml, 1, "--reason", "a typing error")
    tell("id,y\n1,10\n")
    tell("id,y\n1,99\n")
    assert [(state, outputs["y"]) for state, _, outputs in stored(toml)] == [
        ("retracted", 10),
        ("done", 11),
        ("done", 12),
        ("done", 99),
    ]


def test_old_runs_keep_their_further_outputs_and_may_have_ids_of_their_own(toml, tell):
    content = "ID,x,load,y,mass,Y_noise_variance\n2,1,900,100,7,4\n1,2,800,1200,8,\nA-3,1,1,NaN,,\n"
    tell(content)
    tell(content)
    assert [outputs for *_, outputs in stored(toml)] == [
        {"y": 100, "y_noise_variance": 4, "mass": 7},
        {"y": 1200, "mass": 8},
        {},
    ]


def test_ask_never_overwrites_a_file(toml, command):
    path = toml.with_name("next.csv")
    assert command("ask", toml, "-o", path).status == 0
    before = path.read_text()
    assert "exists" in command("ask", toml, "-o", path).err
    assert (path.read_text(), len(stored(toml))) == (before, 1)


@pytest.mark.parametrize("state", ["error", "FAIL", "crashed", "Timed out", "failed: no mesh"])
def test_a_run_whose_state_is_a_failure_is_one_whatever_its_result(toml, tell, state):
    tell(f"x,load,y,state\n1,900,0,{state}\n2,900,,{state}\n")
    assert [(state, outputs) for state, _, outputs in stored(toml)] == [("failed", {})] * 2


def test_rows_told_again_gain_their_further_columns(toml, tell):
    tell("x,load,y\n1,900,100\n2,800,1200\n")
    result = tell("x,load,y,mass [kg],y_noise_variance\n1,900,100,7,4\n2,800,1200,,\n")
    assert "further outputs to 1 rows" in result.out
    toml.write_text(toml.read_text() + "mass = { upper = 9 }\n")
    assert [state for state, *_ in stored(toml)] == ["done", "incomplete"]
    result = tell("x,load,y,mass,y_noise_variance\n1,900,100,7,5\n2,800,1200,8,\n")
    assert "'y_noise_variance' differs" in result.err
    assert [(state, outputs) for state, _, outputs in stored(toml)] == [
        ("done", {"y": 100, "mass": 7, "y_noise_variance": 4}),
        ("done", {"y": 1200, "mass": 8}),
    ]


def test_a_retracted_result_counts_if_told_again_unless_it_was_corrected(toml, command, tell):
    tell(CLEAN)
    command("retract", toml, 1)
    assert "the rows [2] had been retracted" in tell(CLEAN).err
    assert [state for state, *_ in stored(toml)] == ["retracted", "done", "done"]
    assert tell(CLEAN).err == ""
    command("retract", toml, 3)
    tell("id,y\n3,400.5\n")
    assert "and the id 4 has another" in tell(CLEAN).err
    assert len(stored(toml)) == 4


@pytest.mark.parametrize(("shift", "pending"), [(0.015, 0), (0.03, 1)])
def test_the_command_and_python_agree_on_what_answers_a_point(toml, command, tell, shift, pending):
    [asked] = command("ask", toml).rows
    twin = Study(StudyFile(toml).problem())
    twin.ask()
    point = [float(asked["x"]) + shift, float(asked["load"])]
    twin.tell([point], [5])
    tell(f"x,load,y\n{point[0]},{point[1]},5\n")
    assert stored(toml) == [(row.state, row.inputs, row.outputs) for row in twin.rows]
    assert len(twin.X_pending) == pending


def test_far_points_and_designs_are_remarked_once_or_refused(toml, command, tell):
    result = tell(CLEAN + "25.4,1000,24400\n")
    assert (result.status, len(stored(toml))) == (0, 3)
    assert "x = 25.4, far outside" in result.err
    (designs := toml.with_name("designs.csv")).write_text("x\n1.125\n25\n")
    result = command("classify", toml, designs)
    assert [row["x"] for row in result.rows] == ["1.125", "25.0"]
    assert result.err.count("far outside") == 1
    designs.write_text("x\n1500\n")
    assert command("classify", toml, designs).status == 1


def test_a_constant_is_asked_with_each_point_and_must_come_back_the_same(toml, command, tell):
    toml.write_text(toml.read_text().replace("[event]", "g = 9.80665\n[event]"))
    assert command("ask", toml).rows[0]["g"] == "9.80665"
    assert "g = 1.62, but the constant" in tell("id,g,y\n1,1.62,5\n").err
    tell("id,g,y\n1,9.81,5\n")
    assert [(inputs["g"], outputs) for _, inputs, outputs in stored(toml)] == [(9.80665, {"y": 5})]


def test_tell_loads_neither_torch_nor_scipy(toml):
    (results := toml.with_name("results.csv")).write_text(CLEAN)
    code = "import sys; from botorch_rbi.cli import main; assert not main(sys.argv[1:]); "
    code += "assert not {'torch', 'scipy'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code, "tell", toml, results], check=True)


def test_the_encoding_of_windows_stops_no_command_and_garbles_no_table(toml, monkeypatch):
    toml.write_text(toml.read_text().replace("load", '"σ"'), encoding="utf-8")
    program = "[program]\ncommand = ['echo', '{σ}', '\n', '{x}']".replace("'\n'", '"\\n"')
    toml.write_text(toml.read_text(encoding="utf-8") + program, encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert main(["run", str(toml), "--budget", "1"]) == 0
    assert b"P(y >= 0) >= 0.9" in out.buffer.getvalue()
    assert main(["export", str(toml)]) == 0
    assert "id,state,x,σ,y".encode() in out.buffer.getvalue()
