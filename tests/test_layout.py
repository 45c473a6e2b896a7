"""Which package may import which."""

import ast
import re
import sys

import pytest
from jobs import ROOT, expect, spawn

import gnnattn

# Each package may import only those before it.
ORDER = ["runtime", "native", "pddl", "generators", "planning", "plans", "search", "ops", "data", "models", "inference"]
ORDER += ["env", "teaching", "training", "solving", "analysis", "experiments"]
DEVICES = "runtime/accelerators.py"  # It asks JAX in a worker process.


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
    assert {module.split("/")[0] for module in IMPORTS} == set(ORDER)


@pytest.mark.parametrize("package", ORDER[:-1])
def test_a_package_imports_only_those_before_it(package):
    for module, names in IMPORTS.items():
        if module.startswith(f"{package}/"):
            ours = {name[1] if name[1:] else "everything" for name in names if name[0] == "gnnattn"}
            assert ours - {"__version__"} <= set(ORDER[: ORDER.index(package) + 1]), module


def test_the_studies_probes_and_benchmarks_import_no_binary():
    for module, names in IMPORTS.items():
        if module.startswith("experiments/") and module.count("/") > 1:
            beside = {name[2] for name in names if name[:2] == ["gnnattn", "experiments"]}
            assert beside <= {"study", "probes", "benchmarking"}, module


def test_libraries_stay_where_they_belong():
    assert users("pymimir") == {"experiments/benchmarking/peer.py"}
    assert users("orbax") == {"training/checkpoints.py"}
    assert users("safetensors") == {"runtime/archive.py"}
    without_jax = tuple(f"{package}/" for package in ORDER[: ORDER.index("ops")])
    assert not [module for module in users("flax") if module.startswith(("ops/", *without_jax))]
    for library in ("jax", "jraph", "chex", "optax"):
        assert not [module for module in users(library) - {DEVICES} if module.startswith(without_jax)]


def test_labelling_and_the_caller_of_evaluate_do_not_load_jax():
    code = "import sys, gnnattn; gnnattn.label, gnnattn.evaluate, gnnattn.load_task; sys.exit('jax' in sys.modules)"
    expect(spawn(sys.executable, "-c", code), 0)


def test_every_name_that_the_docs_teach_is_public():
    pages = [ROOT / "README.md", ROOT / "experiments/tour.ipynb", *ROOT.glob("docs/*.md")]
    taught = {name for page in pages for name in re.findall(r"\bgnnattn\.([A-Za-z]\w*)", page.read_text("utf-8"))}
    assert "train" in taught and taught <= set(gnnattn.__all__)
    assert all(getattr(gnnattn, name) for name in gnnattn.__all__)
    assert gnnattn.Task is gnnattn.planning.task.Task and callable(gnnattn.graph_labels)
