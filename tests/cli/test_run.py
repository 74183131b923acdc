import shutil
import signal
import time
from multiprocessing import get_context
from pathlib import Path

import psutil
import pytest

from botorch_rbi.cli import main
from botorch_rbi.cli.files.study_file import StudyFile

EXAMPLE = Path(__file__).parents[2] / "examples" / "cantilever"


def test_the_example_runs_as_it_stands_and_classifies_its_designs(tmp_path, command):
    folder = shutil.copytree(EXAMPLE, tmp_path / "a beam", ignore=lambda *_: ["study.db"])
    result = command("run", folder / "study.toml", "--budget", 20)
    assert "20 done, 0 failed, 0 pending" in result.out
    rows = command("classify", folder / "study.toml", folder / "designs.csv", "--reliability").rows
    assert [row["reliable"] for row in rows[:3]] == ["False", "True", "True"]
    assert [float(row["reliability"]) for row in rows[:3]] == pytest.approx([0, 1, 1], abs=0.05)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("", "`program` is missing"),
        ("[program]\ncommand = ['no-such-solver']", "'no-such-solver', which is not an executable"),
        ("[program]\ncommand = ['echo', '{x}', '{lod}']", "no placeholder {load}"),
        ("[program]\ncommand = ['sh', '-c', 'echo no deck >&2; exit 2']", "exit code 2: no deck"),
    ],
)
def test_a_program_that_cannot_work_ends_with_its_cause(toml, command, program, cause):
    toml.write_text(toml.read_text() + program)
    result = command("run", toml, "--budget", 30)
    assert result.status == 1
    assert cause in result.err.splitlines()[-1]


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_ends_the_programs_and_leaves_their_points_pending(toml, workers):
    script = "echo $$ >> ../../pids; sleep 60"
    toml.write_text(f"{toml.read_text()}[program]\ncommand = ['sh', '-c', '{script}']")
    pids = toml.with_name("pids")
    pids.touch()

    def run():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        raise SystemExit(main(["run", str(toml), "--budget=5", f"--workers={workers}"]))

    driver = get_context("fork").Process(target=run)
    driver.start()
    while driver.is_alive() and len(pids.read_text().split()) < workers:
        time.sleep(0.02)
    programs = [psutil.Process(int(pid)) for pid in pids.read_text().split()]
    psutil.Process(driver.pid).send_signal(signal.SIGINT)
    driver.join(30)
    assert driver.exitcode == 130
    assert not psutil.wait_procs(programs, timeout=30)[1]
    assert [row.state for row in StudyFile(toml).rows()] == ["pending"] * workers


def test_classify_needs_results_and_leaves_no_file_without_them(toml, command):
    designs, answers = toml.with_name("designs.csv"), toml.with_name("answers.csv")
    designs.write_text("x\n1,5\n")
    assert "does not exist yet" in command("classify", toml, designs, "-o", answers).err
    assert sorted(toml.parent.iterdir()) == [toml, designs]
