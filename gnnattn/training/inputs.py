"""The files that a run learns from, and the hashes that tie its work folder to them."""

from __future__ import annotations

import dataclasses
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from gnnattn import pddl
from gnnattn.labelling import curriculum, plan_folder, reading
from gnnattn.labelling.dataset import digest
from gnnattn.labelling.reading import Outline
from gnnattn.pddl.syntax import Domain
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike
from gnnattn.runtime.workers import Worker

Problems = PathLike | Sequence[PathLike]
_UNREAD = "unread problems"


@dataclasses.dataclass(frozen=True)
class Inputs:
    """Problems go from small to large.

    Attributes:
      held_out: the validation problems. There are none if the run has a single problem.
      plans: the user's plan files, by problem.
      fingerprint: what the work folder records of all these.
    """

    domain: Domain
    training: list[Outline]
    held_out: list[Outline]
    plans: Mapping[str, Sequence[pathlib.Path]]
    fingerprint: Mapping[str, Any]


def read(
    worker: Worker,
    domain: PathLike,
    problems: Problems,
    validation: Problems | None,
    plans: PathLike | None,
    *,
    recorded: Mapping[str, Any],
    seconds: float,
    megabytes: float,
) -> Inputs:
    """Reads the problems in the worker. A resumed run passes over the files that it `recorded` as too large to read."""
    parsed = pddl.read_domain(domain)
    paths = {
        "problems": pddl.find_problems(problems),
        "validation": pddl.find_problems(validation) if validation else [],
    }
    fingerprint: dict[str, Any] = {"domain": _hash([parsed.source]), _UNREAD: [], "plans": None}
    outlines = {}
    for part, own in paths.items():
        wanted = [path for path in own if not recorded.get(_UNREAD) or digest(path) not in recorded[_UNREAD]]
        limits = {"megabytes": megabytes} if recorded else {"megabytes": megabytes, "seconds": seconds}
        outlines[part] = reading.outlines(worker, parsed, wanted, **limits)
        sources = dict.fromkeys(problem.source for problem in outlines[part])
        unread = [path for path in own if os.fspath(path) not in sources]
        fingerprint[part] = _hash([*sources, *unread])
        fingerprint[_UNREAD] += map(digest, unread)
    training, held_out = outlines["problems"], outlines["validation"]
    if not training:
        raise InputError("--problems: no problem is small enough to read within the limits of time and memory")
    if not held_out and len(training) > 1:
        training, held_out = curriculum.hold_out(training)
    matched = {}
    if plans is not None:
        sources = dict.fromkeys(problem.source for problem in (*training, *held_out))
        files = plan_folder.match(plans, list(sources))
        matched = {source: files[source] for source in sources if source in files}
        fingerprint["plans"] = f"plans with the hash {digest(*(path for own in matched.values() for path in own))}"
    return Inputs(parsed, training, held_out, matched, fingerprint)


def _hash(paths: Sequence[PathLike]) -> str:
    return f"PDDL with the hash {digest(*paths)}"
