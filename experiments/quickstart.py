"""Trains the attention model on Blocks problems with 3 to 6 blocks, then solves some with 18 to 30.

usage: gnnattn quickstart
"""

import pathlib
from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn.experiments import planner, program

FLAGS = flags.FLAGS
flags.DEFINE_string("workdir", "runs/quickstart", "The folder for the problems, the model and the plans.")
flags.DEFINE_integer("steps", 1500, "Training steps.")


def main(argv: Sequence[str]) -> int:
    program.arguments(argv)
    folder = pathlib.Path(FLAGS.workdir)
    small = gnnattn.generate("blocks", [3, 4, 5, 6], 6, folder / "train")
    medium = gnnattn.generate("blocks", [12], 6, folder / "validation", seed=1)
    large = gnnattn.generate("blocks", [18, 24, 30], 2, folder / "test", seed=2)
    domain = folder / "train" / "domain.pddl"
    model = gnnattn.train(domain, small, folder / "model", validation=medium, preset="attention", steps=FLAGS.steps)
    results = gnnattn.evaluate(
        model, domain, large, output=folder / "results.csv", plan_dir=folder / "plans", time_limit=15
    )
    line = "{:20} {:>6}  {:12} {:>11} {:>11} {:>8}".format
    print("\n" + line("problem", "blocks", "status", "plan length", "evaluations", "seconds"))
    for result in results:
        row = {name: "" if value is None else value for name, value in result.row().items()}
        cells = (row[name] for name in ("objects", "status", "plan_length", "evaluations", "seconds"))
        print(line(pathlib.Path(result.problem).name, *cells))
    solved = sum(result.solution.solved for result in results)
    print(f"\nSolved {solved} of {len(results)}. The model and the plans are in {folder}.")
    return 0 if solved else planner.exit_status(*(result.solution for result in results))


if __name__ == "__main__":
    program.run(main)
