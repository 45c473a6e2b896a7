"""What a run tells its user: how much the model solves, by size, and if it is weak, what to try."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from gnnattn.teaching.curriculum import Curriculum
from gnnattn.teaching.reading import Outline
from gnnattn.training.record import Record
from gnnattn.training.settings import Settings

_SIZES = ("small", "medium", "large")
_MOSTLY = 0.6


def by_size(curriculum: Curriculum) -> dict[str, float]:
    """For each third of the given training problems, the share of recent attempts that solved one whole."""
    metrics = {}
    for name, shares in (("search", curriculum.solved), ("policy", curriculum.by_policy)):
        parts = zip(_SIZES, np.array_split(shares[curriculum.smaller :], len(_SIZES)))
        metrics.update({f"{name}_solves_{size}": round(float(part.mean()), 3) for size, part in parts if len(part)})
    return metrics


def progress(line: Mapping[str, float], problems: Sequence[Outline]) -> str:
    """A line of metrics in words."""
    parts = []
    for size, objects in zip(_SIZES, np.array_split([problem.size.objects for problem in problems], len(_SIZES))):
        if f"search_solves_{size}" in line:
            search = line[f"search_solves_{size}"]
            policy = line[f"policy_solves_{size}"]
            parts.append(f"{search:.0%} ({policy:.0%}) up to {objects.max()} objects")
    texts = ["the search (the policy alone) solves " + ", ".join(parts)] if parts else []
    if "validation_solved" in line:
        texts.append(f"{line['validation_solved']} of {line['validation_problems']} validation problems")
    return f"step {line['step']}: {'; '.join(texts)}"


def advice(line: Mapping[str, float]) -> str:
    """The last message of a run, from its last line of metrics."""
    if not line.get("validation_problems"):
        return "the model was validated on no problem"
    solved = line["validation_solved"]
    problems = line["validation_problems"]
    text = f"by itself, the model solved {solved} of {problems} validation problems"
    if objects := line.get("validation_objects"):
        text += f", the largest with {objects} objects"
    if solved == problems:
        return text
    search, policy = (
        [x for name, x in line.items() if name.startswith(f"{kind}_solves")] for kind in ("search", "policy")
    )
    if not search:
        return f"{text}. It has not practised on the larger problems: train for longer, with practice on"
    if search[0] < _MOSTLY:
        return (
            f"{text}. Its search often fails on the smallest problems: train for longer, or add smaller ones or plans"
        )
    if policy[-1] < _MOSTLY:
        return f"{text}. It still needs the search on training problems: train for longer"
    return f"{text}. It solves its training problems but does not carry over: add some as large as those it failed on"


def repetition(record: Record, settings: Settings) -> str:
    """What the last message adds on making the same model again."""
    if not record.is_repeatable:
        return "; as some labels were lost, the same flags may give another model"
    if record.step == settings.steps:
        return ""
    flags = f"with --scale={settings.scale}, --steps={record.step}"
    if jax.default_backend() != "gpu":
        return f"; {flags} gives the same model again"
    return (
        f"; {flags} repeats the run, but a GPU adds in no fixed order: the model is the same only if both runs have "
        "XLA_FLAGS=--xla_gpu_exclude_nondeterministic_ops=true"
    )
