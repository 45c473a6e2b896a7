"""Batches for a training loop of the user's. A jitted step compiles once for each `Batch.layout`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from gnnattn.data import batch as batch_lib
from gnnattn.data import drawing
from gnnattn.data import layout as layout_lib
from gnnattn.data.batch import Batch
from gnnattn.data.encoder import encode
from gnnattn.data.encoding import Encoding
from gnnattn.data.examples import make_examples
from gnnattn.data.graphs import Graphs
from gnnattn.data.labels import Labelled
from gnnattn.data.layout import Layout
from gnnattn.data.state import State
from gnnattn.data.targets import Targets
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.runtime.errors import InputError


def make_batch(
    config: Config | Model, states: Sequence[State], *, layout: Layout | Literal["tight", "bucketed"] = "tight"
) -> Batch:
    """Some states of one domain, as the input of `Network`.

    Outputs have an entry for each state, and then for padding. `Batch.mask` tells them apart, and `Batch.pad` brings
    labels to the same length.

    Args:
      config: a configuration, or a model, which then decides which goals are seen.
      states: one or more, with the same signature.
      layout: `tight` has no padding, and so a shape of its own for almost every batch. `bucketed` rounds the sizes up,
        so that batches share a few shapes. With a layout from `fixed_layout` they all have one.
    """
    encoding, graphs = _encode(config, states)
    needed = layout_lib.tight(encoding, graphs)
    if layout == "tight":
        layout = needed
    elif layout == "bucketed":
        layout = layout_lib.bucketed(needed)
    elif not isinstance(layout, Layout):
        raise InputError(f"layout={layout!r}: expected 'tight', 'bucketed' or the result of fixed_layout")
    elif layout.encoding != encoding:
        raise InputError("layout: it was made for another model, configuration or domain")
    elif not layout.holds(needed):
        raise InputError(f"layout: these {len(states)} states do not fit; make it for as many, and for the largest")
    return batch_lib.pack(graphs, np.arange(len(states)), layout)


def fixed_layout(config: Config | Model, states: Sequence[State], batch_size: int) -> Layout:
    """The layout for `make_batch` that holds any `batch_size` of `states`, or fewer.

    Args:
      config: as for `make_batch`.
      states: all that batches will be drawn from.
      batch_size: the most states in a batch.
    """
    encoding, graphs = _encode(config, states)
    return _holding_any(encoding, layout_lib.demands(encoding, graphs), batch_size)


def labelled_batches(
    model: Model, labelled: Iterable[Labelled], batch_size: int, *, successors: bool = False, seed: int = 0
) -> Iterator[tuple[Batch, Targets]]:
    """An endless series of random batches of one shape with their labels, drawn evenly over problems and distances.

    Dead ends are among the examples if the model has a head for them.

    Args:
      model: decides how the states are encoded; its weights are not read.
      labelled: what `label` returned, for the model's domain.
      batch_size: examples in each batch.
      successors: follow each example by its successors, for a loss that compares them.
      seed: fixes the series.
    """
    dead_ends = model.config.dead_end_head
    sets = [labels for result in labelled for labels in result.labels]
    if not any(np.isfinite(labels.values).any() for labels in sets):
        raise InputError("labelled: no state here has a known cost to go")
    for labels in sets:
        if not all(map(model.signature.describes, (labels.atoms, labels.instance.static, labels.instance.goal))):
            raise InputError(f"{labels.name}: these labels are not of the model's domain, {model.signature.name}")
    if successors and model.config.action_atoms:
        raise InputError("successors cannot go with action_atoms, as successors' actions are not stored")
    examples = make_examples(model.encoding, sets, successors=successors, dead_ends=dead_ends)
    layout = _holding_any(model.encoding, examples.demands, batch_size)
    rng = np.random.default_rng(seed)
    draws = (rng.choice(len(examples.weights), batch_size, p=examples.weights) for _ in itertools.count())
    return (drawing.on_host(examples, chosen, layout) for chosen in draws)


def _encode(config: Config | Model, states: Sequence[State]) -> tuple[Encoding, Graphs]:
    if not states:
        raise InputError("states: a batch needs at least one")
    encoding = config.encoding if isinstance(config, Model) else config.encoding(states[0].signature)
    return encoding, encode(encoding, states)


def _holding_any(encoding: Encoding, demands: np.ndarray, batch_size: int) -> Layout:
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise InputError(f"batch_size={batch_size}: must be a whole number, at least 1")
    return Layout.holding(encoding, layout_lib.times(demands.max(axis=0), batch_size))
