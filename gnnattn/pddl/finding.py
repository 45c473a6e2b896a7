"""Finding problem files from what the user typed.

A list of problems is files, folders and globs, joined by commas. A path that exists is taken as it is, even with a
comma in its name. A folder stands for its visible `*.pddl` files at any depth. Parts keep their order, and within a
part `p2` comes before `p10`. Domain files and repeats are passed over. A part that matches nothing is an error.
"""

from __future__ import annotations

import os
import pathlib
import re
from collections.abc import Sequence

from gnnattn.pddl import text
from gnnattn.runtime import globs
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike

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
    found: dict[str, str] = {}
    for part, matches in globs.expand(spec):
        files = []
        for match in matches:
            files += _walk(match) if os.path.isdir(match) else [match]
        if not files:
            raise InputError(f"{part}: no .pddl files in this folder")
        for path in sorted(files, key=globs.natural):
            found.setdefault(os.path.realpath(path), path)
    problems = [pathlib.Path(path) for path in found.values() if not is_domain_file(path)]
    if not problems:
        given = ",".join(globs.entries(spec))
        raise InputError(f"{given}: no problem files, only domains" if found else "no problem files given")
    return problems


def _walk(folder: str) -> list[str]:
    """Hidden entries are left out, as by a shell: they are editors' copies and macOS's `._` files."""

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot list this folder: {error.strerror}")

    files = []
    seen = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        fresh = []
        for name in sorted(folders):
            if not name.startswith(".") and (real := os.path.realpath(os.path.join(parent, name))) not in seen:
                seen.add(real)
                fresh.append(name)
        folders[:] = fresh
        files += [os.path.join(parent, n) for n in names if n.lower().endswith(".pddl") and not n.startswith(".")]
    return files
