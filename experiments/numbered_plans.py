"""The IPC learning track's planner. It writes PLAN.1, and with --anytime a new number for each cheaper plan.

DK is a file that `learn` wrote, or the prefix of those files for the last. Exits 3 if it finds no plan.
"""

import os

from absl import flags
from gnnattn.experiments import plan

from gnnattn.runtime import files

ARGUMENTS = "DK", "DOMAIN", "TASK", "PLAN"
_TRACK_SECONDS = 1800.0


def define_flags(values: flags.FlagValues) -> None:
    plan.define_options(values)
    values.set_default("time_limit", _TRACK_SECONDS)


def main(values: flags.FlagValues, model: str, domain: str, problem: str, prefix: str) -> int:
    if not os.path.exists(model) and (last := files.last_number(model)):
        model = f"{model}.{last}"
    return plan.Planning(values, model, domain, problem).write(lambda: f"{prefix}.{files.last_number(prefix) + 1}")
