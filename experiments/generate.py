"""Writes domain.pddl and seeded problems of a bundled domain.

usage: gnnattn generate --family=blocks --sizes=4,5,6 --output=DIR
"""

from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn.experiments import common_flags, program
from gnnattn.generators import FAMILIES

FLAGS = flags.FLAGS
common_flags.define_required(
    family=f"One of: {', '.join(FAMILIES)}.", sizes="Sizes, such as 4,5,6.", output="The folder to write."
)
flags.DEFINE_integer("count", 1, "Problems of each size.")
flags.DEFINE_integer("seed", 0, "Fixes the problems.", lower_bound=0)


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    try:
        sizes = [int(size) for size in FLAGS.sizes.split(",")]
    except ValueError:
        raise gnnattn.InputError(f"--sizes={FLAGS.sizes}: expected whole numbers, such as 4,5,6") from None
    paths = gnnattn.generate(FLAGS.family, sizes, FLAGS.count, FLAGS.output, seed=FLAGS.seed)
    print(f"wrote domain.pddl and {len(paths)} problems to {FLAGS.output}")


if __name__ == "__main__":
    program.run(main)
