"""The `gnnattn` command, which runs the binary that its first argument names."""

from __future__ import annotations

import pathlib
import runpy
import sys
from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn.experiments import program

BINARIES = {
    "generate": "write problems of a bundled domain",
    "label": "compute exact costs to go for small problems",
    "train": "train a model",
    "value_iteration": "train a value head on the device, with no teacher",
    "classify_nodes": "classify the nodes of a knowledge graph with R-GCN",
    "plan": "solve one problem with a model",
    "evaluate": "solve many problems and write a table",
    "validate": "check a plan",
    "learn": "train, as the IPC learning track asks",
    "suite": "train and evaluate every domain of a benchmark",
    "sweep": "train and measure variants by domains by seeds",
    "report": "make tables and plots from runs or a sweep",
    "inspect": "show a model's attention and heads, or the error that 1-WL forces",
    "probe": "test each aggregation on exact questions at growing in-degree",
    "benchmark": "measure speed and memory",
    "doctor": "check the installation and the device",
    "quickstart": "train on small Blocks problems and solve large ones",
}


def run(name: str, arguments: Sequence[str]) -> None:
    """Runs a binary as Python would run its file, and exits with its status. It leaves none of its flags defined."""
    module = "inspection" if name == "inspect" else name  # A script named inspect.py would hide Python's own module.
    path = str(pathlib.Path(__file__).with_name(f"{module}.py"))
    program.set_environment()  # Before the binary's imports, which read it.
    argv = sys.argv
    sys.argv = [path, *arguments]
    try:
        with program.exit_statuses(name):
            runpy.run_path(path, run_name="__main__")
    finally:
        sys.argv = argv
        flags.FLAGS.remove_flag_values([flag.name for flag in flags.FLAGS.get_flags_for_module(path)])


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else "--help"
    listing = "".join(f"\n  {binary:15} {text}" for binary, text in BINARIES.items())
    usage = f"usage: gnnattn BINARY FLAGS...\n{listing}\n\n`gnnattn BINARY --help` lists a binary's flags."
    if name in BINARIES:
        run(name, sys.argv[2:])
    elif name == "--version":
        print(gnnattn.__version__)
    elif name in ("-h", "--help", "help"):
        print(usage)
    else:
        print(f"gnnattn: unknown binary {name}\n\n{usage}", file=sys.stderr)
        sys.exit(program.BAD_INPUT)


if __name__ == "__main__":
    main()
