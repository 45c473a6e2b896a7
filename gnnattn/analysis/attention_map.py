"""Which atoms each object attends to, as a table and as a picture."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from gnnattn.analysis import figures
from gnnattn.analysis.explain import Edge, Explanation, explain
from gnnattn.data.state import State
from gnnattn.models.config import Config
from gnnattn.models.model import Model
from gnnattn.runtime.errors import InputError

_MOST_ROWS = 60
_MOST_ROWS_EACH = 10
_MOST_HEADS = 8


def attend(
    model: Model, state: State, objects: Sequence[str] = (), seed: int = 0, rounds: int | None = None
) -> Explanation:
    """`explain`, with only the messages to `objects` if any are named, and with weights for a maximum too.

    A maximum is attention with a head for each channel. Its weight is the mean over those heads, as is that of
    `channel_attention`.
    """
    rule = model.config.rules.aggregation
    sharpness = rule.sharpness(model.config.smooth_max_alpha) if rule.sharpness else 0.0
    if rule.built_in and not rule.attends and not sharpness and not model.config.has_module:
        raise InputError(
            f"this model's aggregation is {rule.name}: only attention and the maximum weigh their messages"
        )
    explanation = explain(model, state, seed=seed, rounds=rounds)
    if model.config.has_module and explanation.attention is None:
        raise InputError("this model's processor has no attention to show: its layer returns no weights")
    known = {name.lower(): name for name in explanation.objects}
    if unknown := [name for name in objects if name not in explanation.objects and name.lower() not in known]:
        raise InputError(f"objects: this state has no object {unknown[0]}")
    wanted = {name if name in explanation.objects else known[name.lower()] for name in objects} or set(
        explanation.objects
    )
    kept = [e for e, edge in enumerate(explanation.edges) if edge.receiver in wanted]
    edges = tuple(explanation.edges[e] for e in kept)
    messages = explanation.messages[:, kept]
    if explanation.attention is not None:
        weights = explanation.attention[:, kept]
        weights = weights if has_heads(model.config) else weights.mean(axis=2, keepdims=True)
        return dataclasses.replace(explanation, edges=edges, messages=messages, attention=weights)
    weights = np.zeros((*messages.shape[:2], 1), np.float32)
    for own in _by_receiver(edges):
        gaps = messages[:, own] - messages[:, own].max(axis=1, keepdims=True)
        shares = gaps == 0 if sharpness == np.inf else np.exp(sharpness * gaps)
        weights[:, own, 0] = (shares / shares.sum(axis=1, keepdims=True)).mean(axis=2)
    return dataclasses.replace(explanation, edges=edges, messages=messages, attention=weights)


def has_heads(config: Config) -> bool:
    """Whether `attend` gives the weights of each head."""
    return config.has_module or config.rules.aggregation.has_heads


def _by_receiver(edges: Sequence[Edge]) -> list[list[int]]:
    return [list(group) for _, group in itertools.groupby(range(len(edges)), lambda e: edges[e].receiver)]


def plot_attention(
    model: Model, state: State, *, objects: Sequence[str] = (), seed: int = 0, rounds: int | None = None
) -> Figure:
    """A heat map for each head, with a row for each object and atom and a column for each round.

    For a model that takes the maximum, it shows the share of the channels that each message wins. For a function
    of yours, it shows each message's share of the aggregate's gradient.

    Args:
      model: one that aggregates by attention, by a maximum, or by a function of yours.
      state: a state of the model's domain.
      objects: whose attention to show; by default that of as many as fit.
      seed: fixes the noise, if the model has any.
      rounds: how many rounds to run; by default as many as a search on the state's task does.
    """
    return draw(attend(model, state, objects, seed, rounds), has_heads(model.config))


def draw(explanation: Explanation, has_heads: bool) -> Figure:
    """Draws what `attend` gave. The title says if rows or heads were left out."""
    assert explanation.attention is not None
    peak = explanation.attention.max(axis=(0, 2))
    groups = list[list[int]]()
    for own in _by_receiver(explanation.edges):
        strongest = sorted(sorted(own, key=lambda e: -peak[e])[:_MOST_ROWS_EACH])
        if sum(map(len, groups)) + len(strongest) > _MOST_ROWS:
            break
        groups.append(strongest)
    shown = list(itertools.chain(*groups))
    (rounds, total, all_heads) = explanation.attention.shape
    if not shown:
        raise InputError("there is no attention to show: these objects are in no atom that sends messages")
    heads = min(all_heads, _MOST_HEADS)
    starts = np.cumsum([0, *map(len, groups)])
    labels = [figures.text(_source(explanation.edges[e])) for e in shown]
    receivers = [figures.text(explanation.edges[group[0]].receiver) for group in groups]
    margin = 2.4 + 0.07 * max(map(len, labels)) + 0.08 * max(map(len, receivers))
    size = margin + heads * min(4, max(1.6, 0.2 * rounds, 3 / heads)), 1.6 + 0.19 * max(len(shown), 10)
    figure = Figure(figsize=size, layout="constrained")
    panels = figure.subplots(1, heads, squeeze=False)[0]
    for head, panel in enumerate(panels):
        image = panel.imshow(explanation.attention[:, shown, head].T, vmin=0, vmax=1, cmap="cividis", aspect="auto")
        panel.hlines(starts[1:-1] - 0.5, -0.5, rounds - 0.5, color="white", linewidth=2)
        panel.set(title=f"Head {head}" if has_heads else "", xlabel="Round", yticks=[])
        panel.set_xticks(range(0, rounds, -(-rounds // 8)))
    panels[0].set_yticks(range(len(shown)), labels, fontsize=8)
    panels[0].set_ylabel("Source of the message")
    names = panels[-1].secondary_yaxis("right")
    names.set_yticks((starts[:-1] + starts[1:] - 1) / 2, receivers)
    names.set_ylabel("Receiving object")
    what = "Attention weight" if has_heads else "Share of the aggregate"
    figure.colorbar(image, ax=list(panels), label=what, shrink=min(1, 3 / size[1]))
    cuts = [
        f"{n} of {m} {name}" for n, m, name in ((len(shown), total, "messages"), (heads, all_heads, "heads")) if n < m
    ]
    title = f"What each object attends to in {rounds} rounds, at V = {explanation.value:.1f}"
    figure.suptitle("; ".join([title, *cuts]))
    return figure


def _source(edge: Edge) -> str:
    """The slot is named only where the atom does not give it away."""
    repeated = edge.source.partition("(")[2].rpartition(")")[0].split(", ").count(edge.receiver) > 1
    return f"{edge.source}, slot {edge.slot}" if repeated else edge.source
