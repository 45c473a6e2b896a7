"""An intervention on a sweep's trained models: their attention is made flatter or sharper, and they are tested again.

usage: python -m gnnattn.experiments.study.sharpness DESIGN WORKDIR TABLE VARIANT...

The scores are multiplied by each of `FACTORS`. Near 0 attention is a mean, and a large factor leaves only the best
message. The table is one for `report`, with a group for each variant.
"""

from __future__ import annotations

import dataclasses
import math
import pathlib
import sys
from collections.abc import Iterator, Sequence

from gnnattn import pddl
from gnnattn.experiments.study import design as design_lib
from gnnattn.experiments.study import measures, rows
from gnnattn.experiments.study.design import Design
from gnnattn.experiments.study.rows import Row
from gnnattn.models.loading import load_model
from gnnattn.models.model import Model
from gnnattn.runtime.errors import InputError

FACTORS = (1.0, 0.001, 2.0, 16.0)
_QUERY = ("round/attention/query/w", "round/attention/query/b")


def sharpened(model: Model, factor: float) -> Model:
    """The model whose attention scores are so many times as large."""
    config = model.config
    if config.aggregation == "channel_attention":
        return dataclasses.replace(model, config=config.replace(smooth_max_alpha=factor * config.smooth_max_alpha))
    if (config.aggregation, config.attention_score) != ("attention", "dot"):
        raise InputError("only dot-product attention and channel_attention can be sharpened")
    queries = {name: factor * model.params[name] for name in _QUERY if name in model.params}
    return dataclasses.replace(model, params={**model.params, **queries})


def intervene(design: Design, workdir: pathlib.Path, name: str) -> Iterator[Row]:
    """A row for each run of a variant, and each factor."""
    (variant,) = (variant for variant in design.variants if variant.name == name)
    for source in design.domains:
        domain = pddl.read_domain(str(source.file))
        paths = source.parts["test"]
        assert isinstance(paths, tuple), "the domains must be given as files"
        problems = [str(path) for path in pddl.find_problems(paths)]
        for seed in variant.seeds:
            model = load_model(workdir / "runs" / name / source.name / f"seed-{seed}")
            for factor in FACTORS:
                row = measures.planning(sharpened(model, factor), domain, problems, design.test)
                row["test_optimal"] = [math.nan] * len(problems)
                yield {"variant": f"{name}*{factor:g}", "domain": source.name, "seed": seed, "groups": [name], **row}


def main(design: str, workdir: str, table: str, names: Sequence[str]) -> None:
    parsed = design_lib.read_design(design)
    rows.write(table, [row for name in names for row in intervene(parsed, pathlib.Path(workdir), name)])


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], sys.argv[4:])
