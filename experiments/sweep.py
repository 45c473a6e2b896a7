"""Trains and measures variants by domains by seeds, as one TOML file lists them. The same command resumes.

usage: gnnattn sweep --design=F.toml --workdir=W
"""

import collections
import os
from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn.experiments import common_flags, program
from gnnattn.runtime import outputs
from gnnattn.runtime.workers import MEMORY_LIMIT

FLAGS = flags.FLAGS
common_flags.define_required(design="The sweep's TOML file.", workdir="The folder for the runs and results.csv.")
flags.DEFINE_integer("processes", None, "How many cores to use; by default all.", lower_bound=1)
flags.DEFINE_integer("index", 0, "Which part of the sweep to do, from 0: a job array's index.", lower_bound=0)
flags.DEFINE_integer("count", 1, "How many parts there are. They share --workdir.", lower_bound=1)
flags.DEFINE_float("memory_limit", MEMORY_LIMIT, "Megabytes for each process.", lower_bound=1)
flags.DEFINE_bool("together", None, "Train seeds together under vmap; by default, on an accelerator.")


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    table = os.path.join(FLAGS.workdir, "results.csv")
    outputs.check_harmless(table, FLAGS.design, *program.own_files())
    options = common_flags.values("processes", "index", "count", "memory_limit", "together")
    counts = collections.Counter(row["status"] for row in gnnattn.sweep(FLAGS.design, FLAGS.workdir, **options))
    summary = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none yet"
    print(f"{table} has a row for each run: {summary}")


if __name__ == "__main__":
    program.run(main)
