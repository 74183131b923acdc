import re

import pytest
from matplotlib.image import imread


def test_the_demo_finds_the_cantilevers_set_and_draws_it(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = command("demo")
    volume, exact, error, _ = map(float, re.findall(r"([\d.]+)%", result.out))
    assert exact == 20.4 and volume == pytest.approx(exact, abs=1) and error < 1
    picture = imread("reliable_set.png")
    assert (picture[..., 2] - picture[..., 0] > 0.3).mean() > 0.03


@pytest.mark.parametrize("path", ["study.toml", "missing/set.png"])
def test_a_bad_output_is_refused_before_the_study(command, tmp_path, path):
    result = command("demo", "--output", tmp_path / path)
    assert (result.status, result.out) == (1, "") and "--output" in result.err
