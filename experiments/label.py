"""Expands small problems for exact costs to go, and stores the labels for `train --dataset`."""

from absl import flags
from gnnattn.experiments import cli

from gnnattn import pddl
from gnnattn.labelling import curriculum, dataset
from gnnattn.labelling.sources import LabelOptions
from gnnattn.runtime import files


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(
        values, domain="The domain file.", problems="Files, folders or globs.", output="The dataset's folder."
    )
    cli.define(values, "summary", None, "A CSV file with a row for each problem.")
    cli.define_limits(values, 300.0)
    cli.define_fields(values, LabelOptions)


def main(values: flags.FlagValues) -> None:
    limits = {"time_limit": values.time_limit, "memory_limit": values.memory_limit, **cli.given(values, LabelOptions)}
    if values.summary:
        pddl.read_domain(values.domain)  # A fault in the domain comes first, as it may explain the others.
        files.check_output(values.summary, values.domain, *pddl.find_problems(values.problems))
    results = curriculum.label(values.domain, values.problems, values.output, **limits)
    if values.summary:
        files.write_csv(values.summary, dataset.SUMMARY_COLUMNS, map(dataset.summary_row, results))
    print(f"labelled {sum(bool(result.labels) for result in results)} of {len(results)} problems in {values.output}")
    cli.refuse_bad_problems(result.detail for result in results if result.status == "bad_input")


if __name__ == "__main__":
    cli.run("label")
