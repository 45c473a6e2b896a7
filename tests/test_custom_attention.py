"""A user's score and normaliser: their maths in each scope, their files and workers, and their maps."""

import re

import jax
import numpy as np
import pytest
import test_models_plugins
from jobs import ROOT
from reference import Reference
from reference_cases import assert_close, random_model, run, tiny
from reference_worlds import random_signature, random_worlds, with_functions, with_values

import gnnattn
from gnnattn.analysis import attention_map
from gnnattn.models import loading
from gnnattn.ops import segments
from gnnattn.runtime import plugins
from gnnattn.runtime.workers import Worker

pytestmark = pytest.mark.usefixtures("quick_compilation")
folder = test_models_plugins.folder

PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
OWN = {"aggregation": "attention", "attention_score": "additive", "attention_normaliser": "squares"}
SIGNATURE = gnnattn.Signature.of({"e": 2})
STAR = gnnattn.State.from_atoms(SIGNATURE, "abcd", [("e", "a", "b"), ("e", "a", "c"), ("e", "d", "a")])


@pytest.fixture
def the_manuals_plugin(folder, tmp_path):
    (tmp_path / "own_rules.py").write_text(re.search(r"# my_attention.py\n(.*?)```", PAGE, re.DOTALL)[1], "utf-8")
    plugins.load(["own_rules"])


class Own(Reference):
    def score(self, f, o, message):
        x = self.by_head(self.dense("round/attention/query", f[o])) + self.project("key", message)
        own = (self["round/attention/score/a"] * np.maximum(x, 0.01 * x)).sum(axis=1)
        return own + self.terms("score", message.source, o)

    def normalise(self, scores):
        return scores**2 / (1 + (scores**2).sum(axis=0))


@pytest.mark.parametrize(
    "changes",
    [
        {"message": "linear", "attention_weights": "role", "attention_scale": "log_degree"},
        {"message": "identity", "scope": "dense"},
    ],
    ids=["local", "dense"],
)
def test_they_get_heads_roles_projections_and_numbers(the_manuals_plugin, changes):
    rng = np.random.default_rng(0)
    signature = with_functions(random_signature(rng, (1, 2)))
    model = random_model(tiny(unary="features", noise=False, **OWN, **changes), signature)
    worlds = [with_values(rng, signature, world) for world in random_worlds(rng, signature)]
    assert np.ptp(model.params["round/attention/score/a"], axis=0).all()
    assert_close(run(model, worlds).values, [Own(model, world).run().value for world in worlds])


@pytest.mark.slow
def test_they_reach_a_file_a_worker_and_a_map(the_manuals_plugin, monkeypatch):
    gnnattn.Model.initial(gnnattn.preset("attention_policy", rounds=1, heads=3, **OWN), SIGNATURE).save("model")
    weights = attention_map.attend(gnnattn.load_model("model"), STAR, ["a"]).attention
    assert weights.shape == (1, 3, 3) and (weights > 0).all() and (weights.sum(axis=1) < 1).all()
    with Worker() as worker:
        assert worker.call(lambda: loading.read_model("model").config.rules.attention_score.plugin) == "own_rules"
    test_models_plugins.forget(monkeypatch)
    with pytest.raises(gnnattn.InputError, match="needs the attention_score additive .*--plugin=own_rules"):
        gnnattn.load_model("model")


def test_a_maximum_of_ones_own_gets_the_map_of_the_built_in_one_and_sharp_channels_get_it_too():
    def largest(param, messages, receivers, embeddings):
        return segments.segment_max(messages, receivers, len(embeddings))

    def weights(**changes):
        config = gnnattn.preset("attention_policy", rounds=1, width=8, **changes)
        return attention_map.attend(gnnattn.Model.initial(config, SIGNATURE), STAR).attention

    expected = weights(aggregation="max")
    assert_close(weights(aggregation=largest), expected)
    assert_close(weights(aggregation="channel_attention", smooth_max_alpha=1e4), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"attention_score": lambda param, query, key: query * key},
        {"attention_normaliser": lambda param, scores, ids, count: jax.nn.logsumexp(scores)},
    ],
    ids=["score", "normaliser"],
)
def test_a_function_with_the_wrong_shape_is_named(change):
    with pytest.raises(gnnattn.InputError, match=f"{next(iter(change))} function.*shape"):
        gnnattn.Model.initial(tiny(aggregation="attention", **change), SIGNATURE)
