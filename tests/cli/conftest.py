import csv
import io
from types import SimpleNamespace

import pytest

from botorch_rbi.cli import main

TOML = """
alpha = 0.9

[design]
x = [0.0, 2.0]

[uncertain]
load = { distribution = "normal", mean = 1000, sd = 200 }

[event]
y = { lower = 0 }
"""


@pytest.fixture
def toml(tmp_path):
    """For y = 1000 x - load, the reliable set is x ≥ 1.2563."""
    path = tmp_path / "beam.toml"
    path.write_text(TOML)
    return path


@pytest.fixture
def command(capsys):
    def run(*words):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(
            status=status, out=out, err=err, rows=list(csv.DictReader(io.StringIO(out)))
        )

    return run


@pytest.fixture
def tell(toml, command):
    def run(content):
        path = toml.with_name("results.csv")
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return command("tell", toml, path)

    return run
