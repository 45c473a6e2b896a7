"""Prints the versions, devices, back end and planner, and checks a training step and an episode against the CPU's.

usage: gnnattn doctor

Exits 1 if something is wrong.
"""

from collections.abc import Sequence

from gnnattn.experiments import program
from gnnattn.experiments.benchmarking import doctor


def main(argv: Sequence[str]) -> int:
    program.arguments(argv)
    return int(doctor.report() > 0)


if __name__ == "__main__":
    program.run(main)
