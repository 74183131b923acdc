import pytest
import torch
from scipy import stats

from benchmarks.calibration import coverage
from benchmarks.calibration.problems import PROBLEMS


@pytest.mark.parametrize("name", "ABCDE")
def test_each_density_is_that_of_its_simulator(name):
    # The mean of p(x | other) / p(x | truth) over draws at the truth is 1.
    problem = PROBLEMS[name]
    truth = torch.tensor([problem.example.truth], dtype=torch.double)
    others = truth * (1 - 0.005 * torch.eye(truth.shape[1]))
    hidden = problem.example.draw_inputs(50_000)
    ratios = (problem.log_density(others, hidden) - problem.log_density(truth, hidden)).exp()
    assert ((ratios.mean(-1) - 1).abs() < 4 * ratios.std(-1) / 50_000**0.5).all()


def test_the_exact_posterior_of_a_mean_is_student_t():
    problem = PROBLEMS["F"]
    hidden = problem.example.draw_inputs(25, seed=3)[:, 1].numpy()
    law = stats.t(23, hidden.mean(), hidden.std() / 23**0.5)
    assert stats.kstest(problem.exact_posterior(3)[:, 1].numpy(), law.cdf).statistic < 0.04


def test_the_coverage_benchmark_resumes(tmp_path, capsys):
    for _ in range(2):
        coverage.report(["B", coverage.WRONG_MODEL], 1, tmp_path)
    # Even the times agree, so the second table was read back.
    first, second = capsys.readouterr().out.split("problem")[1:]
    assert first == second
    assert "100.0%" in first.splitlines()[2]
