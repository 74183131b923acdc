import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from botorch_rbi.simulators.calls import attempt
from botorch_rbi.simulators.printout import read_printout
from botorch_rbi.simulators.program import Program

NGSPICE = """
Doing analysis at TEMP = 27.000000 and TNOM = 27.000000
No. of Data Rows : 251
fc                  =  5.670614e+01
peak                =  -1.343980e-03 at=  1.000000e+00
 meas ac bad when vdb(out)=30 failed!

v(out)[0] = 9.996906e-01,-1.75875e-02
v(out) = 2.500000e+00
Total elapsed time (seconds) = 0.003
ngspice-39 done
"""


@pytest.fixture
def outcome(tmp_path):
    def run(printed, names=("y",), **options):
        (tmp_path / "printed").write_bytes(printed.encode())
        program = Program(["cat", "{here}/printed"], directory=tmp_path, **options)
        return attempt(program, {"Y": 7.0}, names, "call")

    return run


@pytest.mark.parametrize(
    "printed",
    [
        "y = 2.5\nelapsed seconds:\n3.2\n",
        '{"y": 2.5}\nelapsed seconds:\n3.2\n',
        "y = 9\r\ny=2.5D+00\r\ndone\r\n",
        "y = 2.5 MPa\nY = 7\nallowed y = 250\nyy = 1\n12",
        "a = 1, y = 2.5; b = 3",
        "a = 1 Hz, y = 2.5 1/s",
        "a=1,y=2.5,b=3",
        "elapsed: 3 s\nWall stress:\n2.5",
        "CPU time was 3 s\n2.5",
        "y: 2.5\ny: converged",
        "y =\n\n    2.5000\n",
        "y = f(x)\nsteps = 4\nResult:\n2.5",
        pytest.param("y = 2.5\n" + "[info] iterating\n" * 10**5, id="long log"),
        pytest.param(json.dumps({"y": 2.5, "z": [{"y": 1}] * 10**5}, indent=0), id="long JSON"),
    ],
)
def test_a_named_value_is_found_and_wins_over_a_last_number(outcome, printed):
    result = outcome(printed)
    assert (result.failure, result.outputs["y"]) == (None, 2.5)


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ("2.5\nelapsed seconds:\n3.2", "is a timing"),
        ("y = 1\ny = *******\n3.2", "***"),
        ("y = 1\ny = NaN", "nan"),
        ("y = failed\n3.2", "failed"),
        ("y = 2,5", "2,5"),
        ("y = 2.5k", "2.5k"),
        ("y = 1 2 3", "1 2"),
        ("y =\n   1.0e+03 *\n   1.2 3.4", "1.0e+03 *"),
        ('{"y": 1}\n{"error": "diverged"}', "missing"),
        ('{"parts": [\n{"y": 1},\n{"y": 2}', "must have a line `y = value`"),
    ],
)
def test_what_is_no_plain_result_is_a_failure_with_its_cause(outcome, printed, cause):
    assert cause in outcome(printed).failure


def test_ngspices_measures_are_read_in_any_case_and_further_ones_are_kept(outcome):
    outputs = outcome(NGSPICE, ["Fc", "v(out)"]).outputs
    assert (outputs["Fc"], outputs["v(out)"], outputs["peak"]) == (56.70614, 2.5, -1.34398e-3)
    assert "'bad' is missing" in outcome(NGSPICE, ["fc", "bad"]).failure


@pytest.mark.skipif(not shutil.which("ngspice"), reason="needs ngspice")
def test_ngspice_itself_gives_the_corner_frequency_of_a_filter(tmp_path):
    (tmp_path / "rc.cir").write_text(
        "RC\nV1 in 0 AC 1\nR1 in out {R}\nC1 out 0 1u\n.control\nac dec 200 1 100k\n"
        "meas ac fc when vdb(out)=-3.0103\nquit\n.endc\n.end\n"
    )
    program = Program(["ngspice", "-b", "rc.cir"], template="rc.cir", directory=tmp_path)
    assert program(R=1000.0)["fc"] == pytest.approx(159.155, rel=1e-4)


def test_a_pattern_gives_its_last_match_and_nothing_stands_in_for_it(outcome):
    printed = "Gain is 1 dB\r\nGain is 2.5 dB\r\ny = 4\r\nz = 6\r\n3.2"
    patterns = {"y": r"^Gain is (\S+) dB$"}
    assert outcome(printed, ["y", "z"], patterns=patterns).outputs == {"y": 2.5, "z": 6}
    assert "no match" in outcome(printed, patterns={"y": r"Loss is (\S+)"}).failure


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["", "y = "]))
def test_any_number_comes_back_as_fortran_prints_it(value, label):
    digits, power = f"{value:.17e}".split("e")
    word = f"{digits}{'D' * (len(power) < 4)}{power}"
    assert read_printout(label + word, ["y"], {}, []) == ({"y": value} if label else value)
