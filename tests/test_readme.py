"""The README's program runs, and the docs' links lead somewhere."""

import re

from jobs import ROOT


def test_the_readmes_program_solves_its_problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(program, names)
    assert names["solution"].solved
    assert len(names["solution"].plan) >= 2 * 30


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))]
    assert links
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_the_training_loop_of_the_docs_gives_a_gradient():
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(encoding="utf-8"), re.DOTALL)
    names = {}
    exec(program, names)
    assert abs(names["gradient"]["params"]["value/state/outer/b"][0]) > 0
