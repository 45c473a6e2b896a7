"""The notebook runs from top to bottom. tests/test_install.py tries its first cell on a clone and on a git URL."""

import re

import pytest
from jobs import ROOT

nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")


@pytest.mark.slow
def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "true")  # Most of its time is compiling.
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv(
        "JUPYTER_DATA_DIR", str(tmp_path)
    )  # So that the kernel is this Python, and not one of the user's.
    notebook = nbformat.read(ROOT / "experiments/tour.ipynb", 4)
    nbformat.validate(notebook)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT / "experiments"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    printed = "".join(output.text for output in outputs if output.get("name") == "stdout")
    assert len(re.findall("^solved", printed, re.MULTILINE)) == 4, printed
    assert "floor 0.000" in printed
    assert "8 episodes reached the goal" in printed and "mctx chooses (" in printed
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 1
