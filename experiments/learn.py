"""The IPC learning track's learner. It writes the model DK.1, and a new number for each better one.

The run's work folder is DK-run, so the same command resumes. Flags of `train` may follow.
"""

import pathlib

from absl import flags
from gnnattn.experiments import cli, train

import gnnattn
from gnnattn.runtime import files

ARGUMENTS = "DK", "DOMAIN", "TASK..."


def define_flags(values: flags.FlagValues) -> None:
    train.define_recipe(values)


def main(values: flags.FlagValues, prefix: str, domain: str, *tasks: str) -> None:
    files.check_output(f"{prefix}.1", domain, *tasks)

    def publish(model: "gnnattn.Model") -> None:
        last = files.last_number(prefix)
        if not last or pathlib.Path(f"{prefix}.{last}").read_bytes() != model.to_bytes():
            model.save(f"{prefix}.{last + 1}")
            print(f"the best model is {prefix}.{last + 1}", flush=True)

    options = {"on_best": publish, "started": cli.start_time(), "progress_bar": False, **train.timed_recipe(values)}
    publish(gnnattn.train(domain, [*map(pathlib.Path, tasks)], f"{prefix}-run", **options))  # type: ignore[arg-type]


if __name__ == "__main__":
    cli.run("learn")
