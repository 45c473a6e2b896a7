"""Checks a plan against the PDDL. Exits 0 with its cost, or 3 with the first step that fails and the cause.

usage: gnnattn validate --domain=D --problem=P --plan_file=F
"""

from collections.abc import Sequence

from absl import flags

from gnnattn import pddl
from gnnattn.experiments import common_flags, program
from gnnattn.plans import solution, validation

FLAGS = flags.FLAGS
common_flags.define_required(domain="The domain file.", problem="The problem file.", plan_file="The plan to check.")


def main(argv: Sequence[str]) -> int:
    program.arguments(argv)
    domain = pddl.read_domain(FLAGS.domain)
    replay, place = validation.validate(domain, pddl.read_problem(FLAGS.problem, domain), FLAGS.plan_file)
    if replay.valid:
        print(f"{place}: valid: {len(replay.steps)} steps, {solution.cost_text(replay.cost, replay.metric)}")
        return 0
    print(f"{place}: invalid: {replay.flaw}")
    return program.NO_PLAN


if __name__ == "__main__":
    program.run(main)
