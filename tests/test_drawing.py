"""Batches that the device draws from its replay buffer are those that the host packs."""

import jax
import numpy as np
import pytest
from numeric_cases import FULL, TANKS
from planning_cases import bundled, task_of

import gnnattn
from gnnattn.data import drawing
from gnnattn.data import examples as examples_lib
from gnnattn.data import layout as layout_lib
from gnnattn.ops import compiling
from gnnattn.teaching import sources
from gnnattn.training import feeding
from gnnattn.training.buffer import Buffer, Turnover
from gnnattn.training.devices import Placement
from gnnattn.training.step import Schedule

pytestmark = pytest.mark.usefixtures("quick_compilation")


def parts_of(tasks, config, successors):
    signature = gnnattn.Signature.from_domain(tasks[0].domain, [task.problem for task in tasks])
    options = sources.LabelOptions(examples=60, more_goals=0)
    sets = [sources.label_problem(task.domain, task.problem, options).labels for task in tasks]
    encoding = config.encoding(signature)
    return [examples_lib.make_examples(encoding, own, successors=successors, dead_ends=True) for own in sets]


def assert_feeds_agree(feeds, parts, rng, layout):
    shards, steps = 2, 3
    chosen = rng.integers(sum(len(part.weights) for part in parts), size=(shards, steps, 4)).astype(np.int32)
    chosen[0, 1, 2:] = chosen[1, 2] = drawing.NO_EXAMPLE
    call = feeding.Call(chosen, Schedule.of(0, 0, steps, rate=0.1, room=steps))
    for feed in feeds:
        feed.hold(parts)
    on_host, on_device = (next(feed.stretches([call], layout)) for feed in feeds)
    for (path, expected), actual in zip(jax.tree.leaves_with_path(on_host), jax.tree.leaves(on_device), strict=True):
        assert expected.dtype == actual.dtype, path
        np.testing.assert_allclose(actual, expected, atol=1e-6, err_msg=str(path))


def layout_for(parts):
    largest = examples_lib.concatenate(parts).demands.max(axis=0)
    return layout_lib.Layout.holding(parts[0].encoding, layout_lib.times(largest, 4))


@pytest.mark.parametrize(
    "preset, family, successors, accelerator",
    [("default", "roads", False, False), ("rgnn", "tools", True, True), ("default", "tanks", True, False)],
)
def test_the_device_draws_what_the_host_packs(preset, family, successors, accelerator, monkeypatch):
    monkeypatch.setattr(compiling, "for_accelerator", lambda: accelerator)
    tasks = [task_of(TANKS, FULL)] if family == "tanks" else [bundled(family, size) for size in (2, 3)]
    parts = parts_of(tasks, gnnattn.preset(preset), successors)
    feeds = feeding.HostFeed(Placement(2)), feeding.DeviceFeed(Placement(2), Turnover())
    assert_feeds_agree(feeds, parts, np.random.default_rng(0), layout_for(parts))


def test_the_buffer_holds_the_right_examples_as_rounds_come_and_go():
    """They are appended until the buffer is full. It is then uploaded afresh, and for the large ones it grows."""
    sizes = [2, *[3] * 10, 4, 4, 2]
    first, *rounds = parts_of([bundled("blocks", size) for size in [3, *sizes]], gnnattn.preset("default"), False)
    feeds = feeding.HostFeed(Placement(2)), feeding.DeviceFeed(Placement(2), Turnover(rounds=2, examples=100))
    rng, layout = np.random.default_rng(0), layout_for(rounds)
    for newest in range(len(rounds) + 1):
        assert_feeds_agree(feeds, [first, *rounds[max(0, newest - 2) : newest]], rng, layout)


def test_many_first_labels_do_not_make_the_buffer_expect_rounds_as_large():
    (first,) = parts_of([bundled("blocks", 4)], gnnattn.preset("default"), False)
    buffer = Buffer(Placement(1), Turnover(rounds=16, examples=1))
    buffer.hold([first])
    assert len(first.weights) < len(buffer.store.member_spans) < 2 * len(first.weights)
