"""Prints the versions, devices, back end and planner, checks a training step against the CPU's, and times it.

Exits 1 if something is wrong.
"""

from absl import flags
from gnnattn.experiments import cli

from gnnattn.benchmarks import doctor


def define_flags(values: flags.FlagValues) -> None:
    """It has none of its own."""


def main(values: flags.FlagValues) -> int:
    faults = 0
    for topic, text, fault in doctor.examine():
        print(f"{topic:9} {'FAULT: ' * fault}{text}", flush=True)
        faults += fault
    print("something is wrong: see FAULT above" if faults else "all is well")
    return int(faults > 0)


if __name__ == "__main__":
    cli.run("doctor")
