"""Solves one problem and writes its plan. Exits 3 if it finds none, and 4 if the search crashes.

usage: gnnattn plan [--model=M] --domain=D --problem=F --plan_file=F
       gnnattn plan DK DOMAIN TASK PLAN

The second form is the IPC learning track's, with its time limit of 30 minutes. DK is a file that `learn` wrote, or the
prefix of those files for the last. It writes PLAN.1, and with --anytime a new number for each cheaper plan.
"""

import os
from collections.abc import Callable, Sequence

from absl import flags

from gnnattn.experiments import common_flags, numbered, planner, program
from gnnattn.runtime import outputs, streams
from gnnattn.runtime.errors import InputError

_TRACK_SECONDS = 1800.0
_FILES = ("domain", "problem", "plan_file")

FLAGS = flags.FLAGS
flags.DEFINE_string("model", None, common_flags.OPTIONAL_MODEL)
flags.DEFINE_string("save_model", None, "A file for the model that is learned from the problem. It may be --model.")
flags.DEFINE_string("domain", None, common_flags.DOMAIN)
flags.DEFINE_string("problem", None, "The problem file.")
flags.DEFINE_string("plan_file", None, "The file to write.")
flags.DEFINE_bool("anytime", False, "Go on until the time limit, and write each cheaper plan.")
flags.DEFINE_enum("fallback", None, ["lama"], "The planner to ask if the network fails in half the time.")
flags.DEFINE_string(
    "trace", None, "A CSV file for each step of the plan, or else of the best path, as the network sees it."
)
common_flags.define_search()


def _check_outputs(model: str | None, files: Sequence[str], plan_file: str) -> None:
    inputs = [*files, *([model] if model else [])]
    outputs.check(plan_file, *inputs)
    written = {os.path.realpath(plan_file): "plan"}
    if FLAGS.trace:
        outputs.check(FLAGS.trace, *inputs)
    if FLAGS.save_model:
        outputs.check_model(FLAGS.save_model, *files, replacing=model)
    for kind, path in (("trace", FLAGS.trace), ("model", FLAGS.save_model)):
        if path and not streams.is_stream(path):
            other = written.setdefault(os.path.realpath(path), kind)
            if other != kind:
                raise InputError(f"{path}: this is also the name of the {other}; choose another")


def _plan(model: str | None, domain: str, problem: str, plan_file: Callable[[], str]) -> int:
    """`plan_file` names the file for each search's plan."""
    _check_outputs(model, [domain, problem, *program.own_files()], plan_file())
    search = planner.Planner(
        model=model,
        domain=domain,
        problem=problem,
        options=common_flags.search_options(),
        plan_file=plan_file,
        trace_file=FLAGS.trace or None,
        model_file=FLAGS.save_model or None,
        fallback=bool(FLAGS.fallback),
        anytime=FLAGS.anytime,
    )
    return search.run()


def _plan_for_the_track(model: str, domain: str, problem: str, prefix: str) -> int:
    FLAGS.set_default("time_limit", _TRACK_SECONDS)
    if not os.path.exists(model) and (last := numbered.last(model)):
        model = f"{model}.{last}"
    return _plan(model, domain, problem, lambda: numbered.following(prefix))


def main(argv: Sequence[str]) -> int:
    if argv[1:] and not any(FLAGS[name].present for name in ("model", *_FILES)):
        return _plan_for_the_track(*program.arguments(argv, "DK", "DOMAIN", "TASK", "PLAN"))
    program.arguments(argv)
    for name in _FILES:
        if not FLAGS[name].value:
            raise InputError(f"--{name} is required: {FLAGS[name].help}")
    return _plan(common_flags.optional_model(), FLAGS.domain, FLAGS.problem, lambda: FLAGS.plan_file)


if __name__ == "__main__":
    program.run(main)
