"""Solves many problems, each under a time and a memory limit, and writes a row for each.

usage: gnnattn evaluate [--model=M] --domain=D --problems=P --output=F.csv
"""

from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn.experiments import common_flags, program
from gnnattn.runtime import outputs

FLAGS = flags.FLAGS
common_flags.define_required(
    domain=common_flags.DOMAIN,
    problems=common_flags.PROBLEMS,
    output="The CSV file to write.",
)
flags.DEFINE_string("model", None, common_flags.OPTIONAL_MODEL)
flags.DEFINE_string("plan_dir", None, "A folder for the plans.")
flags.DEFINE_bool("fresh", False, "Give each problem a new process with no compilation cache.")
flags.DEFINE_integer("processes", None, "How many problems to solve at once; by default one a core.", lower_bound=1)
common_flags.define_search()


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    outputs.check_harmless(FLAGS.output, *program.own_files())
    model = common_flags.optional_model()
    options = common_flags.values("output", "plan_dir", "fresh", "processes") | common_flags.search_options()
    solutions = [found.solution for found in gnnattn.evaluate(model, FLAGS.domain, FLAGS.problems, **options)]
    solved = sum(solution.solved for solution in solutions)
    print(f"solved {solved} of {len(solutions)}; the rows are in {FLAGS.output}")
    program.refuse_bad_problems(solution.detail for solution in solutions if solution.status == "bad_input")


if __name__ == "__main__":
    program.run(main)
