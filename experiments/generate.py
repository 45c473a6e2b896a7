"""Writes domain.pddl and seeded problems of a bundled domain."""

from absl import flags
from gnnattn.experiments import cli

import gnnattn
from gnnattn.generators import FAMILIES


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(
        values, family=f"One of: {', '.join(FAMILIES)}.", sizes="Sizes, such as 4,5,6.", output="The folder to write."
    )
    cli.define(values, "count", 1, "Problems of each size.")
    cli.define(values, "seed", 0, "Fixes the problems.", lower_bound=0)


def main(values: flags.FlagValues) -> None:
    try:
        sizes = [int(size) for size in values.sizes.split(",")]
    except ValueError:
        raise gnnattn.InputError(f"--sizes={values.sizes}: expected whole numbers, such as 4,5,6") from None
    paths = gnnattn.generate(values.family, sizes, values.count, values.output, seed=values.seed)
    print(f"wrote domain.pddl and {len(paths)} problems to {values.output}")


if __name__ == "__main__":
    cli.run("generate")
