"""Runs the Python blocks of the manual, and the tutorials: `python -m pytest docs`."""

import os
import re
import subprocess
import sys
import textwrap

import nbformat
import pytest

from tutorials.execute import NOTEBOOKS, ROOT, copy_examples, executed

_BLOCK = re.compile(r"^( *)```python\n(?P<code>.*?)^\1```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    """The page's Python blocks, each on the lines that it has there."""
    text, script = page.read_text(encoding="utf-8"), ""
    for block in _BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n"))
        script += textwrap.dedent(block["code"])
    return script


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if script_of(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run(page, tmp_path):
    copy_examples(tmp_path)
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page), encoding="utf-8")
    environment = os.environ | {"MPLBACKEND": "agg"}
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True, timeout=900)


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda notebook: notebook.name)
def test_a_tutorial_runs_and_was_saved_with_its_outputs(notebook):
    fresh = [cell.execution_count for cell in executed(notebook).cells if cell.cell_type == "code"]
    saved = nbformat.read(notebook, as_version=4).cells
    assert [cell.execution_count for cell in saved if cell.cell_type == "code"] == fresh
