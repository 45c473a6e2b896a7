"""How batches reach the step. JAX's are drawn on the device, from a replay buffer that lives there.

Those of the compiled kernel are packed by the host, which is its device: there a drawing program would take longer to
compile than packing takes in a whole run.

A round's new examples and its choice of samples are uploaded at its start. The step compiles while the first round
acts, and once more if the examples outgrow it. A third time takes examples of which over 5% are each too large for a
batch.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from gnnattn.data import batch as batch_lib
from gnnattn.data import drawing
from gnnattn.data import examples as examples_lib
from gnnattn.data.batch import Batch
from gnnattn.data.drawing import NO_EXAMPLE, Store
from gnnattn.data.examples import Examples
from gnnattn.data.layout import Layout
from gnnattn.data.targets import Targets, make_targets
from gnnattn.ops import compiling
from gnnattn.training.buffer import Buffer, Turnover
from gnnattn.training.devices import Placement
from gnnattn.training.step import Schedule, Stretch


class Call(NamedTuple):
    """The steps of one call of the device. `chosen` [local shards, K, S] has their examples, and then `NO_EXAMPLE`s."""

    chosen: np.ndarray
    schedule: Schedule


class Feed(Protocol):
    def hold(self, parts: Sequence[Examples]) -> None:
        """Takes the examples that the next calls choose from. They are numbered through the parts in turn."""

    def stretches(self, calls: Sequence[Call], layout: Layout) -> Iterator[Stretch]:
        """The step's input for each call."""


def make_feed(placement: Placement, *, native: bool, turnover: Turnover) -> Feed:
    """`native` is whether the step calls the compiled kernel."""
    return HostFeed(placement) if native else DeviceFeed(placement, turnover)


class HostFeed:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._examples: Examples

    def hold(self, parts: Sequence[Examples]) -> None:
        self._examples = examples_lib.concatenate(parts)

    def stretches(self, calls: Sequence[Call], layout: Layout) -> Iterator[Stretch]:
        for chosen, schedule in calls:
            rows = chosen.reshape(-1, chosen.shape[-1])
            drawn = [drawing.on_host(self._examples, row[row != NO_EXAMPLE], layout) for row in rows]
            batches, targets = self._placement.split(_stacked(drawn, chosen.shape[:2]))
            yield Stretch(batches, targets, schedule)


class DeviceFeed:
    """Nothing comes from the host between the first of some calls and the last."""

    def __init__(self, placement: Placement, turnover: Turnover) -> None:
        self._placement = placement
        self._buffer = Buffer(placement, turnover)
        self._places = np.zeros(0, np.int32)
        self._rows_per_object = 0

    def hold(self, parts: Sequence[Examples]) -> None:
        self._places = np.append(self._buffer.hold(parts), np.int32(NO_EXAMPLE))  # So NO_EXAMPLE stays what it is.
        most = max(part.unary_rows_per_object for part in parts)
        if most > self._rows_per_object:
            self._rows_per_object = int(np.ceil(1.5 * most))

    def stretches(self, calls: Sequence[Call], layout: Layout) -> Iterator[Stretch]:
        most_rows = sum(layout.atoms) + self._rows_per_object * layout.objects
        all_chosen = self._placement.upload([self._places[call.chosen] for call in calls])
        schedules = self._placement.replicate([call.schedule for call in calls])
        draw = _drawer(self._placement.split_sharding)
        for chosen, schedule in zip(all_chosen, schedules):
            batches, targets = draw(self._buffer.store, chosen, layout, most_rows)
            yield Stretch(batches, targets, schedule)


@functools.cache
def _drawer(sharding: Any) -> Any:
    return compiling.jit(static_argnums=(2, 3), out_shardings=sharding)(draw_batches)


def draw_batches(store: Store, chosen: jax.Array, layout: Layout, most_rows: int) -> tuple[Batch, Targets]:
    """[shards, K, ...] the batches of a call. A CPU is quicker with one at a time, and an accelerator with all."""
    draw = functools.partial(drawing.on_device, store, layout=layout, most_rows=most_rows)
    if compiling.for_accelerator():
        return jax.vmap(jax.vmap(draw))(chosen)
    if len(chosen) == 1:
        return jax.tree.map(lambda stack: stack[None], jax.lax.map(draw, chosen[0]))
    return jax.vmap(functools.partial(jax.lax.map, draw))(chosen)


def padding_alone(placement: Placement, layout: Layout, schedule: Schedule) -> Stretch:
    """A stretch without examples, for which the step compiles as it does for real ones."""
    zeros = np.zeros(layout.states, np.float32)
    targets = make_targets(
        leaders=np.full(layout.states, layout.states, np.int32),
        values=zeros,
        units=zeros,
        costs=zeros,
        regrets=zeros,
        action_regrets=np.full(layout.actions, jnp.nan, np.float32),
        xp=np,
    )
    lead = len(placement.local_shards), len(schedule.seeds)
    batches, targets = placement.split(_stacked([(batch_lib.empty(layout), targets)] * (lead[0] * lead[1]), lead))
    return Stretch(batches, targets, placement.replicate(schedule))


def _stacked(drawn: Sequence[tuple[Batch, Targets]], lead: tuple[int, ...]) -> tuple[Batch, Targets]:
    """On the axes of shards and of steps. A single batch is not copied."""
    if len(drawn) == 1:
        return jax.tree.map(lambda array: array[None, None], drawn[0])
    return jax.tree.map(lambda *arrays: np.stack(arrays).reshape(*lead, *arrays[0].shape), *drawn)
