"""The published results: the docs' tables are what their rows give, and a recipe gives its shipped model."""

import json

import pytest
from fixtures import recipes
from jobs import ROOT

import gnnattn
from gnnattn.experiments.benchmarking import page_tables

RESULTS = ROOT / "experiments/results"
RECORDED = json.loads(recipes.RECORD.read_text())
RETRAIN = "Retrain the shipped models, measure the results again, and run tests/fixtures/recipes.py."


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_a_pages_tables_are_what_their_rows_give(page):
    text = (ROOT / page).read_text("utf-8")
    assert page_tables.updated(text, RESULTS) == text
    assert page_tables.updated(text.replace("| Tasks |", "| Stale |"), RESULTS) == text != text.replace("| Tasks |", "")


def test_columns_are_compared_on_the_tasks_that_all_have(tmp_path):
    head = "domain,problem,status\n"
    (tmp_path / "my-set.csv").write_text(f"{head}a,p1,solved\na,p2,solved\nb,p3,time_limit\n")
    (tmp_path / "my-set-lama.csv").write_text(f"{head}a,p1,stuck\nb,p3,solved\n")
    lines = page_tables.updated("<!-- by domain: my-set my-set-lama -->\n| old |\n\nText\n", tmp_path).splitlines()
    assert lines[1] == "| Domain | Tasks | Search | LAMA |"
    assert lines[3:] == ["| A | 1 | 1 | 0 |", "| B | 1 | 0 | 1 |", "| All | 2 | 1 | 1 |", "", "Text"]
    lines = page_tables.updated("<!-- totals: my-set; my-set my-set-lama -->\n", tmp_path).splitlines()
    assert lines[3:] == ["| `my-set` | 3 | 2 |  |", "| `my-set`, a sample | 2 | 1 | 1 |"]
    (tmp_path / "my-set.csv").write_text(f"{head}a,p1,not_run\n")
    with pytest.raises(ValueError, match="not run"):
        page_tables.updated("<!-- totals: my-set -->\n", tmp_path)


@pytest.mark.parametrize("name", RECORDED["settings"])
def test_a_recipe_has_the_settings_that_gave_its_shipped_models(name):
    assert recipes.settings(name) == RECORDED["settings"][name], RETRAIN
    for path in ROOT.glob(f"gnnattn/pretrained/{name}/*.safetensors"):
        assert gnnattn.load_model(path).config == gnnattn.preset(RECORDED["settings"][name]["preset"]), RETRAIN


@pytest.mark.slow
def test_training_goes_as_it_did_when_the_shipped_models_were_made(tmp_path):
    """The benchmarks are not at hand, so short runs on bundled domains stand for them."""
    if recipes.platform() != RECORDED["platform"]:
        pytest.skip("Sums round differently here, and a run with practice magnifies that.")
    for family, losses in recipes.short_runs(tmp_path).items():
        assert losses == pytest.approx(RECORDED["losses"][family], rel=1e-4), RETRAIN
