import subprocess
import sys

from botorch_rbi.cli.files.study_file import StudyFile
from botorch_rbi.simulators.outcome import Outcome


def test_status_and_help_import_neither_torch_nor_scipy(toml, tell):
    tell("x,load,y\n1,900,100\n1,800,nan\n")
    code = (
        "import sys, contextlib; from botorch_rbi.cli import main; main(['status', sys.argv[1]])\n"
        "with contextlib.suppress(SystemExit): main(['--help'])\n"
        "print({'torch', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-c", code, toml], text=True)
    assert "1 done, 1 failed, 0 pending" in out
    assert "failed 2: x = 1, load = 800; the output 'y' is nan" in out
    assert out.endswith("set()\n")


def test_looking_at_a_study_that_has_not_begun_makes_no_file(toml, command):
    assert "0 done" in command("status", toml).out
    assert command("export", toml).out == "id,state,x,load,y,reason\n"
    assert list(toml.parent.iterdir()) == [toml]


def test_an_export_can_be_told_to_a_new_study_and_adds_nothing_to_its_own(toml, command, tell):
    tell("x,load,y,mass,reason\n0.1234567890123,900,-1e-9,3,\n1,800,failed,,no mesh\n")
    exported = command("export", toml).out
    assert "Added 0 results and 0 failures" in tell(exported).out
    toml.with_suffix(".db").unlink()
    tell(exported)
    assert command("export", toml).out == exported


def test_users_names_and_messages_stay_text(toml, command, tell):
    toml.write_text(toml.read_text().replace("load", '"=1+1"'))
    reason = '@SUM(A1);=2\n\x1b[2J"'
    StudyFile(toml).store().finish(None, {"x": 1, "=1+1": -2.0}, Outcome({"-z": -3.0}, reason))
    exported = command("export", toml)
    [row] = exported.rows
    assert (row["'=1+1"], row["'-z"], row["reason"]) == ("-2.0", "-3.0", f"'{reason}")
    assert "Added 0 results and 0 failures" in tell(exported.out).out
    assert "\x1b" not in command("status", toml).out


def test_status_names_a_wild_result_before_and_after_the_study_has_judged_it(toml, command, tell):
    points = [(x / 6, 700 + 53 * (5 * x % 12)) for x in range(12)]
    lines = [f"{x},{load},{1000 * x - load}" for x, load in points]
    tell("\n".join(["x,load,y", *lines, "1.1,950,-1e30"]))
    assert "suspect 13: y = -1e+30" in command("status", toml).out
    command("ask", toml)
    out = command("status", toml).out
    assert "wild 13: y = -1e+30" in out
    assert "suspect" not in out
