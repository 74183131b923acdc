"""The commands that answer for one design."""

import pytest
from scipy import stats

from tests.cli.conftest import TOML

PROGRAM = '[program]\ncommand = ["{python}", "-S", "-c", "print(1000 * {x} - {load})"]\n'


@pytest.fixture
def told(toml, tell):
    toml.write_text('cost = "3 * x + 1"\n' + TOML + PROGRAM)
    loads = [400 + 130 * (3 * i % 10) for i in range(10)]
    tell("x,load,y\n" + "".join(f"{i / 5},{s},{200 * i - s}\n" for i, s in enumerate(loads)))
    return toml


def beta_in(text):
    return float(next(line for line in text.splitlines() if line.startswith("y ")).split()[5])


def test_review_prints_the_reliability_index_and_the_failure_point(told, command):
    out = command("review", told, "x=1.5").out
    assert beta_in(out) == pytest.approx(2.5, abs=0.02)
    assert out.splitlines()[-1].split()[::2] == ["load", "100.0%"]
    assert float(out.split()[-2]) == pytest.approx(1500, abs=2)


def test_minimize_prints_the_cost_and_the_review(told, command):
    out = command("minimize", told).out
    cost = float(out.splitlines()[0].split()[-1].rstrip("."))
    assert cost == pytest.approx(3 * (1 + 0.2 * stats.norm.ppf(0.9)) + 1, rel=0.003)
    assert beta_in(out) >= 1.28


def test_run_verifies_a_design(told, command):
    assert beta_in(command("run", told, "--budget", 12, "--design", "x=1.4").out) == pytest.approx(
        2, abs=0.02
    )
    assert [row["x"] for row in command("export", told).rows[10:]] == ["1.4", "1.4"]


def test_a_file_with_no_design_variable_runs_to_its_review_and_report(toml, command):
    uncertain = TOML[TOML.index("[uncertain]") :].replace("[uncertain]", "[uncertain]\nx = 1.6")
    toml.write_text(uncertain + PROGRAM)
    assert beta_in(command("run", toml, "--budget", 8).out) == pytest.approx(3, abs=0.02)
    assert beta_in(command("review", toml).out) == pytest.approx(3, abs=0.02)
    assert command("report", toml).status == 0
    assert "<h2>The failure probability</h2>" in toml.with_suffix(".html").read_text("utf-8")


def test_the_report_holds_the_chosen_design_and_the_price(told, command):
    assert command("report", told).status == 0
    page = told.with_suffix(".html").read_text("utf-8")
    assert all(
        text in page for text in ("The chosen design", "x = 1.25", "The price of reliability")
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["review"], "x=VALUE"),
        (["review", "z=1"], "x=VALUE"),
        (["review", "x=1,5"], "numbers"),
        (["minimize"], "`cost`"),
    ],
)
def test_a_mistake_names_its_cause(toml, command, words, cause):
    result = command(words[0], toml, *words[1:])
    assert result.status == 1 and cause in result.err
