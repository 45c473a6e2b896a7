"""Trains tiny networks on questions with exact answers, and tests them at up to 100 times the in-degree.

usage: gnnattn probe --output=DIR FLAGS...
"""

import dataclasses
import pathlib
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from absl import flags

from gnnattn.analysis import figures
from gnnattn.experiments import common_flags, program
from gnnattn.experiments.probes import plots, probing
from gnnattn.experiments.probes.questions import PROBES
from gnnattn.models.config import Config
from gnnattn.runtime import csv_files, outputs, tables
from gnnattn.runtime.errors import InputError

FLAGS = flags.FLAGS
_FIXED = {field.name for field in dataclasses.fields(Config)} - set(probing.SETTINGS)
common_flags.define_required(output="The folder for probes.csv and the pictures.")
flags.DEFINE_list(
    "variants",
    None,
    f"Any of: {', '.join(probing.VARIANTS)}. A model's flags add one more, `custom`. By default that, or else all.",
)
flags.DEFINE_list("probes", list(PROBES), "The questions.")
flags.DEFINE_integer("seeds", probing.SEEDS, "Networks for each variant and probe.")
flags.DEFINE_integer("steps", probing.STEPS, "Steps of training.")
flags.DEFINE_integer("examples", probing.EXAMPLES, "Test examples for each in-degree.")
flags.DEFINE_enum("format", "png", figures.FORMATS, "The pictures' format.")
common_flags.define_fields(Config, defaults=False, skip=_FIXED)


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    variants = _variants()
    table = pathlib.Path(FLAGS.output, "probes.csv")
    pictures = {name: table.with_name(f"probes-{name}.{FLAGS.format}") for name in plots.NAMES}
    for path in (table, *pictures.values()):
        outputs.check(path, *program.own_files())
    rows = probing.probe(variants, FLAGS.probes, **common_flags.values("seeds", "steps", "examples"))
    csv_files.write(table, probing.Row._fields, map(_rounded, rows))
    for name, figure in plots.draw(rows).items():
        figures.save(figure, pictures[name])
    print(_summary(rows))
    print(f"{table.name} and the pictures are in {table.parent}")


def _variants() -> dict[str, Mapping[str, Any]]:
    own = common_flags.given(Config, skip=_FIXED)
    names = FLAGS.variants or ([] if own else probing.VARIANTS)
    if unknown := set(names) - probing.VARIANTS.keys():
        raise InputError(f"variants={min(unknown)}: choose among {', '.join(probing.VARIANTS)}")
    return {name: probing.VARIANTS[name] for name in names} | ({"custom": own} if own else {})


def _rounded(row: probing.Row) -> dict[str, Any]:
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in row._asdict().items()}


def _summary(rows: Sequence[probing.Row]) -> str:
    first, *_, last = probing.DEGREES
    trained = [row for row in rows if row.intervention == "none"]

    def cell(variant: str, probe: str) -> str:
        own = [row for row in trained if (row.variant, row.probe) == (variant, probe)]
        means = (statistics.fmean(row.error for row in own if row.degree == degree) for degree in (first, last))
        return " → ".join(f"{mean:.2f}" for mean in means)

    variants = dict.fromkeys(row.variant for row in rows)
    names = dict.fromkeys(row.probe for row in rows)
    body = ([variant, *(cell(variant, name) for name in names)] for variant in variants)
    return tables.markdown([f"Error at {first} → {last}", *names], body)


if __name__ == "__main__":
    program.run(main)
