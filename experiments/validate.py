"""Checks a plan against the PDDL. Exits 0 with its cost, or 3 with the first step that fails and the cause."""

from absl import flags
from gnnattn.experiments import cli

from gnnattn import pddl
from gnnattn.pddl import plan_files
from gnnattn.planning import interpreter


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(values, domain="The domain file.", problem="The problem file.", plan_file="The plan to check.")


def main(values: flags.FlagValues) -> int:
    domain = pddl.read_domain(values.domain)
    problem, lines = pddl.read_problem(values.problem, domain), plan_files.read_plan(values.plan_file)
    outcome = interpreter.replay(domain, problem, [line.action for line in lines])
    if not (flaw := outcome.flaw):
        print(f"{values.plan_file}: valid: {len(lines)} steps, cost {outcome.cost:.10g}")
        return 0
    place = "" if flaw.cause == "goal" else f":{lines[flaw.step].number}"
    print(f"{values.plan_file}{place}: invalid: {flaw}")
    return cli.NO_PLAN


if __name__ == "__main__":
    cli.run("validate")
