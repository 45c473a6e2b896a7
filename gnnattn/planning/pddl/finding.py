"""Finding problem files from what the user typed."""

from __future__ import annotations

import glob
import os
import pathlib
import re
from collections.abc import Sequence

from gnnattn.planning.errors import InputError
from gnnattn.planning.files import PathLike
from gnnattn.planning.pddl import text

_HEADER = re.compile(r"\s*(?:\(\s*in-package[^()]*\)\s*)*\(\s*define\s*\(\s*(domain|problem)[\s)]")


def is_domain_file(path: PathLike) -> bool:
    """Whether the file starts as a domain does. Only its start is read; an unreadable file is not a domain."""
    if not os.path.isfile(path):  # Looking into a pipe would use it up.
        return False
    for size in (2**12, 2**20):  # The second try gets past a long opening comment.
        try:
            with open(path, "rb") as file:
                header = _HEADER.match(text.clean(text.decode(file.read(size))))
        except OSError:
            return False
        if header:
            return header[1] == "domain"
    return False


def find_problems(spec: PathLike | Sequence[PathLike]) -> list[pathlib.Path]:
    """The problem files among files, folders and globs, given as a sequence or joined by commas.

    Parts keep their order, and within a part p2 comes before p10. Domain files and repeats are passed over. A broken
    file is kept, so that reading it reports the fault.
    """
    entries = [os.fspath(entry) for entry in ([spec] if isinstance(spec, str | os.PathLike) else spec)]
    found: dict[str, str] = {}
    for entry in entries:
        for part in _parts(entry):
            for path in sorted(_files(part), key=_natural):
                found.setdefault(os.path.realpath(path), path)
    problems = [pathlib.Path(path) for path in found.values() if not is_domain_file(path)]
    if not problems:
        raise InputError(f"{','.join(entries)}: no problem files, only domains" if found else "no problem files given")
    return problems


def _parts(entry: str) -> list[str]:
    """Splits at commas, except those that are in the name of something that exists."""
    if os.path.exists(entry):
        return [entry]
    pieces, parts = entry.split(","), []
    while pieces:
        ends = range(min(len(pieces), 8), 1, -1)
        end = next((end for end in ends if _matches(",".join(pieces[:end]))), 1)
        part, pieces = ",".join(pieces[:end]), pieces[end:]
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


def _files(part: str) -> list[str]:
    matches = _matches(part)
    if not matches:
        raise InputError(f"{part}: {'matches no file' if re.search(r'[*?[]', part) else 'no such file or folder'}")
    files = [file for match in matches for file in (_walk(match) if os.path.isdir(match) else [match])]
    if not files:
        raise InputError(f"{part}: no .pddl files in this folder")
    return files


def _walk(folder: str) -> list[str]:
    """Hidden entries are left out, as by a shell: they are editors' copies and macOS's `._` files."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot list this folder: {error.strerror}")

    files, seen = [], {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        fresh = []
        for name in sorted(folders):
            if not name.startswith(".") and (real := os.path.realpath(os.path.join(parent, name))) not in seen:
                seen.add(real)
                fresh.append(name)
        folders[:] = fresh
        files += [os.path.join(parent, n) for n in names if n.lower().endswith(".pddl") and not n.startswith(".")]
    return files


def _natural(path: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", path.lower())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], path
