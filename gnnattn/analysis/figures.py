"""What all the plots share. They are plain `Figure`s, so pyplot's state and the user's backend are left alone."""

from __future__ import annotations

import io
import pathlib
import warnings
from typing import Any

from matplotlib.figure import Figure

from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

FORMATS = ("png", "pdf", "svg")
# Okabe and Ito's palette, less its yellow. Marker and dash repeat what the colour says.
_COLOURS = ("#000000", "#E69F00", "#0072B2", "#009E73", "#D55E00", "#56B4E9", "#CC79A7")
_MARKERS = "os^DvPX"
_DASHES = ("-", "--", "-.", ":")
STYLES = len(_COLOURS)
_LONGEST_LABEL = 48


def style(index: int) -> dict[str, Any]:
    """The colour, marker and dash of a series. Up to `STYLES` series can be told apart."""
    return {"color": _COLOURS[index], "marker": _MARKERS[index], "linestyle": _DASHES[index % len(_DASHES)]}


def text(name: str) -> str:
    """A name as a label: printable, not too long, and never read as mathematics."""
    name = "".join(character if character.isprintable() else "?" for character in name)
    if len(name) > _LONGEST_LABEL:
        name = f"{name[: _LONGEST_LABEL // 2]}…{name[1 - _LONGEST_LABEL // 2 :]}"
    return name.replace("$", r"\$")


def check_format(name: str) -> None:
    if name not in FORMATS:
        raise InputError(f"format={name}: choose one of {', '.join(FORMATS)}")


def save(figure: Figure, path: PathLike) -> None:
    """Writes a figure atomically, in the format that the suffix names."""
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # It is drawn as a box.
        figure.savefig(content, format=pathlib.Path(path).suffix[1:], dpi=110)
    files.write_atomically(path, content.getvalue())
