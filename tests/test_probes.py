"""The probes' answers against their states, and `gnnattn probe`."""

import math

import numpy as np
import pytest
from jobs import call, expect, rows
from scipy import sparse

import gnnattn
from gnnattn.experiments.probes import plots, probing
from gnnattn.experiments.probes.questions import PROBES

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.mark.parametrize("name", PROBES)
@pytest.mark.parametrize("degree", [4, 50])
def test_an_answer_is_that_of_its_state(name, degree):
    rng, answers = np.random.default_rng(0), set()
    for _ in range(20):
        state, answer = PROBES[name].draw(rng, degree)
        links, marked = state.atoms[state.atoms[:, 0] == 0, 1:], state.atoms[state.atoms[:, 0] == 1, 1]
        sizes = state.numbers.values[state.numbers.rows[:, 1].argsort()]
        graph = sparse.coo_matrix((np.ones(len(links)), links.T), (len(sizes),) * 2)
        expected = {
            "exists": len(marked) > 0,
            "count": len(marked),
            "share": len(marked) / degree,
            "least": sizes.argmin() in marked,
            "distance": sparse.csgraph.shortest_path(graph, indices=0)[marked].min(initial=math.inf),
        }
        assert answer == expected[name]
        assert np.bincount(links.ravel()).max() == (links == 0).sum() == degree
        answers.add(answer)
    assert len(answers) > 1


@pytest.mark.parametrize(
    ("flag", "text"),
    [
        ("--variants=maximum", "choose among sum"),
        ("--probes=", "choose among exists"),
        ("--seeds=0", "--seeds=0: must be at least 1"),
        ("--attention_score=edge", "needs scope=neighbours"),
        ("--attention_normaliser=absent", "load the plugin"),
    ],
)
def test_bad_input_is_refused(tmp_path, flag, text):
    expect(call("probe", f"--output={tmp_path}", flag), 2, text)
    assert not list(tmp_path.iterdir())


def test_a_variant_cannot_change_the_encoding():
    with pytest.raises(gnnattn.InputError, match="pairs: a probe's variant can set only"):
        gnnattn.probe({"mine": {"pairs": True}})


def test_a_figure_shows_the_mean_over_seeds_and_is_left_out_without_rows():
    table = [probing.Row("max", "least", "none", s, d, s * d / 100, None) for s in (0, 2) for d in probing.DEGREES]
    ((name, figure),) = plots.draw(table).items()
    assert name == "error"
    np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata(), [(d, d / 100) for d in probing.DEGREES])


@pytest.mark.slow
def test_the_command_finds_that_a_softmax_carries_a_share_over_and_hardening_it_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(probing, "_BATCHES", 8)
    flags = "--width=8", "--probes=share", "--seeds=1", "--steps=200", "--examples=20"
    expect(call("probe", f"--output={tmp_path}", *flags), 0, "| custom")
    last = {row["intervention"]: row for row in rows(tmp_path / "probes.csv") if row["degree"] == "800"}
    assert float(last["none"]["error"]) < 0.3 and float(last["hardened"]["error"]) > 0.5
    assert float(last["hardened"]["entropy"]) < 0.5 and 6 < float(last["none"]["entropy"]) <= math.log2(800)
    assert {path.stem for path in tmp_path.glob("*.png")} == {f"probes-{name}" for name in plots.NAMES}
