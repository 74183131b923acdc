import dataclasses

import numpy as np
import pytest
import torch

from botorch_rbi.benchmarks.inversion import run_benchmark
from botorch_rbi.benchmarks.problems import PROBLEMS
from botorch_rbi.benchmarks.results import is_behind, read_scores
from botorch_rbi.cli import main


@pytest.mark.parametrize(
    ("name", "point", "value"),
    [
        ("branin", [2.5, 3.75], -0.617611),
        ("double_camel", [-1, -1, -0.5, -0.5], 1.983333),
        ("hartmann4", [0.25] * 4, 2.224309),
        ("piston", [45, 0.01, 0.005, 350, 1e5, 293], 0.489542),
    ],
)
def test_the_problems_have_their_published_values(name, point, value):
    assert float(PROBLEMS[name].evaluate(torch.tensor(point).double())) == pytest.approx(
        value, abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "volume"),
    [
        ("branin", 0.156),
        ("cantilever", 0.204),
        ("cantilever_1e-6", 0.103),
        ("cantilever_two_limits", 0.182),
        ("piston", 0.284),
    ],
)
def test_the_true_sets_have_their_known_volumes(name, volume):
    assert float(PROBLEMS[name].truth.double().mean()) == pytest.approx(volume, abs=0.003)


def test_the_exact_reliability_agrees_with_sampling():
    exact = PROBLEMS["cantilever"]
    sampled = dataclasses.replace(exact, exact_reliability=None)
    designs = exact.designs[:200]
    torch.testing.assert_close(
        sampled.reliability(designs), exact.reliability(designs), rtol=0, atol=0.02
    )


def test_behind_takes_a_clear_and_consistent_gap():
    theirs = np.array([0.010, 0.012, 0.011])
    assert is_behind(1.5 * theirs, theirs)
    assert not is_behind(1.25 * theirs, theirs)
    assert not is_behind(theirs + np.array([0.05, 0, 0]), theirs)


def test_the_command_runs_from_published_designs_and_resumes(tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(PROBLEMS, "branin", dataclasses.replace(PROBLEMS["branin"], calls=26))
    points = PROBLEMS["branin"].problem.box.from_unit(
        torch.quasirandom.SobolEngine(2).draw(16).double()
    )
    np.savetxt(
        tmp_path / "initial_branin.csv",
        np.c_[np.ones(16), points],
        delimiter=",",
        header="run,x1,s1",
    )
    (tmp_path / "errors.csv").write_text("problem,method,step,median\nbranin,joint_sur,0,0.15\n")
    output = tmp_path / "results"
    own = "botorch_rbi:Straddle"
    arguments = [
        "benchmark",
        "branin",
        "--plain",
        "--published",
        str(tmp_path),
        "--output",
        str(output),
    ]

    assert main([*arguments, "--runs", "1", "--strategies", own]) == 0

    scores = read_scores(output)
    assert [(s.calls, s.added) for s in scores] == [(18, 2), (19, 3), (21, 5), (24, 8), (26, 10)]
    assert f"{own}, plain model" in capsys.readouterr().out
    assert (output / "errors.png").stat().st_size > 5000
    # Were the finished run repeated, this strategy would raise.
    assert (
        run_benchmark(["branin"], {own: print}, 1, output, tmp_path, plain=True, progress=False)
        == scores
    )
    assert main([*arguments, "--runs", "2"]) == 1
    assert "no published initial design 2" in capsys.readouterr().err
