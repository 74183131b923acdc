"""Runs the tutorials from the top, and saves them with their outputs.

python tutorials/execute.py [NOTEBOOK ...]
"""

import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted(ROOT.glob("tutorials/*.ipynb"))
SECONDS_FOR_A_CELL = 600
_PROGRESS_BAR = re.compile(r"^.*\r(?!\n).*\n?", re.MULTILINE)


def copy_examples(folder: Path) -> None:
    """Gives `folder` the files that a reader's checkout has, without results of earlier runs."""
    results = shutil.ignore_patterns("*.db", "*-calls", "__pycache__")
    for name in ("examples", "tutorials"):
        shutil.copytree(ROOT / name, folder / name, ignore=results)


def executed(path: Path) -> nbformat.NotebookNode:
    """The notebook with fresh outputs, from a run in a temporary folder."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        copy_examples(Path(folder))
        # Sockets in the private folder, where the system has them, open no port.
        sockets = {"transport": "ipc", "ip": f"{folder}/kernel"} if os.name == "posix" else {}
        options = {"timeout": SECONDS_FOR_A_CELL, "record_timing": False}
        client = NotebookClient(notebook, config=Config(KernelManager=sockets), **options)
        client.execute(cwd=Path(folder, "tutorials"))
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = _tidied(cell.outputs)
            _refuse_paths(path, cell.outputs)
    return notebook


def _tidied(outputs: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    """`outputs` with the pieces of each stream joined, and without progress bars."""
    joined: list[nbformat.NotebookNode] = []
    for output in outputs:
        if joined and "name" in output and joined[-1].get("name") == output.name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    for output in joined:
        if output.output_type == "stream":
            output.text = _PROGRESS_BAR.sub("", output.text)
    return [output for output in joined if output.get("text", "shown").strip()]


def _refuse_paths(notebook: Path, outputs: list[nbformat.NotebookNode]) -> None:
    for output in outputs:
        text = output.get("text") or output.get("data", {}).get("text/plain", "")
        if any(f"{place}{os.sep}" in text for place in (tempfile.gettempdir(), ROOT, sys.prefix)):
            raise ValueError(f"An output of {notebook.name} shows a path of this machine: {text}")


if __name__ == "__main__":
    os.environ.pop("MPLBACKEND", None)  # Any but the kernel's own leaves the figures out.
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        start = time.perf_counter()
        nbformat.write(executed(path), path)
        print(f"{path.name}: {time.perf_counter() - start:.0f} s")
