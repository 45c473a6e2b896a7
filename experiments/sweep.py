"""Trains and measures variants by domains by seeds, as one TOML file lists them. The same command resumes."""

import collections
import os

from absl import flags
from gnnattn.experiments import cli

import gnnattn
from gnnattn.runtime.workers import MEMORY_LIMIT


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(values, design="The sweep's TOML file.", workdir="The folder for the runs and results.csv.")
    cli.define(values, "processes", None, "How many cores to use; by default all.", int, lower_bound=1)
    cli.define(values, "index", 0, "Which part of the sweep to do, from 0: a job array's index.", lower_bound=0)
    cli.define(values, "count", 1, "How many parts there are. They share --workdir.", lower_bound=1)
    cli.define(values, "memory_limit", float(MEMORY_LIMIT), "Megabytes for each process.", lower_bound=1)
    cli.define(values, "together", None, "Train seeds together under vmap; by default, on an accelerator.", bool)


def main(values: flags.FlagValues) -> None:
    options = {name: getattr(values, name) for name in ("processes", "index", "count", "memory_limit", "together")}
    rows = gnnattn.sweep(values.design, values.workdir, **options)
    counts = collections.Counter(row["status"] for row in rows)
    summary = ", ".join(f"{count} {status}" for status, count in counts.items()) or "none yet"
    print(f"{os.path.join(values.workdir, 'results.csv')} has a row for each run: {summary}")


if __name__ == "__main__":
    cli.run("sweep")
