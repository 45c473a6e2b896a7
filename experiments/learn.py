"""The IPC learning track's learner. It writes the model DK.1, and a new number after each validation.

usage: gnnattn learn DK DOMAIN TASK... [FLAGS of train]

The run's work folder is .DK-run, so the same command resumes.

The track allows no other name that begins with DK.
"""

import pathlib
import time
from collections.abc import Sequence

import gnnattn
from gnnattn.experiments import common_flags, numbered, program
from gnnattn.runtime import locks, outputs
from gnnattn.runtime.workdir import WorkFolder

common_flags.define_recipe()


def _work_folder(prefix: str) -> pathlib.Path:
    """It is hidden, since the track accepts no model if a name that begins with DK is anything but DK.N."""
    beside = pathlib.Path(f"{prefix}-run")
    hidden = beside.with_name(f".{beside.name}")
    if WorkFolder(beside).is_run and not hidden.exists():  # Release 0.2.0 kept it there.
        with locks.locked(beside, busy=f"{beside}: another run is using this folder"):
            beside.rename(hidden)
    return hidden


def main(argv: Sequence[str]) -> None:
    started = time.monotonic()
    prefix, domain, *tasks = program.arguments(argv, "DK", "DOMAIN", "TASK...")
    outputs.check(numbered.following(prefix))

    def publish(model: "gnnattn.Model") -> None:
        last = numbered.last(prefix)
        if not last or pathlib.Path(f"{prefix}.{last}").read_bytes() != model.to_bytes():
            model.save(f"{prefix}.{last + 1}")
            print(f"the newest model is {prefix}.{last + 1}", flush=True)

    options = {"on_best": publish, "started": started, "progress_bar": False, **common_flags.recipe(minutes=10.0)}
    publish(gnnattn.train(domain, [*map(pathlib.Path, tasks)], _work_folder(prefix), **options))


if __name__ == "__main__":
    program.run(main)
