"""Labels small problems and trains a model on them. Run the same command again to resume."""

import os

from absl import flags
from gnnattn.experiments import cli

import gnnattn
from gnnattn.runtime.workdir import MODEL_FILE

_MINUTES = 10.0


def define_recipe(values: flags.FlagValues) -> None:
    """The flags that say how to train, whatever the domain."""
    from gnnattn.training.settings import Settings

    text = "The model, which its own flags change. By default that of --init, or else `default`."
    cli.define_choice(values, "preset", None, gnnattn.PRESETS, text)
    cli.define(values, "init", None, "The model to start from: a work folder, a file, or pretrained:SUITE/DOMAIN.")
    cli.define_fields(values, Settings)
    cli.define_fields(values, gnnattn.Config, defaults=False)


def recipe(values: flags.FlagValues) -> dict[str, object]:
    from gnnattn.training.settings import Settings

    return {"preset": values.preset, "init": values.init, **cli.given(values, Settings, gnnattn.Config)}


def timed_recipe(values: flags.FlagValues) -> dict[str, object]:
    """`recipe`, which unless it says otherwise takes ten minutes."""
    return ({} if values.steps else {"max_minutes": _MINUTES}) | recipe(values)


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(
        values, domain="The domain file.", problems="Files, folders or globs.", workdir="The folder for the run."
    )
    cli.define(values, "validation", None, "Problems to choose the model on; by default the largest of --problems.")
    cli.define(values, "dataset", None, "A folder of labels to use and add to.")
    cli.define(values, "plans", None, "A folder of plans to learn from too; that of p01.pddl is named p01.plan.")
    cli.define(values, "distributed", False, "Join the other hosts of a Slurm job or TPU slice, which JAX detects.")
    cli.define(values, "coordinator", None, "HOST:PORT of process 0, to join hosts without detection.")
    cli.define(values, "num_processes", None, "With --coordinator, how many processes there are.", int, lower_bound=1)
    cli.define(values, "process_id", None, "With --coordinator, this one's number.", int, lower_bound=0)
    define_recipe(values)


def main(values: flags.FlagValues) -> None:
    from gnnattn.training import devices

    if values.distributed or values.coordinator:
        devices.join(values.coordinator, values.num_processes, values.process_id)
    elif values.num_processes is not None or values.process_id is not None:
        raise gnnattn.InputError("--num_processes and --process_id need --coordinator or --distributed")
    gnnattn.train(
        values.domain,
        values.problems,
        values.workdir,
        validation=values.validation,
        dataset=values.dataset,
        plans=values.plans,
        started=cli.start_time(),
        **recipe(values),  # type: ignore[arg-type]
    )
    if devices.is_writer():
        print(f"the best model is {os.path.join(values.workdir, MODEL_FILE)}")


if __name__ == "__main__":
    cli.run("train")
