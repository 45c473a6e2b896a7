"""Times training and inference on the device that JAX has; on a CPU, on one core.

usage: gnnattn benchmark --output=F.csv

--output gets the columns case,ours_ms,peer_ms. Measurements that are not times of a step go to a file beside it,
whose name ends in _limits.csv.
"""

import os
import pathlib
from collections.abc import Sequence

from absl import flags
from gnnattn.experiments import common_flags, program

from gnnattn.runtime import csv_files, outputs, streams

FLAGS = flags.FLAGS
common_flags.define_required(output="The CSV file to write.")
flags.DEFINE_bool("peer", False, "Time pymimir-rgnn too; it needs the `peer` extra.")
flags.DEFINE_bool("limits", True, "Also measure padding, start-up, compilations and growth with size.")
flags.DEFINE_integer("turns", 5, "How many times each side takes its turn of ten calls.", lower_bound=1)
common_flags.define_backend()


def _measure(output: pathlib.Path, beside: pathlib.Path, cores: Sequence[int]) -> None:
    from gnnattn.benchmarks import limits, speed

    timings, measures = speed.compare(with_peer=FLAGS.peer, turns=FLAGS.turns, backend=FLAGS.backend)
    csv_files.write(output, speed.Timing._fields, (timing.row() for timing in timings))
    for case, ours, peer in timings:
        print(f"{case:32} {ours:9.2f} ms" + (f"   peer {peer:7.2f} ms   {peer / ours:4.1f} times" if peer else ""))
    if FLAGS.limits:
        measures = [*measures, *limits.measure_all(FLAGS.backend, cores)]
        csv_files.write(beside, speed.Measure._fields, ({**m._asdict(), "value": round(m.value, 2)} for m in measures))
    for name, value, unit in measures:
        print(f"{name:40} {value:9.2f} {unit}")


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    outputs.check(FLAGS.output, *program.own_files())
    output = pathlib.Path(FLAGS.output)
    beside = output if streams.is_stream(output) else output.with_name(f"{output.stem}_limits.csv")
    if FLAGS.limits:
        outputs.check(beside, *program.own_files())
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if cores:  # Before JAX sizes its thread pools.
        os.sched_setaffinity(0, cores[:1])
    _measure(output, beside, cores)


if __name__ == "__main__":
    program.run(main)
