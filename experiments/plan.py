"""Solves one problem and writes its plan. Exits 3 if it finds none."""

import pathlib
import sys

from absl import flags
from gnnattn.experiments import cli

from gnnattn.inference import coverage
from gnnattn.runtime import files


def define_flags(values: flags.FlagValues) -> None:
    cli.define_search(values)
    cli.define_required(
        values,
        problem="The problem file.",
        plan_file="The file to write.",
    )


def main(values: flags.FlagValues) -> int:
    files.check_output(values.plan_file, values.domain, values.problem, values.model)
    paths = [pathlib.Path(values.problem)]
    (outcome,) = coverage.outcomes(values.model, values.domain, paths, **cli.search_options(values))
    solution = outcome.solution
    cli.refuse_bad_problems([solution.detail] if solution.status == "bad_input" else [])
    if not solution.solved:
        print(f"{values.problem}: no plan found: {solution.summary()}", file=sys.stderr)
        return cli.NO_PLAN
    files.write_atomically(values.plan_file, solution.plan_text())
    print(solution.summary())
    return 0


if __name__ == "__main__":
    cli.run("plan")
