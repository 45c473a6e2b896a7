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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    pattern = r"\]\(([^)#:]*)(?:#([^)]+))?\)"
    links = [(page, *link) for page in pages for link in re.findall(pattern, page.read_text("utf-8"))]
    assert links
    for page, name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {name}#{anchor}"
