"""Shows what a model attends to in a --problem, what its heads do on --problems, or the 1-WL floor of a --dataset.

usage: gnnattn inspect --domain=D --output=DIR FLAGS...
"""

import collections
import math
import pathlib
import re
from collections.abc import Sequence

from absl import flags

import gnnattn
from gnnattn import pddl
from gnnattn.analysis import attention_map, explain, figures, floor
from gnnattn.experiments import common_flags, program
from gnnattn.experiments.study import heads
from gnnattn.models.config import Config
from gnnattn.planning.task import Task
from gnnattn.plans import checking, neighbourhood
from gnnattn.runtime import csv_files, outputs
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.solving import in_process, tracing

FLAGS = flags.FLAGS
common_flags.define_required(domain="The domain file.", output="The folder for the tables and the picture.")
flags.DEFINE_string("model", None, "A work folder, a model file, or pretrained:SUITE/DOMAIN.")
flags.DEFINE_string("problem", None, "The problem whose initial state to look at.")
flags.DEFINE_string("plan_file", None, "Look at the state after some steps of this plan, or trace, instead.")
flags.DEFINE_alias("trace", "plan_file")
flags.DEFINE_integer("step", None, "How many steps of --plan_file to take; by default all.", lower_bound=0)
flags.DEFINE_string("objects", "", "Only the attention of these objects, joined by commas.")
flags.DEFINE_string("format", "png", f"The picture's format. One of: {', '.join(figures.FORMATS)}.")
flags.DEFINE_integer("seed", 0, "Fixes the noise, if the model has any.", lower_bound=0)
flags.DEFINE_string("problems", None, "Files, folders or globs, on which to measure each attention head.")
flags.DEFINE_string("dataset", None, "A folder from `label`, or a work folder.")
flags.DEFINE_string("preset", None, "For --dataset without --model; by default attention. The flags below change it.")
common_flags.define_fields(Config, defaults=False)


def main(argv: Sequence[str]) -> None:
    program.arguments(argv)
    changes = common_flags.given(Config)
    _check(changes.keys() - {"rounds"} | ({"preset"} if FLAGS.preset else set()))
    _check_outputs()
    model = gnnattn.load_model(FLAGS.model) if FLAGS.model else None
    if model and "rounds" in changes:
        model = model.with_rounds(changes["rounds"])
    if model and FLAGS.problem:
        _attention(model)
    if model and FLAGS.problems:
        _heads(model)
    if FLAGS.dataset:
        _floor(model or gnnattn.preset(FLAGS.preset or "attention", **changes))


def _check(settings: set[str]) -> None:
    if not (FLAGS.problem or FLAGS.problems or FLAGS.dataset):
        raise InputError("give --problem for attention, --problems for the heads, or --dataset for the 1-WL floor")
    needs = {"problem": "model", "problems": "model", "plan_file": "problem", "objects": "problem", "step": "plan_file"}
    for name, needed in needs.items():
        if FLAGS[name].value not in (None, "") and not FLAGS[needed].value:
            raise InputError(f"--{name} needs --{needed}")
    if FLAGS.model and settings:
        raise InputError(f"--{min(settings)} cannot go with --model, which has its own settings")
    figures.check_format(FLAGS.format)


def _check_outputs() -> None:
    inputs: list[PathLike] = [*filter(None, [FLAGS.domain, FLAGS.problem, FLAGS.plan_file]), *program.own_files()]
    inputs += pddl.find_problems(FLAGS.problems) if FLAGS.problems else []
    tables = ("attention", "roles", "entropy", "ablations", "floor", "confused")
    for name in (f"attention.{FLAGS.format}", *(f"{table}.csv" for table in tables)):
        outputs.check_harmless(pathlib.Path(FLAGS.output, name), *inputs)


def _task(model: gnnattn.Model, problem: str) -> Task:
    task = gnnattn.load_task(FLAGS.domain, problem)
    try:
        in_process.check(model, task.domain, None)
    except InputError as error:
        raise InputError(f"{FLAGS.model}: {error}") from None
    return task


def _state(task: Task) -> int:
    if not FLAGS.plan_file:
        return task.initial_state
    if tracing.is_trace(FLAGS.plan_file):
        return neighbourhood.states_along(task, tracing.read(task, FLAGS.plan_file, FLAGS.step))[-1]
    return checking.follow(task, FLAGS.plan_file, FLAGS.step)


def _attention(model: gnnattn.Model) -> None:
    task = _task(model, FLAGS.problem)
    state = _state(task)
    objects = [name.strip() for name in re.findall(r"\s*\(.*?\)|[^,]+", FLAGS.objects)]  # A pair has a comma.
    found = attention_map.attend(model, gnnattn.State.from_task(task, state, prune=True), objects, FLAGS.seed)
    figure = attention_map.draw(found, attention_map.has_heads(model.config))
    table, picture = (pathlib.Path(FLAGS.output, f"attention.{suffix}") for suffix in ("csv", FLAGS.format))
    csv_files.write(table, explain.Row._fields, (row._asdict() for row in found.rows()))
    figures.save(figure, picture)
    depth = "as --rounds asks" if FLAGS.rounds else "as in a search on this problem"
    print(f"V = {found.value:.2f} after {found.rounds} rounds, {depth}.")
    print(f"The weights of {len(found.edges)} messages are in {table} and {picture}")


def _heads(model: gnnattn.Model) -> None:
    tasks = {str(path): _task(model, str(path)) for path in pddl.find_problems(FLAGS.problems)}
    output = pathlib.Path(FLAGS.output)
    (roles, entropies, ablations) = heads.examine(model, tasks)
    csv_files.write(output / "roles.csv", heads.Role._fields, (row._asdict() for row in roles))
    csv_files.write(output / "entropy.csv", heads.Entropy._fields, (row._asdict() for row in entropies))
    csv_files.write(output / "ablations.csv", heads.Ablation._fields, (row._asdict() for row in ablations))
    solved = collections.Counter[tuple[str, str]]()
    for row in ablations:
        solved[row.change, row.head] += row.cost < math.inf
    print(f"change   head  solved of {len(tasks)}")
    for (change, head), count in solved.items():
        print(f"{change:8} {head:>4} {count:7}")
    print(f"roles.csv, entropy.csv and ablations.csv are in {output}")


def _floor(model: gnnattn.Model | Config) -> None:
    found = floor.wl_floor(FLAGS.domain, FLAGS.dataset, model)
    output = pathlib.Path(FLAGS.output)
    csv_files.write(output / "floor.csv", floor.Level._fields, (level._asdict() for level in found.levels))
    csv_files.write(output / "confused.csv", floor.Confused._fields, (state._asdict() for state in found.confused))
    print(f"{found.states} states\nrounds  classes  confused  least error")
    for level in found.levels:
        print(f"{level.rounds:6} {level.classes:8} {level.confused:9} {level.error:12.4f}")
    print(f"The 1-WL floor is {found.error:.4f}, with {len(found.confused)} states in {output / 'confused.csv'}.")
    if found.own:
        print(f"With this model's aggregation and {found.own.rounds} rounds, the least error is {found.own.error:.4f}.")
    else:
        print("No floor binds this model: it has noise, a rule of your own, or a scope other than the local one.")
    if found.model_error is not None:
        print(f"The model's error on these states is {found.model_error:.4f}.")


if __name__ == "__main__":
    program.run(main)
