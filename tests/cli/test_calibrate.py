import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from botorch_rbi.calibration import Posterior
from botorch_rbi.cli.files.study_file import StudyFile

TOML = """
measurements = "loads.csv"
outputs = ["load"]

[priors]
mu = { distribution = "uniform", lower = 500, upper = 1500 }
sigma = { distribution = "uniform", lower = 10, upper = 600 }

[inputs]
load = { distribution = "normal", mean = "mu", sd = "sigma" }
"""
LOADS = stats.norm(1000, 200).ppf((np.arange(40) + 0.5) / 40)


@pytest.fixture
def calibrate(tmp_path, command):
    def run(text=TOML, loads=LOADS, *options):
        (tmp_path / "loads.toml").write_text(text)
        rows = "".join(f"{i};{load:.2f}\n" for i, load in enumerate(loads)).replace(".", ",")
        (tmp_path / "loads.csv").write_text(f"no;load\n{rows}99;n/a\n")
        return command("calibrate", tmp_path / "loads.toml", *options)

    return run


def test_a_study_names_the_saved_result(calibrate, toml):
    result = calibrate()
    assert (result.status, "Check of fit: passed" in result.out) == (0, True)
    known = '{ distribution = "normal", mean = 1000, sd = 200 }'
    text = toml.read_text().replace(known, '{ calibration = "loads.json" }')
    toml.write_text(text.replace("0.9", "0.999999"))
    problem = StudyFile(toml).problem()
    median, above = problem.scenarios(torch.tensor([[0.0, 0, 0], [0, 0, 1]]).double())[
        :, 0
    ].tolist()
    assert (median, above - median) == pytest.approx((1000, 203), abs=8)


def test_values_at_a_limit_are_run_outs(calibrate, tmp_path):
    assert calibrate(TOML + "[limits]\nload = { upper = 1100 }", LOADS.clip(max=1100)).status == 0
    samples = Posterior.load(tmp_path / "loads.json").samples
    assert samples.median(0).values.tolist() == pytest.approx([1003, 208], abs=15)


def test_a_poor_fit_shows_in_the_exit_status(calibrate):
    result = calibrate(TOML, [*LOADS, 5000])
    assert (result.status, "row 40 (5000)" in result.out) == (3, True)


def test_the_example_runs_its_program_at_each_specimens_conditions(command, tmp_path):
    example = Path(__file__).parents[2] / "examples" / "rods"
    ignored = shutil.ignore_patterns("*-calls", "*.json")
    folder = shutil.copytree(example, tmp_path / "rods", ignore=ignored)
    assert command("calibrate", folder / "calibration.toml").status == 0
    posterior = Posterior.load(folder / "calibration.json")
    lower, upper = posterior.interval(0.98).numpy()
    assert ((lower < [200, 8, 4e-4]) & (upper > [200, 8, 4e-4])).all()
    assert upper[0] - lower[0] < 30
    assert posterior.num_calls == len(list((folder / "calibration-calls").glob("solve-*"))) <= 80


def test_another_file_is_not_overwritten(calibrate, tmp_path):
    result = calibrate(TOML, LOADS, "-o", tmp_path / "loads.csv")
    assert "is no calibration" in result.err
    assert (tmp_path / "loads.csv").read_text().startswith("no;load")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('sd = "sigma"', 'sd = "sigm"', "`inputs.load` uses 'sigm', which has no prior"),
        ('sd = "sigma"', 'std = "sigma"', "`inputs.load.std` is not a known key"),
        (', sd = "sigma"', "", "`inputs.load.sd` is missing"),
        ('sd = "sigma"', "sd = true", "must be a number"),
        ('sd = "sigma"', "sd = 200", "No input uses the parameters ['sigma']"),
        ("lower = 10, upper = 600", "lower = -1, upper = 0", "prior of 'sigma'"),
        ('["load"]', '["force"]', "`program` is missing"),
        ("[inputs]", "[noise]\nlaod = 1\n[inputs]", "`noise.laod`"),
        ("loads.csv", "none.csv", "none.csv"),
    ],
)
def test_mistakes_are_named(calibrate, old, new, message):
    result = calibrate(TOML.replace(old, new))
    assert (result.status, message in result.err) == (1, True), result.err
