"""Which package may import which."""

import ast
import sys

import pytest
from jobs import ROOT, expect, spawn

BELOW = {
    "planning": set(),
    "ops": set(),
    "data": {"planning"},
    "models": {"ops", "data", "planning"},
    "training": {"models", "ops", "data", "planning"},
    "evaluation": {"models", "ops", "data", "planning"},
}
ON_TOP = {"pipeline", "benchmarks", "study"}


def imports(path):
    """Every name that a module imports, in full, wherever the statement stands."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


SOURCES = [*ROOT.glob("gnnattn/*/**/*.py"), *ROOT.glob("experiments/**/*.py")]
IMPORTS = {path.relative_to(ROOT).as_posix().removeprefix("gnnattn/"): list(imports(path)) for path in SOURCES}


def users(library):
    return {module for module, names in IMPORTS.items() if any(name[0] == library for name in names)}


def test_every_package_has_a_place():
    assert {module.split("/")[0] for module in IMPORTS} == {*BELOW, *ON_TOP, "experiments"}


@pytest.mark.parametrize("package", BELOW)
def test_a_package_imports_only_those_below_it(package):
    for module, names in IMPORTS.items():
        if module.startswith(f"{package}/"):
            ours = {name[1] if name[1:] else "everything" for name in names if name[0] == "gnnattn"}
            assert ours <= {package, *BELOW[package]}, module


def test_libraries_stay_where_they_belong():
    assert users("pymimir") == {"planning/engine.py", "benchmarks/peer.py"}
    assert users("orbax") == {"training/checkpoints.py"}
    assert users("safetensors") == {"data/archive.py"}
    assert not [module for module in users("flax") if module.startswith(("ops/", "planning/"))]
    for library in ("jax", "jraph", "chex", "optax"):
        assert not [module for module in users(library) if module.startswith("planning/")]


def test_labelling_and_the_caller_of_evaluate_do_not_load_jax():
    code = "import sys, gnnattn; gnnattn.label, gnnattn.evaluate, gnnattn.load_task; sys.exit('jax' in sys.modules)"
    expect(spawn(sys.executable, "-c", code), 0)
