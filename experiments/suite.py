"""Trains and evaluates every domain of a benchmark with one recipe. Run the same command again to resume.

By default each domain gets 10 minutes of one core, and each test task 60 s and 8 GB in a new process.
"""

import pathlib

from absl import flags
from gnnattn.experiments import cli, train

from gnnattn.benchmarks import suite
from gnnattn.runtime import buckets


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(
        values, root="A folder of domains, laid out as KR 2022 or IPC 2023.", workdir="For the results."
    )
    cli.define(values, "domains", "", "The domains to run, such as ferry,rovers; by default all.")
    cli.define(values, "processes", None, "How many cores to use; by default all.", int, lower_bound=1)
    cli.define(values, "search", None, "The search for the test tasks; by default the model's own.")
    cli.define(values, "give_up_after", None, "Skip larger tasks after so many failures in a row.", int, lower_bound=1)
    cli.define(values, "without", "", f"An ablation: evaluate without some of {', '.join(suite.PARTS)}.")
    train.define_recipe(values)
    del values.time_limit, values.memory_limit  # Here they are the test tasks' limits; training has the same memory.
    cli.define_limits(values, 60.0)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def main(values: flags.FlagValues) -> None:
    recipe = {name: value for name, value in train.timed_recipe(values).items() if name != "time_limit"}
    limits = {name: values[name].value for name in ("time_limit", "memory_limit", "search")}
    domains, without = _names(values.domains), _names(values.without)
    with buckets.owned(values.workdir) as workdir:
        run = suite.Suite(pathlib.Path(values.root), workdir, recipe, limits, values.give_up_after, without)
        rows = run.run(domains, values.processes)
    print(suite.table(rows))
    cli.refuse_bad_problems([*run.errors, *(row["detail"] for row in rows if row["status"] == "bad_input")])


if __name__ == "__main__":
    cli.run("suite")
