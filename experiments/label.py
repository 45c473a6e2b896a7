"""Expands small problems for exact costs to go, and stores the labels for `train --dataset`.

usage: gnnattn label --domain=D --problems=P --output=DIR

The summary has the columns problem,states,initial_cost,status,examples,detail. The cost is `inf` for an unsolvable
problem and blank for one without labels. The status is expanded, planned, state_limit, time_limit, memory_limit,
unsolvable, unsupported, crashed or bad_input. A problem that hangs is stopped 5 s after its time, and with --planner
the planner gets the limit again.
"""

from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn import pddl
from gnnattn.data.labels import Labelled
from gnnattn.experiments import common_flags, program
from gnnattn.runtime import csv_files, outputs
from gnnattn.teaching.sources import LabelOptions

FLAGS = flags.FLAGS
common_flags.define_required(domain=common_flags.DOMAIN, problems=common_flags.PROBLEMS, output="The dataset's folder.")
flags.DEFINE_string("summary", None, "A CSV file with a row for each problem.")
common_flags.define_limits(300.0)
common_flags.define_fields(LabelOptions)
_COLUMNS = ("problem", "states", "initial_cost", "status", "examples", "detail")


def _row(result: Labelled) -> dict[str, object]:
    return {**vars(result), "examples": sum(len(found.action_counts) for found in result.labels)}


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    limits = common_flags.values("time_limit", "memory_limit") | common_flags.given(LabelOptions)
    if FLAGS.summary:
        pddl.read_domain(FLAGS.domain)  # A fault in the domain comes first, as it may explain the others.
        outputs.check(FLAGS.summary, FLAGS.domain, *pddl.find_problems(FLAGS.problems), *program.own_files())
    results = gnnattn.label(FLAGS.domain, FLAGS.problems, FLAGS.output, **limits)
    if FLAGS.summary:
        csv_files.write(FLAGS.summary, _COLUMNS, map(_row, results))
    print(f"labelled {sum(bool(result.labels) for result in results)} of {len(results)} problems in {FLAGS.output}")
    program.refuse_bad_problems(result.detail for result in results if result.status == "bad_input")


if __name__ == "__main__":
    program.run(main)
