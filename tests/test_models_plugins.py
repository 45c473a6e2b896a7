"""Rules that a plugin registers: their maths, their files, and their way to worker processes."""

import functools
import inspect
import re
import sys

import numpy as np
import pytest
from reference import Reference
from reference_cases import assert_close, random_model, run, tiny
from reference_worlds import random_world

import gnnattn
from gnnattn.models import aggregation, loading, messages, normalisers, processors, readouts, rules, scores, updates
from gnnattn.runtime import plugins
from gnnattn.runtime.workers import Worker

pytestmark = pytest.mark.usefixtures("quick_compilation")

SIGNATURE = gnnattn.Signature("small", (("edge", 2), ("red", 1)), (), ())
WORLDS = [random_world(np.random.default_rng(seed), SIGNATURE) for seed in range(2)]
PLUGIN = """
import gnnattn

@gnnattn.register("update")
def product(param, f, g):
    return (f @ param("own", (f.shape[1],) * 2)) * g + g

@gnnattn.register("readout", "squares")
def readout(param, f, states, count):
    import jax
    return jax.ops.segment_sum((f @ param("w", (f.shape[1], 1)))[:, 0] ** 2, states, count)
"""


# The modules' tables, as they are before any test has run.
TABLES = [
    (module, name, dict(value))
    for module in (rules, plugins)
    for name, value in vars(module).items()
    if isinstance(value, dict) and not name.startswith("__")
]


def forget(monkeypatch):
    """Returns to the built-in rules, until the test ends."""
    for module, name, table in TABLES:
        monkeypatch.setattr(module, name, dict(table))
    sys.modules.pop("own_rules", None)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "own_rules.py").write_text(PLUGIN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    forget(monkeypatch)


def test_every_built_in_rule_states_its_equation_and_its_paper():
    modules = messages, aggregation, updates, readouts, scores, normalisers, processors
    for kind, module in zip(rules.KINDS, modules, strict=True):
        for name in rules.names(kind):
            assert re.search(r" = .*(19|20)\d\d\)", inspect.getdoc(getattr(module, rules.find(kind, name).function)))


class Own(Reference):
    def update(self, f, o, aggregate):
        g, recalled = aggregate @ self["round/update/mix/w"], self.first[o] @ self["round/update/recall/w"]
        if self.config.update_context == "aggregate":
            g, recalled = g + recalled, 0
        return self.combine("norm", f[o], (f[o] @ self["round/update/rule/own"]) * g + g + recalled)

    def value(self, read):
        return sum((x @ self["value/w"])[0] ** 2 for x in read)


@pytest.mark.parametrize("context", [{}, {"update_context": "aggregate"}], ids=["the aggregate alone", "with recall"])
def test_an_update_and_a_readout_compute_what_they_say_under_the_switches(context):
    plugins.load(["own_rules"])
    switches = {"recall": True, "residual": True, "layer_norm": "output", "unary": "features", "noise": False}
    config = tiny(
        message="linear", aggregation="role_concat", update="product", readout="squares", **switches, **context
    )
    own = random_model(config, SIGNATURE)
    assert_close(run(own, WORLDS).values, [Own(own, world).run().value for world in WORLDS])
    assert config.replace(readout=sys.modules["own_rules"].readout) == config


def test_a_model_file_names_its_plugin_and_does_not_import_it(monkeypatch, caplog):
    plugins.load(["own_rules"])
    gnnattn.Model.initial(tiny(update="product"), SIGNATURE).save("model")
    forget(monkeypatch)
    with pytest.raises(gnnattn.InputError, match=r"model: it needs the update product .*--plugin=own_rules"):
        gnnattn.load_model("model")
    assert "own_rules" not in sys.modules
    gnnattn.register("update", "product")(lambda param, f, g: g)
    assert loading.read_model("model").config.update == "product"
    assert f"product of own_rules, not of {__name__}" in caplog.text


def test_a_worker_sees_the_rules_of_a_plugin_and_of_a_script():
    plugins.load(["own_rules"])
    gnnattn.Model(tiny(update="product"), SIGNATURE, {}).save("model")
    exec("import gnnattn\ngnnattn.register('message', 'echo')(lambda param, x: x)", {"__name__": "__main__"})
    config = tiny(message="echo")
    with Worker() as worker:
        assert worker.call(lambda: loading.read_model("model").config.rules.update.plugin) == "own_rules"
        assert worker.call(lambda: config.replace(width=3).rules.message.function(None, 7)) == 7


def test_a_rule_that_is_registered_again_replaces_the_first():
    for name in ("first", "second"):
        gnnattn.register("update", "mine")(functools.partial(lambda name, param, f, g: g * param(name, (1, 1)), name))
        params = gnnattn.Model.initial(tiny(update="mine"), SIGNATURE).params
        assert [key for key in params if "update" in key] == [f"round/update/rule/{name}"]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("absent", "", "no such module"),
        ("own_rules.py", "", "expected a module's name"),
        ("bad", "import absent", "importing it failed: ModuleNotFoundError"),
        ("bad", "def (", "importing it failed: SyntaxError"),
        ("bad", "import gnnattn; gnnattn.register('loss')", "one of message, aggregation"),
        ("bad", "import gnnattn; gnnattn.register('update')(lambda: 0)", "a name such as"),
        ("bad", "import gnnattn; gnnattn.register('aggregation')(max)", "max is already built in"),
        ("bad", "import gnnattn, own_rules; gnnattn.register('update', 'product')(max)", "registered by own_rules"),
    ],
)
def test_a_bad_plugin_is_refused_with_the_cause(tmp_path, name, text, reason):
    (tmp_path / "bad.py").write_text(text)
    with pytest.raises(gnnattn.InputError, match=f"^plugin={name}: .*{reason}"):
        plugins.load([name])
