"""Trains and evaluates every domain of a benchmark with one recipe. Run the same command again to resume.

usage: gnnattn suite --root=DIR --workdir=W

By default each domain gets 10 minutes of one core, and each test task 60 s and 8 GB in a new process.
"""

import pathlib
import sys
from collections.abc import Sequence

from absl import flags

from gnnattn.experiments import common_flags, program
from gnnattn.experiments.benchmarking import suite, suites
from gnnattn.runtime import buckets
from gnnattn.runtime.errors import InputError
from gnnattn.solving import in_process

FLAGS = flags.FLAGS
common_flags.define_required(root="A folder of domains, or the clone of a suite.", workdir="For the results.")
flags.DEFINE_string("domains", "", "The domains to run, such as ferry,rovers; by default all.")
flags.DEFINE_multi_string("tasks", [], "The test tasks in order, as easy/p03,hard/p01; or one domain's, as ferry:p01.")
flags.DEFINE_multi_string("domain_steps", [], "The steps of one domain, as ferry:5000.")
flags.DEFINE_string("pretrained", None, "Test the shipped models of this suite, such as ipc23, and train none.")
flags.DEFINE_string("columns", "search", f"What to test: some of {', '.join(suite.COLUMNS)}.")
flags.DEFINE_integer("processes", None, "How many cores to use; by default all.", lower_bound=1)
flags.DEFINE_string("search", None, "The search for the test tasks; by default the model's own.")
flags.DEFINE_integer("policy_evaluations", None, "The most that the policy alone may take on a task.", lower_bound=1)
flags.DEFINE_integer("give_up_after", None, "Skip later tasks after so many failures in a row.", lower_bound=1)
flags.DEFINE_string("without", "", f"An ablation: evaluate without some of {', '.join(in_process.PARTS)}.")
common_flags.define_search_numbers()
flags.DEFINE_bool("plots", True, "Plot coverage against size, and the learning curves.")
common_flags.define_limits(60.0)  # Those of the test tasks. Training has the same memory.
common_flags.define_recipe(skip=("time_limit", "memory_limit"))


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


def _tasks() -> dict[str, list[str]]:
    """A later list for all domains replaces every earlier list."""
    tasks: dict[str, list[str]] = {}
    for entry in FLAGS.tasks:
        domain, _, names = entry.rpartition(":")
        tasks = {**tasks, domain: _names(names)} if domain else {"": _names(names)}
    return tasks


def _steps() -> dict[str, int]:
    steps = {}
    for entry in FLAGS.domain_steps:
        domain, _, count = entry.rpartition(":")
        if not (domain and count.isdecimal() and int(count)):
            raise InputError(f"domain_steps={entry}: expected a domain and a count, as in ferry:5000")
        steps[domain] = int(count)
    return steps


def main(argv: Sequence[str]) -> int:
    program.arguments(argv)
    protocol = suite.Protocol(
        recipe={name: value for name, value in common_flags.recipe(minutes=10.0).items() if name != "time_limit"},
        steps=_steps(),
        limits=common_flags.values("time_limit", "memory_limit", "search"),
        columns=_names(FLAGS.columns),
        without=_names(FLAGS.without),
        search_options=common_flags.search_numbers(),
        **common_flags.values("pretrained", "policy_evaluations", "give_up_after"),
    )
    root = pathlib.Path(FLAGS.root)
    domains = suites.find_domains(root, _names(FLAGS.domains), _tasks())
    with buckets.owned(FLAGS.workdir) as workdir:
        run = suite.Suite(root, domains, workdir, protocol)
        results = run.run(FLAGS.processes)
        print(suite.table(results))
        if FLAGS.plots and not (run.errors or run.crashes):
            from gnnattn.experiments.benchmarking import (
                suite_plots,  # It loads matplotlib, which --help should not wait for.
            )

            suite_plots.write(run.output, root, domains, results, {d.name: workdir / d.name for d in domains})
    if run.crashes:
        print(*run.errors, *run.crashes, sep="\n", file=sys.stderr)
        return program.CRASHED
    unread = [row["detail"] for rows in results.values() for row in rows if row["status"] == "bad_input"]
    program.refuse_bad_problems(dict.fromkeys([*run.errors, *unread]))
    return 0


if __name__ == "__main__":
    program.run(main)
