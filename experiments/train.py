"""Trains a model on some problems. Run the same command again to resume.

usage: gnnattn train --domain=D --problems=P --workdir=W
"""

import os
import time
from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn.experiments import common_flags, program
from gnnattn.runtime.workdir import MODEL_FILE

FLAGS = flags.FLAGS
common_flags.define_required(domain=common_flags.DOMAIN, problems=common_flags.PROBLEMS, workdir="The run's folder.")
flags.DEFINE_string("validation", None, "Problems to report on; by default the largest of --problems.")
flags.DEFINE_string("dataset", None, "A folder of labels to use and add to.")
flags.DEFINE_string("plans", None, "A folder of plans to learn from too; that of p01.pddl is named p01.plan.")
flags.DEFINE_bool("distributed", False, "Join the other hosts of a Slurm job or TPU slice, which JAX detects.")
flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0, to join hosts without detection.")
flags.DEFINE_integer("num_processes", None, "With --coordinator, how many processes there are.", lower_bound=1)
flags.DEFINE_integer("process_id", None, "With --coordinator, this one's number.", lower_bound=0)
common_flags.define_recipe()


def main(argv: Sequence[str]) -> None:
    started = time.monotonic()
    program.arguments(argv)
    from gnnattn.experiments import cluster  # These load JAX, which --help should not wait for.
    from gnnattn.training import devices

    if FLAGS.distributed or FLAGS.coordinator:
        cluster.join(FLAGS.coordinator, FLAGS.num_processes, FLAGS.process_id)
    elif FLAGS.num_processes is not None or FLAGS.process_id is not None:
        raise gnnattn.InputError("--num_processes and --process_id need --coordinator or --distributed")
    options = common_flags.values("validation", "dataset", "plans") | common_flags.recipe()
    gnnattn.train(FLAGS.domain, FLAGS.problems, FLAGS.workdir, started=started, **options)
    if devices.is_writer():
        print(f"the model is {os.path.join(FLAGS.workdir, MODEL_FILE)}")


if __name__ == "__main__":
    program.run(main)
