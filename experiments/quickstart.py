"""Trains the attention model on Blocks problems with 3 to 6 blocks, then solves some with 18 to 30."""

import pathlib

from absl import flags
from gnnattn.experiments import cli

import gnnattn


def define_flags(values: flags.FlagValues) -> None:
    cli.define(values, "workdir", "runs/quickstart", "The folder for the problems, the model and the plans.")
    cli.define(values, "steps", 1500, "Training steps.")


def main(values: flags.FlagValues) -> int:
    folder = pathlib.Path(values.workdir)
    small = gnnattn.generate("blocks", [3, 4, 5, 6], 6, folder / "train")
    medium = gnnattn.generate("blocks", [12], 6, folder / "validation", seed=1)
    large = gnnattn.generate("blocks", [18, 24, 30], 2, folder / "test", seed=2)
    domain = folder / "train" / "domain.pddl"
    model = gnnattn.train(domain, small, folder / "model", validation=medium, preset="attention", steps=values.steps)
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
    return 0 if solved else cli.NO_PLAN


if __name__ == "__main__":
    cli.run("quickstart")
