"""Running a layer for a number of rounds, which may be traced, differ between states, or start with a warm-up."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp

from gnnattn.models import scanning
from gnnattn.models.scanning import Trace
from gnnattn.runtime.errors import InputError

if TYPE_CHECKING:
    from gnnattn.models.graph import Graph


class Tokens(NamedTuple):
    """What a round changes: trees of arrays, with a row for each object and for each atom."""

    objects: Any
    atoms: Any


Step = Callable[[Tokens], tuple[Tokens, Trace | None]]


@dataclasses.dataclass(eq=False)
class Log:
    """What a processor did with its graph.

    Attributes:
      follows_depth: whether it repeated one layer, and so ran the rounds that were asked for.
      traces: those of its calls of `repeat`, if they are wanted.
    """

    follows_depth: bool = False
    traces: list[Trace] | None = None


@flax.struct.dataclass
class Depth:
    """How many rounds a pass asks for.

    Attributes:
      own: the model's number. None stands for the one pass that makes the parameters, outside any loop.
      log: takes notes.
      rounds, warm_up: as for `network.forward`.
    """

    own: int | None = flax.struct.field(pytree_node=False)
    log: Log = flax.struct.field(pytree_node=False)
    rounds: jax.Array | None = None
    warm_up: jax.Array | None = None


def repeat(
    graph: Graph, depth: Depth | None, layer: Callable | Sequence[Callable], start: tuple[Any, Any], inputs: tuple
) -> tuple[Any, Any]:
    """`Graph.repeat`."""
    if depth is None:
        raise InputError("graph.repeat is for a processor: a rule is a part of one round")
    states = Tokens(objects=graph.object_states, atoms=graph.atom_states)
    tokens = Tokens(*start)
    for name, tree, rows in zip(Tokens._fields, tokens, states):
        if any(jnp.shape(leaf)[:1] != rows.shape for leaf in jax.tree.leaves(tree)):
            raise InputError(f"graph.repeat: {name} must have a row for each of the graph's {name}")
    tokens = _without_padding(graph, tokens)
    as_step = functools.partial(_step, graph, inputs, depth.log.traces is not None)

    if not callable(layer):
        tokens, trace = _in_turn([as_step(own) for own in layer], tokens)
    elif depth.own is None:
        tokens, trace = as_step(layer)(tokens)
    elif depth.rounds is not None:
        tokens = _counted(as_step(_pure(layer)), tokens, depth.rounds, states)
        trace = None
    else:
        step = as_step(_pure(layer))
        if depth.warm_up is not None:
            tokens = _warmed_up(step, tokens, depth.warm_up)
        tokens, trace = scanning.scan(lambda before, _: step(before), tokens, None, depth.own)

    depth.log.follows_depth |= callable(layer)
    if depth.log.traces is not None and trace is not None:
        depth.log.traces.append(trace)
    return tokens.objects, tokens.atoms


def _pure(layer: Callable) -> Callable:
    """A bound Linen module must not be called within a loop of JAX's."""
    if not isinstance(layer, nn.Module):
        return layer
    module, variables = layer.unbind()
    return functools.partial(module.apply, variables)


def _step(graph: Graph, inputs: tuple, is_traced: bool, layer: Callable) -> Step:
    def step(before: Tokens) -> tuple[Tokens, Trace | None]:
        result = layer(graph, *before, *inputs)
        if not isinstance(result, tuple) or len(result) not in (2, 3) or _shapes(result[:2]) != _shapes(tuple(before)):
            raise InputError("graph.repeat: a layer must return objects and atoms, in the shapes that it got them")
        attention = result[2] if len(result) == 3 else None
        if attention is not None and (attention.ndim != 2 or len(attention) != len(graph.receivers)):
            raise InputError("graph.repeat: a layer's attention weights must have the shape [messages, heads]")
        after = _without_padding(graph, Tokens(*result[:2]))
        if not is_traced:
            return after, None
        messages = _side_by_side(after.atoms, len(graph.atom_states))[graph.atoms]
        return after, Trace(_side_by_side(after.objects, len(graph.object_states)), messages, attention)

    return step


def _shapes(tree: Any) -> tuple:
    leaves, structure = jax.tree.flatten(tree)
    return structure, [jnp.shape(leaf) for leaf in leaves]


def _side_by_side(tree: Any, count: int) -> jax.Array:
    return jnp.concatenate([jnp.zeros((count, 0)), *(leaf.reshape(count, -1) for leaf in jax.tree.leaves(tree))], 1)


def _select(masks: Sequence[jax.Array], chosen: Tokens, other: Tokens) -> Tokens:
    """The rows of `chosen` where the objects' and the atoms' masks hold, and else those of `other`."""

    def rows(mask: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.where(jnp.expand_dims(mask, range(1, x.ndim)), x, y)

    return Tokens(*(jax.tree.map(functools.partial(rows, mask), x, y) for mask, x, y in zip(masks, chosen, other)))


def _without_padding(graph: Graph, tokens: Tokens) -> Tokens:
    """Left alone, padding could overflow, and 0 · ∞ would reach the gradient."""
    are_real = [states < graph.num_states - 1 for states in (graph.object_states, graph.atom_states)]
    return _select(are_real, tokens, jax.tree.map(jnp.zeros_like, tokens))


def _in_turn(steps: Sequence[Step], tokens: Tokens) -> tuple[Tokens, Trace | None]:
    traces = []
    for step in steps:
        tokens, trace = step(tokens)
        traces.append(trace)
    if not traces:
        return tokens, None
    return tokens, jax.tree.map(lambda *arrays: jnp.stack(arrays), *traces)


def _counted(step: Step, tokens: Tokens, rounds: jax.Array, states: Tokens) -> Tokens:
    """After a traced number of rounds, or after [S] a number for each state."""
    if not rounds.ndim:
        return jax.lax.fori_loop(0, rounds, lambda _, before: step(before)[0], tokens)
    ends = [jnp.append(rounds, 0)[rows] for rows in states]

    def one_round(number: jax.Array, before: Tokens) -> Tokens:
        return _select([number < end for end in ends], step(before)[0], before)

    return jax.lax.fori_loop(0, rounds.max(), one_round, tokens)


def _warmed_up(step: Step, tokens: Tokens, rounds: jax.Array) -> Tokens:
    """After some rounds that the gradient does not pass through."""
    warm = jax.lax.stop_gradient(jax.lax.fori_loop(0, rounds, lambda _, before: step(before)[0], tokens))
    return jax.tree.map(functools.partial(jnp.where, rounds > 0), warm, tokens)
