"""Times training and inference on the device that JAX has; on a CPU, on one core.

usage: gnnattn benchmark --output=F.csv

--output gets the columns case,ours_ms,peer_ms. Measurements that are not times of a step go to a file beside it,
whose name ends in _limits.csv. The other parts write only --output, with the columns measure,value,unit:

  --part=environment  the environment's steps a second, and its growth with size
  --part=accelerator  `doctor`; training steps and the environment at each of --sizes; and a real `train`, on every core
"""

import os
import pathlib
from collections.abc import Sequence

from absl import flags

from gnnattn import pddl
from gnnattn.experiments import common_flags, program
from gnnattn.experiments.benchmarking import doctor
from gnnattn.runtime import cores, csv_files, outputs, streams

FLAGS = flags.FLAGS
common_flags.define_required(output="The CSV file to write.")
flags.DEFINE_bool("peer", False, "Time pymimir-rgnn too; it needs the `peer` extra.")
flags.DEFINE_bool("limits", True, "Also measure padding, start-up, compilations and growth with size.")
flags.DEFINE_integer("turns", 5, "How many times each side takes its turn of ten calls.", lower_bound=1)
flags.DEFINE_enum("part", "core", ["core", "environment", "accelerator"], "What to measure.")
flags.DEFINE_list("sizes", ["64", "1024", "16384"], "With --part=accelerator, the numbers of states.")
flags.register_validator("sizes", lambda sizes: all(s.isdecimal() and int(s) for s in sizes), "expected whole numbers")
flags.DEFINE_float("train_minutes", 1.5, "With --part=accelerator, how long to train; 0 skips it.", lower_bound=0)
flags.DEFINE_string("domain", None, "With --problems, what to train on there; by default generated Blocks.")
flags.DEFINE_string("problems", None, common_flags.PROBLEMS)
flags.register_multi_flags_validator(
    ["domain", "problems"], lambda given: bool(given["domain"]) == bool(given["problems"]), "give both, or neither"
)
flags.DEFINE_string("pddlgym", None, "With --part=environment, a Python that has PDDLGym, to time that too.")
common_flags.define_backend()


def _measure(output: pathlib.Path, beside: pathlib.Path, available: Sequence[int]) -> None:
    from gnnattn.experiments.benchmarking import limits, speed

    timings, measures = speed.compare(with_peer=FLAGS.peer, turns=FLAGS.turns, backend=FLAGS.backend)
    csv_files.write(output, speed.Timing._fields, (timing.row() for timing in timings))
    for case, ours, peer in timings:
        print(f"{case:32} {ours:9.2f} ms" + (f"   peer {peer:7.2f} ms   {peer / ours:4.1f} times" if peer else ""))
    if FLAGS.limits:
        measures = [*measures, *limits.measure_all(FLAGS.backend, available)]
        csv_files.write(beside, speed.Measure._fields, ({**m._asdict(), "value": round(m.value, 2)} for m in measures))
    for name, value, unit in measures:
        print(f"{name:40} {value:9.2f} {unit}")


def _measure_part(output: pathlib.Path) -> None:
    from gnnattn.experiments.benchmarking import accelerator, environment, real_run, speed

    if FLAGS.part == "environment":
        measures = environment.measure_all(FLAGS.backend, FLAGS.pddlgym)
    else:
        sizes = [int(size) for size in FLAGS.sizes]
        run = real_run.Request(FLAGS.train_minutes, FLAGS.domain, FLAGS.problems) if FLAGS.train_minutes else None
        measures = accelerator.measure_all(sizes, with_peer=FLAGS.peer, backend=FLAGS.backend, run=run)
    with csv_files.growing(output, speed.Measure._fields) as add:
        for measure in measures:
            add({**measure._asdict(), "value": round(measure.value, 2)})
            print(f"{measure.measure:40} {measure.value:12.2f} {measure.unit}", flush=True)


def main(argv: Sequence[str]) -> int:
    program.arguments(argv)
    inputs = [FLAGS.domain, *pddl.find_problems(FLAGS.problems)] if FLAGS.domain else []
    outputs.check(FLAGS.output, *inputs, *program.own_files())
    output = pathlib.Path(FLAGS.output)
    beside = output if streams.is_stream(output) else output.with_name(f"{output.stem}_limits.csv")
    if FLAGS.limits and FLAGS.part == "core":
        outputs.check(beside, *program.own_files())
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    available = cores.available() if hasattr(os, "sched_setaffinity") else []  # To pin a process to.
    if FLAGS.part == "accelerator":
        if doctor.report():
            return 1
    elif available:  # Before JAX sizes its thread pools.
        os.sched_setaffinity(0, available[:1])
    if FLAGS.part == "core":
        _measure(output, beside, available)
    else:
        _measure_part(output)
    return 0


if __name__ == "__main__":
    program.run(main)
