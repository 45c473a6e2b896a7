"""Solves many problems, each under a time and a memory limit, and writes a row for each."""

from absl import flags
from gnnattn.experiments import cli

import gnnattn


def define_flags(values: flags.FlagValues) -> None:
    cli.define_model(values)
    cli.define_search(values)
    cli.define_required(
        values,
        problems="Files, folders or globs.",
        output="The CSV file to write.",
    )
    cli.define(values, "plan_dir", None, "A folder for the plans.")
    cli.define(values, "fresh", False, "Give each problem a new process with no compilation cache.")


def main(values: flags.FlagValues) -> None:
    options = {
        "output": values.output,
        "plan_dir": values.plan_dir,
        "fresh": values.fresh,
        **cli.search_options(values),
    }
    solutions = [found.solution for found in gnnattn.evaluate(values.model, values.domain, values.problems, **options)]
    print(
        f"solved {sum(solution.solved for solution in solutions)} of {len(solutions)}; the rows are in {values.output}"
    )
    cli.refuse_bad_problems(solution.detail for solution in solutions if solution.status == "bad_input")


if __name__ == "__main__":
    cli.run("evaluate")
