"""Every value of every choice, on random signatures: the reference, the invariances and the gradients."""

import dataclasses
import functools
import zlib

import jax
import numpy as np
import pytest
from reference import DUMMY, Reference
from reference_cases import COVER, assert_close, packed, random_model, random_noise
from reference_presets import EdgeTransformer
from reference_worlds import random_signature, random_worlds, with_functions, with_values

from gnnattn.models import network
from gnnattn.models.config import Config

pytestmark = pytest.mark.usefixtures("quick_compilation")
PLAIN = "subtract_smooth_max", "product_concat_mean", "bfloat16"  # The other cases have numbers.


class Case:
    """A model, some worlds that fill a layout exactly, and one compiled function for that layout."""

    def __init__(self, name):
        self.config, self.rng = COVER[name], np.random.default_rng(zlib.crc32(name.encode()))
        # Functions take the place of some predicates, so that there is no more to compile.
        self.signature = random_signature(self.rng, (0, 1, 2, 3, 4) if name in PLAIN else (0, 1, 2, 3))
        if name not in PLAIN:
            self.signature = with_functions(self.signature, **({"flow": 3} if self.config.scope != "local" else {}))
        self.model = random_model(self.config, self.signature)
        self.worlds = random_worlds(self.rng, self.signature)
        if name not in PLAIN:
            self.worlds = [with_values(self.rng, self.signature, world) for world in self.worlds]
        self.noises = [random_noise(self.rng, self.config, world) for world in self.worlds]
        self.layout = packed(self.model, self.worlds)[0].layout
        self.exact = self.config.dtype == "float32"
        self.tolerance = 1e-4 if self.exact else 5e-2
        self._step = jax.jit(jax.grad(self._objective, has_aux=True))

    def _objective(self, params, batch, noise, states, actions):
        outputs = network.forward(self.config, params, batch, noise if self.config.noise else None)
        total = (outputs.values * states).sum()
        total += (outputs.dead_ends * states).sum() if self.config.dead_end_head else 0
        total += (outputs.action_scores * actions).sum() if self.config.action_head else 0
        return total, outputs

    def run(self, worlds, noises, index):
        """The outputs for `worlds[index]` (value, log-odds, action scores), and the gradient of their sum."""
        batch, noise, places = packed(self.model, worlds, noises, self.layout)
        states, actions = np.arange(self.layout.states) == index, batch.action_state == index
        gradient, outputs = jax.device_get(self._step(self.model.params, batch, noise, states, actions))
        places = places[actions[places]]
        result = [outputs.values[index]]
        result += [outputs.dead_ends[index]] if self.config.dead_end_head else []
        return result + (list(outputs.action_scores[places]) if self.config.action_head else []), gradient

    def expected(self, index, model=None):
        reference = EdgeTransformer if self.config.attention_score == "edge" else Reference
        result = reference(model or self.model, self.worlds[index], self.noises[index]).run()
        return [result.value, *([result.dead_end] if self.config.dead_end_head else []), *(result.action_scores or ())]

    @functools.cached_property
    def together(self):
        return [self.run(self.worlds, self.noises, i) for i in range(len(self.worlds))]


@pytest.fixture(scope="module", params=COVER)
def case(request, quick_compilation):
    return Case(request.param)


def test_outputs_match_the_reference(case):
    expected = [case.expected(i) for i in range(len(case.worlds))]
    assert np.ptp([outputs[0] for outputs in expected]) > 1e-3
    assert_close(np.concatenate([outputs for outputs, _ in case.together]), np.concatenate(expected), case.tolerance)


def test_gradients_are_finite_and_match_the_references_slope(case):
    direction = {name: case.rng.standard_normal(value.shape) for name, value in case.model.params.items()}
    if case.config.attention_normaliser == "hard":  # The scores get the softmax's gradient, which is no slope.
        direction |= {name: 0 * value for name, value in direction.items() if name.endswith("/score")}

    def moved(index, step):
        params = {name: value + step * direction[name] for name, value in case.model.params.items()}
        return sum(case.expected(index, dataclasses.replace(case.model, params=params)))

    for index, (_, gradient) in enumerate(case.together):
        assert all(np.isfinite(value).all() for value in gradient.values())
        slope = sum((gradient[name] * direction[name]).sum() for name in direction)
        size = np.sqrt(sum((value**2).sum() for value in gradient.values()))
        assert abs(slope - (moved(index, 1e-7) - moved(index, -1e-7)) / 2e-7) <= 5 * case.tolerance * size


def test_padding_in_place_of_neighbours_changes_no_output_or_gradient(case):
    for world, noise, (outputs, gradient) in zip(case.worlds, case.noises, case.together):
        alone, padded_gradient = case.run([world], [noise], 0)
        assert_close(alone, outputs, 1e-5)
        for name in gradient:
            assert_close(padded_gradient[name], gradient[name], case.tolerance, name)


def test_names_and_orders_do_not_matter(case):
    worlds, names = zip(*(world.scrambled(case.rng, case.signature.constants) for world in case.worlds))
    noises = [{{DUMMY: DUMMY, **new}[o]: x for o, x in noise.items()} for noise, new in zip(case.noises, names)]
    for i, (outputs, _) in enumerate(case.together):
        scrambled = case.run(worlds[::-1], noises[::-1], len(worlds) - 1 - i)[0]
        actions = [(a, *(names[i][o] for o in rest)) for a, *rest in case.worlds[i].actions if case.config.action_head]
        fixed = len(outputs) - len(actions)
        order = [*range(fixed), *(fixed + worlds[i].actions.index(action) for action in actions)]
        assert_close([scrambled[j] for j in order], outputs, case.tolerance)


FIELDS = [field for field in dataclasses.fields(Config) if field.name != "update_context"]  # That needs a plugin.


# The reference does not know these. test_processors.py and test_features.py have their own.
TESTED_ELSEWHERE = "processor", "object_feature_width", "atom_feature_width"


@pytest.mark.parametrize("field", [f for f in FIELDS if f.name not in TESTED_ELSEWHERE], ids=lambda field: field.name)
def test_the_cases_cover_every_choice(field):
    seen = {getattr(config, field.name) for config in COVER.values()}
    if isinstance(field.default, bool):
        assert seen == {False, True}
    elif isinstance(field.default, str):
        assert seen == set(field.metadata["choices"])
    else:
        assert seen - {field.default}
