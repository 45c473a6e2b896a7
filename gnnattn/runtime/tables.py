"""Tables of text in Markdown and LaTeX. Whatever a cell holds, it stays text."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

import tabulate

Cells = Sequence[object]

# What tabulate leaves in LaTeX. After the `\\` that ends a row, `[` and `*` would be taken as its options.
_LATEX = {"[": "{[}", "]": "{]}", "*": "{*}", "|": r"\textbar{}"}
_LATEX |= {"±": r"$\pm$", "†": r"$\dagger$"}


def markdown(head: Cells, rows: Iterable[Cells], left: int = 1) -> str:
    """A table whose first `left` columns are aligned to the left, and the others to the right."""
    return _table("pipe", markdown_text, head, rows, left)


def latex(head: Cells, rows: Iterable[Cells], left: int = 1) -> str:
    """As `markdown`, but a tabular that needs the package booktabs."""
    return _table("latex_booktabs", _one_line, head, rows, left).translate(str.maketrans(_LATEX))


def markdown_text(text: str) -> str:
    """Text that stays text. An underscore within a word is harmless."""
    return re.sub(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(text))


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _table(form: str, escape: Callable[[str], str], head: Cells, rows: Iterable[Cells], left: int) -> str:
    titles, *body = ([escape(str(cell)) for cell in cells] for cells in (head, *rows))
    alignment = ["left"] * left + ["right"] * (len(titles) - left)
    return tabulate.tabulate(body, titles, form, disable_numparse=True, colalign=alignment if body else None)
