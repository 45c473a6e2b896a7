"""Paths as flags give them: names and globs, joined by commas."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Sequence

from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike


def entries(spec: PathLike | Sequence[PathLike]) -> list[str]:
    return [os.fspath(entry) for entry in ([spec] if isinstance(spec, str | os.PathLike) else spec)]


def expand(spec: PathLike | Sequence[PathLike]) -> Iterator[tuple[str, list[str]]]:
    """Each name or glob, with the paths that it stands for. One that stands for none is refused."""
    for part in (part for entry in entries(spec) for part in _parts(entry)):
        if not (matches := _matches(part)):
            raise InputError(f"{part}: {'matches no file' if re.search(r'[*?[]', part) else 'no such file or folder'}")
        yield part, sorted(matches, key=natural)


def natural(name: str) -> tuple[list[str | int], str]:
    """A sort key under which p2 comes before p10."""
    pieces = re.split(r"([0-9]+)", name.lower())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def _parts(entry: str) -> list[str]:
    """Splits at commas, except those that are in the name of something that exists."""
    if os.path.exists(entry):
        return [entry]
    pieces = entry.split(",")
    parts = []
    while pieces:
        ends = range(min(len(pieces), 8), 1, -1)
        end = next((end for end in ends if _matches(",".join(pieces[:end]))), 1)
        part = ",".join(pieces[:end])
        pieces = pieces[end:]
        parts.append(part if os.path.exists(part) else part.strip())
    return [part for part in parts if part]


def _matches(part: str) -> list[str]:
    if "\0" in part:
        return []
    for path in (part, os.path.expanduser(part)):  # The shell leaves a ~ after `=` or `,` alone.
        if os.path.exists(path):
            return [path]
    root = os.path.dirname(path)
    while root and not os.path.isdir(root) and root != os.path.dirname(root):
        root = os.path.dirname(root)
    return glob.glob(glob.escape(root) + path[len(root) :], recursive=True)  # An existing folder is no pattern.
