"""Checks a plan against the PDDL. Exits 0 with its cost, or 3 with the first step that fails and the cause.

usage: gnnattn validate --domain=D --problem=P --plan_file=F
"""

from collections.abc import Sequence

from absl import flags
from gnnattn.experiments import common_flags, program

from gnnattn import pddl
from gnnattn.planning import validation

FLAGS = flags.FLAGS
common_flags.define_required(domain="The domain file.", problem="The problem file.", plan_file="The plan to check.")


def main(argv: Sequence[str]) -> int:
    program.arguments(argv)
    domain = pddl.read_domain(FLAGS.domain)
    problem, lines = pddl.read_problem(FLAGS.problem, domain), plan_files.read_plan(FLAGS.plan_file)
    outcome = interpreter.replay(domain, problem, [line.action for line in lines])
    if not (flaw := outcome.flaw):
        print(f"{FLAGS.plan_file}: valid: {len(lines)} steps, cost {outcome.cost:.10g}")
        return 0
    place = "" if flaw.cause == "goal" else f":{lines[flaw.step].number}"
    print(f"{FLAGS.plan_file}{place}: invalid: {flaw}")
    return program.NO_PLAN


if __name__ == "__main__":
    program.run(main)
