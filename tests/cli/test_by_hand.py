import pytest

from botorch_rbi.cli.files.study_file import StudyFile

CLEAN = "x,load,y\n1.5,1100.25,399.75\n0.125,900,-775\n"


def stored(toml):
    return [(row.state, row.inputs, row.outputs) for row in StudyFile(toml).rows()]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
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
        (CLEAN.encode("utf-16"), "not UTF-8"),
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
