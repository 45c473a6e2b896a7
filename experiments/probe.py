"""Trains tiny networks on questions with exact answers, and tests them at up to 100 times the in-degree.

usage: gnnattn probe --output=DIR FLAGS...
"""

import dataclasses
import pathlib
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags
from gnnattn.experiments import common_flags, program

from gnnattn.analysis import figures, probe_plots, probes
from gnnattn.analysis.probe_questions import PROBES
from gnnattn.models.config import Config
from gnnattn.runtime import csv_files, outputs, tables
from gnnattn.runtime.errors import InputError

FLAGS = flags.FLAGS
_FIXED = {field.name for field in dataclasses.fields(Config)} - set(probes.SETTINGS)
common_flags.define_required(output="The folder for probes.csv and the pictures.")
flags.DEFINE_list(
    "variants",
    None,
    f"Any of: {', '.join(probes.VARIANTS)}. A model's flags add one more, `custom`. By default that, or else all.",
)
flags.DEFINE_list("probes", list(PROBES), "The questions.")
flags.DEFINE_integer("seeds", probes.SEEDS, "Networks for each variant and probe.")
flags.DEFINE_integer("steps", probes.STEPS, "Steps of training.")
flags.DEFINE_integer("examples", probes.EXAMPLES, "Test examples for each in-degree.")
flags.DEFINE_enum("format", "png", figures.FORMATS, "The pictures' format.")
common_flags.define_fields(Config, defaults=False, skip=_FIXED)


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    variants, table = _variants(), pathlib.Path(FLAGS.output, "probes.csv")
    pictures = {name: table.with_name(f"probes-{name}.{FLAGS.format}") for name in probe_plots.NAMES}
    for path in (table, *pictures.values()):
        outputs.check(path, *program.own_files())
    rows = probes.probe(variants, FLAGS.probes, **common_flags.values("seeds", "steps", "examples"))
    csv_files.write(table, probes.Row._fields, map(_rounded, rows))
    for name, figure in probe_plots.draw(rows).items():
        figures.save(figure, pictures[name])
    print(_summary(rows))
    print(f"{table.name} and the pictures are in {table.parent}")


def _variants() -> dict[str, Mapping[str, Any]]:
    own = common_flags.given(Config, skip=_FIXED)
    names = FLAGS.variants or ([] if own else probes.VARIANTS)
    if unknown := set(names) - probes.VARIANTS.keys():
        raise InputError(f"variants={min(unknown)}: choose among {', '.join(probes.VARIANTS)}")
    return {name: probes.VARIANTS[name] for name in names} | ({"custom": own} if own else {})


def _rounded(row: probes.Row) -> dict[str, Any]:
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in row._asdict().items()}


def _summary(rows: Sequence[probes.Row]) -> str:
    first, *_, last = probes.DEGREES
    trained = [row for row in rows if row.intervention == "none"]

    def cell(variant: str, probe: str) -> str:
        own = [row for row in trained if (row.variant, row.probe) == (variant, probe)]
        means = (statistics.fmean(row.error for row in own if row.degree == degree) for degree in (first, last))
        return " → ".join(f"{mean:.2f}" for mean in means)

    variants, names = dict.fromkeys(row.variant for row in rows), dict.fromkeys(row.probe for row in rows)
    body = ([variant, *(cell(variant, name) for name in names)] for variant in variants)
    return tables.markdown([f"Error at {first} → {last}", *names], body)


if __name__ == "__main__":
    program.run(main)
