"""Trains and evaluates every domain of a benchmark with one recipe. Run the same command again to resume.

usage: gnnattn suite --root=DIR --workdir=W

By default each domain gets 10 minutes of one core, and each test task 60 s and 8 GB in a new process.
"""

import pathlib
import sys
from collections.abc import Sequence

from absl import flags
from gnnattn.experiments import common_flags, program

from gnnattn.benchmarks import suite
from gnnattn.runtime import buckets

FLAGS = flags.FLAGS
common_flags.define_required(root="A folder of domains, laid out as KR 2022 or IPC 2023.", workdir="For the results.")
flags.DEFINE_string("domains", "", "The domains to run, such as ferry,rovers; by default all.")
flags.DEFINE_integer("processes", None, "How many cores to use; by default all.", lower_bound=1)
flags.DEFINE_string("search", None, "The search for the test tasks; by default the model's own.")
flags.DEFINE_integer("give_up_after", None, "Skip larger tasks after so many failures in a row.", lower_bound=1)
flags.DEFINE_string("without", "", f"An ablation: evaluate without some of {', '.join(suite.PARTS)}.")
common_flags.define_limits(60.0)  # Those of the test tasks. Training has the same memory.
common_flags.define_recipe(skip=("time_limit", "memory_limit"))


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def main(argv: Sequence[str]) -> int:
    program.arguments(argv)
    recipe = {name: value for name, value in common_flags.recipe(minutes=10.0).items() if name != "time_limit"}
    limits = common_flags.values("time_limit", "memory_limit", "search")
    domains, without = _names(FLAGS.domains), _names(FLAGS.without)
    with buckets.owned(FLAGS.workdir) as workdir:
        run = suite.Suite(pathlib.Path(FLAGS.root), workdir, recipe, limits, FLAGS.give_up_after, without)
        rows = run.run(domains, FLAGS.processes)
    print(suite.table(rows))
    if run.crashes:
        print(*run.errors, *run.crashes, sep="\n", file=sys.stderr)
        return program.CRASHED
    program.refuse_bad_problems([*run.errors, *(row["detail"] for row in rows if row["status"] == "bad_input")])
    return 0


if __name__ == "__main__":
    program.run(main)
