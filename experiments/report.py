"""Makes tables in Markdown, LaTeX and CSV, and plots, from a sweep or from runs of `train`.

usage: gnnattn report --results=R --output=DIR
"""

import pathlib
from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn.analysis import figures
from gnnattn.experiments import common_flags, program
from gnnattn.experiments.study import backends
from gnnattn.runtime import globs

FLAGS = flags.FLAGS
common_flags.define_required(
    results="Sweeps' tables or folders, work folders, tables of `evaluate`, or globs, joined by commas.",
    output="The folder for report.md, tables/ and plots/.",
)
flags.DEFINE_string("baseline", None, "The variant that the others are compared with; by default the first.")
flags.DEFINE_enum("format", "png", figures.FORMATS, "The plots' format.")
flags.DEFINE_bool("cpu_time", False, "Show training time in CPU seconds.")
flags.DEFINE_bool("tensorboard", False, "Also write logs for TensorBoard. Needs tensorboardX.")
flags.DEFINE_string("measure", None, "What to take differences of; by default progress, or else quality.")
flags.DEFINE_float("margin", 5.0, "Within so many points of 100, a variant is as good as another.")


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    tables = pathlib.Path(FLAGS.output, "tables")
    for name, paths in globs.expand(FLAGS.results):
        if any(pathlib.Path(path).resolve().parent == tables.resolve() for path in paths):
            raise gnnattn.InputError(f"{name}: this input is among the report's own tables, and could be overwritten")
    options = common_flags.values("baseline", "format", "cpu_time", "tensorboard", "measure", "margin")
    page = gnnattn.report(FLAGS.results, FLAGS.output, **options)
    print((tables / "all.md").read_text(encoding="utf-8"))
    lines = page.read_text(encoding="utf-8").splitlines()
    for warning in dict.fromkeys(line for line in lines if line.startswith(backends.HEADING)):
        print(warning, end="\n\n")
    print(f"{page} has all the tables and plots")


if __name__ == "__main__":
    program.run(main)
