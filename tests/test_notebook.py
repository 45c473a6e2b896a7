"""The notebook runs from top to bottom. tests/test_install.py tries its first cell on a clone and on a git URL."""

import importlib.util
import re

import jax
import jax.numpy as jnp
import pytest
from jobs import ROOT
from planning_cases import tolls

import gnnattn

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
    assert len(re.findall("^solved", printed, re.MULTILINE)) == 5, printed
    assert "floor 0.000" in printed
    assert "8 episodes reached the goal" in printed and "mctx chooses (" in printed
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 1


@pytest.mark.usefixtures("quick_compilation")
def test_its_tree_search_does_not_take_a_dead_end_for_the_goal(capsys):
    pytest.importorskip("mctx")
    cells = nbformat.read(ROOT / "experiments/tour.ipynb", 4).cells
    (source,) = (cell.source for cell in cells if "gumbel_muzero_policy" in cell.source)
    task = tolls(dict.fromkeys([("start", "pit"), ("start", "a"), ("a", "b"), ("b", "end")], 1))
    env = gnnattn.make_env(task, gnnattn.preset("default"))

    def evaluate(states):
        return jnp.where(states.legal_action_mask, 0.0, -jnp.inf), jnp.full(len(states.solved), 2.0)

    starts = jax.vmap(env.init)(jax.random.split(jax.random.key(0), 8))
    names = {"importlib": importlib, "jax": jax, "jnp": jnp, "env": env, "evaluate": evaluate, "starts": starts}
    with jax.numpy_rank_promotion("allow"):
        exec(source, names)
    assert capsys.readouterr().out.count("(go start a)") == 8
