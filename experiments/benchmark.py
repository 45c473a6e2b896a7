"""Times training and inference on the device that JAX has; on a CPU, on one core.

--output gets the columns case,ours_ms,peer_ms. Measurements that are not times of a step go to a file beside it,
whose name ends in _limits.csv. With --against, it gets measure,case,ours,theirs,ratio instead.
"""

import os
import pathlib

from absl import flags
from gnnattn.experiments import cli

from gnnattn.native import BACKENDS
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(values, output="The CSV file to write.")
    cli.define(values, "peer", False, "Time pymimir-rgnn too; it needs the `peer` extra.")
    cli.define(values, "limits", True, "Also measure padding, start-up, compilations and growth with size.")
    cli.define(values, "turns", 5, "How many times each side takes its turn of ten calls.", lower_bound=1)
    cli.define_choice(values, "backend", "auto", BACKENDS, "What runs the network; auto is native where that can.")
    cli.define(values, "against", None, "A Python that has another release: compare with that, on --cases.")
    cli.define(values, "cases", None, "For --against, a file such as experiments/against.toml.")
    cli.define(values, "root", ".", "The folder of suites that the cases are in.")


def _against_release(values: flags.FlagValues) -> None:
    from gnnattn.benchmarks import releases

    if not values.cases:
        raise InputError("--against needs --cases")
    with files.growing_csv(values.output, releases.Comparison._fields) as add:
        for row in releases.compare(values.against, pathlib.Path(values.cases), pathlib.Path(values.root)):
            add({name: round(x, 3) if isinstance(x, float) else x for name, x in row._asdict().items()})
            print(f"{row.measure:21} {row.case:44} {row.ours:9.2f} {row.theirs:9.2f} {row.ratio:6.1f} times")


def _steps_and_limits(values: flags.FlagValues) -> None:
    from gnnattn.benchmarks import limits, speed

    timings, shares = speed.compare(with_peer=values.peer, turns=values.turns, backend=values.backend)
    files.write_csv(values.output, speed.Timing._fields, (timing.row() for timing in timings))
    for case, ours, peer in timings:
        print(f"{case:32} {ours:9.2f} ms" + (f"   peer {peer:7.2f} ms   {peer / ours:4.1f} times" if peer else ""))
    measures = [*shares, *(limits.measure_all(values.backend) if values.limits else ())]
    if values.limits:
        path = pathlib.Path(values.output)
        beside = path if files.is_stream(path) else path.with_name(f"{path.stem}_limits.csv")
        files.write_csv(beside, speed.Measure._fields, ({**m._asdict(), "value": round(m.value, 2)} for m in measures))
    for name, value, unit in measures:
        print(f"{name:40} {value:9.2f} {unit}")


def main(values: flags.FlagValues) -> None:
    files.check_output(values.output, *filter(None, [values.cases]))
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    if hasattr(os, "sched_setaffinity"):  # Before JAX sizes its thread pools.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    (_against_release if values.against else _steps_and_limits)(values)


if __name__ == "__main__":
    cli.run("benchmark")
