"""Times training and inference on the device that JAX has; on a CPU, on one core.

--output gets the columns case,ours_ms,peer_ms. Measurements that are not times of a step go to a file beside it,
whose name ends in _limits.csv.
"""

import os
import pathlib

from absl import flags
from gnnattn.experiments import cli

from gnnattn.runtime import files


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(values, output="The CSV file to write.")
    cli.define(values, "peer", False, "Time pymimir-rgnn too; it needs the `peer` extra.")
    cli.define(values, "limits", True, "Also measure padding, start-up, compilations and growth with size.")
    cli.define(values, "turns", 5, "How many times each side takes its turn of ten calls.", lower_bound=1)


def main(values: flags.FlagValues) -> None:
    files.check_output(values.output)
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    if hasattr(os, "sched_setaffinity"):  # Before JAX sizes its thread pools.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    from gnnattn.benchmarks import limits, speed

    timings = speed.compare(with_peer=values.peer, turns=values.turns)
    files.write_csv(values.output, speed.Timing._fields, (timing.row() for timing in timings))
    for case, ours, peer in timings:
        print(f"{case:32} {ours:9.2f} ms" + (f"   peer {peer:7.2f} ms   {peer / ours:4.1f} times" if peer else ""))
    if values.limits:
        measures = [limits.Measure("matmul_peak", speed.matmul_gflops(), "GFLOP/s"), *limits.measure_all()]
        path = pathlib.Path(values.output)
        rows = ({**found._asdict(), "value": round(found.value, 2)} for found in measures)
        files.write_csv(path.with_name(f"{path.stem}_limits.csv"), limits.Measure._fields, rows)
        for name, value, unit in measures:
            print(f"{name:40} {value:9.2f} {unit}")


if __name__ == "__main__":
    cli.run("benchmark")
