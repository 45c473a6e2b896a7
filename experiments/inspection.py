"""Shows what a model attends to in a --problem, what its heads do on --problems, or the 1-WL floor of a --dataset."""

import collections
import math
import pathlib
import re

from absl import flags
from gnnattn.experiments import cli

import gnnattn
from gnnattn import pddl
from gnnattn.analysis import attention_map, explain, figures, floor
from gnnattn.inference import solving
from gnnattn.models.config import Config
from gnnattn.planning import plans
from gnnattn.planning.task import Task
from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError
from gnnattn.study import heads


def define_flags(values: flags.FlagValues) -> None:
    cli.define_required(values, domain="The domain file.", output="The folder for the tables and the picture.")
    cli.define(values, "model", None, "A work folder, a model file, or pretrained:SUITE/DOMAIN.")
    cli.define(values, "problem", None, "The problem whose initial state to look at.")
    cli.define(values, "plan_file", None, "Look at the state after some steps of this plan instead.")
    cli.define(values, "step", None, "How many steps of --plan_file to take; by default all.", int, lower_bound=0)
    cli.define(values, "objects", "", "Only the attention of these objects, joined by commas.")
    cli.define(values, "format", "png", f"The picture's format. One of: {', '.join(figures.FORMATS)}.")
    cli.define(values, "seed", 0, "Fixes the noise, if the model has any.", lower_bound=0)
    cli.define(values, "problems", None, "Files, folders or globs, on which to measure each attention head.")
    cli.define(values, "dataset", None, "A folder from `label`, or a work folder.")
    cli.define(
        values, "preset", None, "For --dataset without --model; by default attention. The flags below change it."
    )
    cli.define_fields(values, Config, defaults=False)


def main(values: flags.FlagValues) -> None:
    changes = cli.given(values, Config)
    _check(values, changes.keys() - {"rounds"} | ({"preset"} if values.preset else set()))
    model = gnnattn.load_model(values.model) if values.model else None
    if model and "rounds" in changes:
        model = model.with_rounds(changes["rounds"])
    if model and values.problem:
        _attention(values, model)
    if model and values.problems:
        _heads(values, model)
    if values.dataset:
        _floor(values, model or gnnattn.preset(values.preset or "attention", **changes))


def _check(values: flags.FlagValues, settings: set[str]) -> None:
    if not (values.problem or values.problems or values.dataset):
        raise InputError("give --problem for attention, --problems for the heads, or --dataset for the 1-WL floor")
    needs = {"problem": "model", "problems": "model", "plan_file": "problem", "objects": "problem", "step": "plan_file"}
    for name, needed in needs.items():
        if values[name].value not in (None, "") and not values[needed].value:
            raise InputError(f"--{name} needs --{needed}")
    if values.model and settings:
        raise InputError(f"--{min(settings)} cannot go with --model, which has its own settings")
    figures.check_format(values.format)


def _task(values: flags.FlagValues, model: gnnattn.Model, problem: str) -> Task:
    task = gnnattn.load_task(values.domain, problem)
    try:
        solving.check(model, task.domain, None)
    except InputError as error:
        raise InputError(f"{values.model}: {error}") from None
    return task


def _attention(values: flags.FlagValues, model: gnnattn.Model) -> None:
    task = _task(values, model, values.problem)
    state = plans.follow(task, values.plan_file, values.step) if values.plan_file else task.initial_state
    objects = [name.strip() for name in re.findall(r"\s*\(.*?\)|[^,]+", values.objects)]  # A pair has a comma.
    found = attention_map.attend(model, gnnattn.State.from_task(task, state), objects, values.seed)
    figure = attention_map.draw(found, model.config.rules.aggregation.has_heads)
    table, picture = (pathlib.Path(values.output, f"attention.{suffix}") for suffix in ("csv", values.format))
    files.write_csv(table, explain.Row._fields, (row._asdict() for row in found.rows()))
    figures.save(figure, picture)
    print(f"V = {found.value:.2f}. The weights of {len(found.edges)} messages are in {table} and {picture}")


def _heads(values: flags.FlagValues, model: gnnattn.Model) -> None:
    tasks = {str(path): _task(values, model, str(path)) for path in pddl.find_problems(values.problems)}
    output, (roles, entropies, ablations) = pathlib.Path(values.output), heads.examine(model, tasks)
    files.write_csv(output / "roles.csv", heads.Role._fields, (row._asdict() for row in roles))
    files.write_csv(output / "entropy.csv", heads.Entropy._fields, (row._asdict() for row in entropies))
    files.write_csv(output / "ablations.csv", heads.Ablation._fields, (row._asdict() for row in ablations))
    solved = collections.Counter[tuple[str, str]]()
    for row in ablations:
        solved[row.change, row.head] += row.cost < math.inf
    print(f"change   head  solved of {len(tasks)}")
    for (change, head), count in solved.items():
        print(f"{change:8} {head:>4} {count:7}")
    print(f"roles.csv, entropy.csv and ablations.csv are in {output}")


def _floor(values: flags.FlagValues, model: gnnattn.Model | Config) -> None:
    found, output = floor.wl_floor(values.domain, values.dataset, model), pathlib.Path(values.output)
    files.write_csv(output / "floor.csv", floor.Level._fields, (level._asdict() for level in found.levels))
    files.write_csv(output / "confused.csv", floor.Confused._fields, (state._asdict() for state in found.confused))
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
