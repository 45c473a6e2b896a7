"""Prints the versions, devices, back end and planner, checks a training step against the CPU's, and times it.

usage: gnnattn doctor

Exits 1 if something is wrong.
"""

from collections.abc import Sequence

from gnnattn.experiments import program

from gnnattn.benchmarks import doctor


def main(argv: Sequence[str]) -> int:
    program.arguments(argv)
    faults = 0
    for topic, text, fault in doctor.examine():
        print(f"{topic:9} {'FAULT: ' * fault}{text}", flush=True)
        faults += fault
    print("something is wrong: see FAULT above" if faults else "all is well")
    return int(faults > 0)


if __name__ == "__main__":
    program.run(main)
